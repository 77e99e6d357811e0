//! The query pipeline, and the protocol frontends that share it. A query's whole path is in [`pipeline`].

// A statement's future nests those of the planner, the lake and its stores, which is too deep for the default.
#![recursion_limit = "256"]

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
