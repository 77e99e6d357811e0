//! Short queries that come again and again, parsed.

use std::sync::Arc;

use moka::sync::Cache;
use tidegate_config::Limits;
use tidegate_model::{ByteSize, Result};
use tidegate_sql::{Command, Statement};

use super::sightings::Sightings;

const MAX_TEXT_BYTES: usize = 4 << 10;

#[derive(Debug)]
pub(crate) struct Statements {
    entries: Cache<String, Arc<Statement>>,
    sightings: Sightings,
}

impl Statements {
    pub fn new(capacity: ByteSize) -> Self {
        let weight = |text: &String, _: &_| (4 << 10) + 100 * text.len() as u32;
        let entries = Cache::builder().max_capacity(capacity.0).weigher(weight).build();
        Self { entries, sightings: Sightings::default() }
    }

    pub fn parse(&self, sql: &str, limits: &Limits) -> Result<Vec<Arc<Statement>>> {
        let is_back = sql.len() <= MAX_TEXT_BYTES && self.sightings.is_back(&sql);
        if is_back && let Some(statement) = self.entries.get(sql) {
            return Ok(vec![statement]);
        }
        let statements: Vec<_> = tidegate_sql::parse_within(sql, limits)?.into_iter().map(Arc::new).collect();
        if let ([only], true) = (&statements[..], is_back)
            && matches!(only.command(), Command::Query(_))
        {
            self.entries.insert(sql.to_owned(), only.clone());
        }
        Ok(statements)
    }
}
