//! The query pipeline, and the protocol frontends that share it. A query's whole path is in [`pipeline`].

mod compute;
mod engines;
pub mod frontend;
mod health;
mod pipeline;
mod route;
mod router;
mod rows;
mod session;
mod tables;
mod telemetry;
mod views;
mod writes;

pub use compute::STACK_SIZE;
pub use engines::EngineStatus;
pub use route::Route;
pub use router::Router;
pub use rows::Rows;
pub use session::{Canceller, Description, Login, Outcome, Session, TransactionStatus};
