//! A lake in a temporary folder, the server on top of it, and a client of that server.

mod client;
mod server;
mod site;

pub use client::Client;
pub use server::Server;
pub use site::Site;
