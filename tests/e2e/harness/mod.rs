//! A lake in a temporary folder, the server on top of it, and a client of that server.

mod client;
mod rig;
mod server;
mod site;

pub use client::Client;
pub use rig::Rig;
pub use server::Server;
pub use site::Site;

/// `TIDEGATE_TEST_BINARY` names another build to test, such as a release.
pub fn binary() -> std::ffi::OsString {
    std::env::var_os("TIDEGATE_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_tidegate").into())
}
