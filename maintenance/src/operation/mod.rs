//! What maintenance does to tables. Each operation opens with its safety rules.

pub(crate) mod compact;
pub(crate) mod deletes;
pub(crate) mod expire;
pub(crate) mod manifests;
pub(crate) mod orphans;
pub(crate) mod reach;
pub(crate) mod statistics;
pub(crate) mod trial;
mod undo;
