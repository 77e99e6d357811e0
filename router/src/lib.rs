//! The query pipeline, and the protocol frontends that share it. A query's whole path is in [`pipeline`].

// A statement's future nests those of the planner, the lake and its stores, which is too deep for the default.
#![recursion_limit = "256"]

mod admission;
mod cache;
mod compute;
mod dispatch;
mod engines;
pub mod frontend;
mod guard;
mod health;
mod live;
mod login;
mod native;
mod outside;
mod pipeline;
mod policies;
mod predict;
mod replicas;
mod route;
mod router;
mod rows;
mod session;
mod setup;
mod signals;
mod status;
mod tables;
mod telemetry;
mod views;
mod writes;

pub use compute::STACK_SIZE;
pub use guard::{conceal_event, conceal_query, without_partitions};
pub use live::Phase;
pub use login::{Credentials, SESSION_LIFETIME, hash_password, new_token};
pub use outside::{Import, Naming};
pub use route::{Destination, Move, Replay, Route, money};
pub use router::Router;
pub use rows::Rows;
pub use session::{Canceller, Description, Login, Outcome, Session, TransactionStatus};
pub use status::{EngineStatus, GroupStatus};
