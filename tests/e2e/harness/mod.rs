//! A lake in a temporary folder, the server on top of it, and a client of that server.

mod client;
mod rig;
mod server;
mod site;

pub use client::Client;
pub use rig::Rig;
pub use server::Server;
pub use site::Site;
