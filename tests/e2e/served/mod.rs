//! The served REST catalog, and the `sql` catalog behind it.

mod api;
mod commits;
mod namespaces;
mod postgres;
mod pyiceberg;
mod registration;
mod requests;
mod tables;
