//! Paging through a list of names.

use std::num::NonZeroUsize;

use tidegate_model::{Context, ErrorKind, Result};

use super::call::Call;

const DEFAULT_SIZE: usize = 1000;

pub(super) struct Page {
    pub names: Vec<String>,
    pub next_token: Option<String>,
}

impl Page {
    /// A token stands for the last name given, so names that come and go meanwhile make no other repeat or go missing.
    pub fn of(mut names: Vec<String>, call: &Call) -> Result<Self> {
        let size = call.parameter("pageSize").map(str::parse::<NonZeroUsize>).transpose();
        let size = size.context(ErrorKind::InvalidParameter, "pageSize")?.map_or(DEFAULT_SIZE, NonZeroUsize::get);
        names.sort();
        // A client that sends no token, not even an empty one, does not page.
        let Some(after) = call.parameter("pageToken") else { return Ok(Self { names, next_token: None }) };
        if !after.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
            return Err(ErrorKind::InvalidParameter.error("the pageToken is not one that this catalog gave out"));
        }
        names.drain(..names.partition_point(|name| token(name).as_str() <= after));
        let next_token = (names.len() > size).then(|| token(&names[size - 1]));
        names.truncate(size);
        Ok(Self { names, next_token })
    }
}

/// Hexadecimal sorts as the name does, and needs no escaping.
fn token(name: &str) -> String {
    name.bytes().map(|byte| format!("{byte:02x}")).collect()
}
