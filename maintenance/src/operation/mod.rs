//! What maintenance does to tables. Each operation opens with its safety rules.

pub(crate) mod compact;
