//! The fields by which lists are read a page at a time.

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_state::Cursor;

const LARGEST: u32 = 5000;

/// The most entries in the answer.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
#[schemars(extend("minimum" = 1, "maximum" = LARGEST, "default" = 100))]
pub(super) struct Limit(pub u32);

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<u32> for Limit {
    type Error = String;

    fn try_from(count: u32) -> Result<Self, String> {
        (1..=LARGEST).contains(&count).then_some(Self(count)).ok_or_else(|| format!("must be from 1 to {LARGEST}"))
    }
}

impl Limit {
    pub fn page<T>(self, all: Vec<T>, offset: usize) -> impl Iterator<Item = T> {
        all.into_iter().skip(offset).take(self.0 as usize)
    }
}

pub(super) fn cursor(after: Option<&str>) -> Result<Cursor> {
    after.map_or(Ok(Cursor::default()), str::parse).context(ErrorKind::InvalidParameter, "after")
}
