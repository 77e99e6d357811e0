//! `[limits]`: what clients may ask of one process, and how long it waits for them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_model::{ByteSize, Error, ErrorKind};

use crate::{Invalid, duration};

/// Each holds for one process. [Limits](limits.md) says what happens past them.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The SQL text of one request.
    pub statement_size: ByteSize,
    /// The words, values and signs of one statement. Planning takes up to 2 KiB of memory for each.
    pub statement_tokens: usize,
    /// One message of a protocol, one row of a `COPY`, or one statement's parameters.
    pub message_size: ByteSize,
    /// Operators above one another, as in `a + b + …`, other than `AND` and `OR`; at most 1,000.
    pub expression_depth: usize,
    /// Operators of any kind in one chain, as in `a OR b OR …`, with joins and unions; at most 8,000.
    pub chain_length: usize,
    /// For one statement; at most 65,535.
    pub parameters: usize,
    /// Over all SQL listeners together. The HTTP listener may have as many again.
    pub connections: usize,
    /// For one connection.
    pub prepared_statements: usize,
    /// For one connection, which may have as many cursors too.
    pub portals: usize,
    /// What one `SCROLL` cursor may keep on disk.
    pub scroll_size: ByteSize,
    /// The body of one HTTP request.
    pub http_body_size: ByteSize,
    /// How long a connection may stay silent between requests.
    #[serde(deserialize_with = "duration::required")]
    pub idle_timeout: Duration,
    /// How long a client may stop in the middle of sending a request, or of reading a result.
    #[serde(deserialize_with = "duration::required")]
    pub stall_timeout: Duration,
    /// How long after SIGTERM connections are still accepted, while `/readyz` fails.
    #[serde(deserialize_with = "duration::required")]
    pub drain_delay: Duration,
    /// How long running statements then get to finish.
    #[serde(deserialize_with = "duration::required")]
    pub drain_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            statement_size: ByteSize::mib(16),
            statement_tokens: 500_000,
            message_size: ByteSize::mib(64),
            expression_depth: 500,
            chain_length: 4000,
            parameters: Self::MOST_PARAMETERS,
            connections: 5000,
            prepared_statements: 10_000,
            portals: 1000,
            scroll_size: ByteSize::mib(10 << 10),
            http_body_size: ByteSize::mib(16),
            idle_timeout: Duration::from_secs(24 * 3600),
            stall_timeout: Duration::from_secs(15 * 60),
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(20),
        }
    }
}

impl Limits {
    /// The threads' stacks are sized for these.
    const DEEPEST: usize = 1000;
    const LONGEST: usize = 8000;
    /// The protocols count them in 16 bits.
    const MOST_PARAMETERS: usize = u16::MAX as usize;
    const LARGEST_MESSAGE: ByteSize = ByteSize::mib(1024);

    /// For text that has been checked already, or that tidegate wrote.
    pub fn widest() -> Self {
        Self {
            statement_size: Self::LARGEST_MESSAGE,
            statement_tokens: usize::MAX,
            expression_depth: Self::DEEPEST,
            chain_length: Self::LONGEST,
            ..Self::default()
        }
    }

    pub fn check_statement(&self, bytes: usize) -> Result<(), Error> {
        check_size("the statement", bytes, self.statement_size, "limits.statement_size")
    }

    pub fn check_tokens(&self, count: usize) -> Result<(), Error> {
        if count <= self.statement_tokens {
            return Ok(());
        }
        let problem = format!("the statement is over the limit of {} tokens", self.statement_tokens);
        Err(ErrorKind::TooLarge.error(problem).under("limits.statement_tokens"))
    }

    pub fn check_message(&self, what: &str, bytes: usize) -> Result<(), Error> {
        check_size(what, bytes, self.message_size, "limits.message_size")
    }

    pub fn check_scroll(&self, bytes: usize) -> Result<(), Error> {
        check_size("the scrolling cursor's result", bytes, self.scroll_size, "limits.scroll_size")
    }

    pub fn check_body(&self, bytes: usize) -> Result<(), Error> {
        check_size("the body", bytes, self.http_body_size, "limits.http_body_size")
    }

    pub fn check_parameters(&self, count: usize) -> Result<(), Error> {
        if count <= self.parameters {
            return Ok(());
        }
        let problem = format!("a statement can have at most {} parameters", self.parameters);
        Err(ErrorKind::TooLarge.error(problem).under("limits.parameters"))
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        let counts = [
            ("expression_depth", self.expression_depth, Self::DEEPEST),
            ("statement_tokens", self.statement_tokens, 100_000_000),
            ("chain_length", self.chain_length, Self::LONGEST),
            ("parameters", self.parameters, Self::MOST_PARAMETERS),
            ("connections", self.connections, 1_000_000),
            ("prepared_statements", self.prepared_statements, 1_000_000),
            ("portals", self.portals, 1_000_000),
        ];
        let sizes = [
            ("statement_size", self.statement_size),
            ("message_size", self.message_size),
            ("http_body_size", self.http_body_size),
        ];
        let times = [("idle_timeout", self.idle_timeout), ("stall_timeout", self.stall_timeout)];
        let refuse = |key, problem: &str| Err(Invalid::at(&["limits", key], problem));
        if let Some((key, _, most)) = counts.iter().find(|(_, count, most)| !(1..=*most).contains(count)) {
            return refuse(key, &format!("must be from 1 to {most}"));
        }
        if let Some((key, _)) = sizes.iter().find(|(_, size)| !(ByteSize(1024)..=Self::LARGEST_MESSAGE).contains(size))
        {
            return refuse(key, "must be from 1KiB to 1GiB");
        }
        times.iter().find(|(_, time)| time.is_zero()).map_or(Ok(()), |(key, _)| refuse(key, "must be longer than zero"))
    }
}

fn check_size(what: &str, bytes: usize, limit: ByteSize, setting: &str) -> Result<(), Error> {
    if bytes <= limit.as_usize() {
        return Ok(());
    }
    Err(ErrorKind::TooLarge.error(format!("{what} is over the limit of {limit}")).under(setting))
}
