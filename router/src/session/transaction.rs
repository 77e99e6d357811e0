//! Transaction blocks and savepoints.
//!
//! A catalog commits one table at a time, so a block can hold appends to one table, which are staged until its end.
//! Statements that a client sends together form an implicit block. There any other write is allowed too, and first
//! commits what is staged.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tidegate_lake::Table;
use tidegate_lake::write::Staging;
use tidegate_model::{Error, ErrorKind, Result, TableName};
use tidegate_sql::Mode;

use super::guarded::{GUARDS, TIGHTENING};
use super::settings::TRANSACTION_MODES;
use super::{Outcome, Session, Settings, TransactionStatus};

const MAX_SAVEPOINTS: usize = 10_000;

/// What a statement takes from its block.
#[derive(Debug, Clone)]
pub(crate) struct Transaction {
    pub is_explicit: bool,
    pub started: DateTime<Utc>,
    pub staging: Arc<Staging>,
    /// Under REPEATABLE READ: each table as it was first read.
    pub pins: Arc<Mutex<HashMap<TableName, Arc<Table>>>>,
}

pub(super) struct Block {
    pub transaction: Transaction,
    pub has_failed: bool,
    pub has_queried: bool,
    /// Without the changes that were only local.
    after_commit: Arc<Settings>,
    /// The first, which has no name, is the block's start.
    savepoints: Vec<Savepoint>,
}

struct Savepoint {
    name: Option<String>,
    settings: Arc<Settings>,
    after_commit: Arc<Settings>,
    staged: usize,
    cursors_opened: u64,
}

pub(crate) fn write_in_block(what: &str) -> Error {
    Error::unsupported(format_args!("{what} inside a transaction block"))
        .with_hint("Turn autocommit on: each write is then one atomic commit. A block can only append to one table.")
}

impl Session {
    pub fn transaction_status(&self) -> TransactionStatus {
        match self.block.as_ref().filter(|block| block.transaction.is_explicit) {
            None => TransactionStatus::Idle,
            Some(block) if block.has_failed => TransactionStatus::Failed,
            Some(_) => TransactionStatus::Open,
        }
    }

    pub fn is_in_any_block(&self) -> bool {
        self.block.is_some()
    }

    pub fn has_staged_rows(&self) -> bool {
        self.block.as_ref().is_some_and(|block| block.transaction.staging.table().is_some())
    }

    /// Makes the statements up to the next [`Session::finish`] stand or fall together, unless a block is open.
    pub fn begin_implicit(&mut self) {
        if self.block.is_none() {
            self.apply_pending();
            let (started, staging, pins) = (self.router.host().clock.now(), Arc::default(), Arc::default());
            let transaction = Transaction { is_explicit: false, started, staging, pins };
            let after_commit = self.settings.clone();
            self.block = Some(Block {
                transaction,
                has_failed: false,
                has_queried: false,
                after_commit,
                savepoints: Vec::new(),
            });
            self.mark(None);
            Arc::make_mut(&mut self.settings).fix_transaction_modes();
        }
    }

    /// A frontend calls this when it has answered all that the client sent together. Must be polled to its end.
    pub async fn finish(&mut self) -> Result<()> {
        self.apply_pending();
        self.rest();
        if self.transaction_status() != TransactionStatus::Idle {
            return Ok(());
        }
        Box::pin(self.end_block(true)).await.map(drop)
    }

    /// Fails the block, as an error does in PostgreSQL. A frontend calls this for its own errors too.
    pub fn note_error(&mut self) {
        self.shared.pending.lock().clear();
        self.block.iter_mut().for_each(|block| block.has_failed = true);
    }

    pub(super) fn begin(&mut self, modes: &[Mode], tag: &str) -> Result<Outcome> {
        if self.transaction_status() != TransactionStatus::Idle {
            self.shared.warn(ErrorKind::ActiveTransaction.error("there is already a transaction in progress"));
        }
        self.begin_implicit();
        modes.iter().try_for_each(|(name, value)| self.change(Some(name), Some(value), true))?;
        self.block.iter_mut().for_each(|block| block.transaction.is_explicit = true);
        Ok(Outcome::done(tag))
    }

    pub(super) async fn end(&mut self, commits: bool, chains: bool) -> Result<Outcome> {
        match self.transaction_status() {
            TransactionStatus::Idle if chains => return Err(outside_block("AND CHAIN")),
            TransactionStatus::Idle => {
                self.shared.warn(ErrorKind::NoTransaction.error("there is no transaction in progress"))
            }
            _ => {}
        }
        let before = self.settings.clone();
        let has_committed = self.end_block(commits).await?;
        if chains {
            self.begin(&[], "")?;
            TRANSACTION_MODES.iter().try_for_each(|name| self.change(Some(name), Some(before.value(name)), true))?;
        }
        Ok(Outcome::done(if has_committed { "COMMIT" } else { "ROLLBACK" }))
    }

    /// A commit that fails has rolled back, unless its error says that the outcome is unknown.
    async fn end_block(&mut self, wants_commit: bool) -> Result<bool> {
        let mut outcome = Ok(wants_commit && self.block.as_ref().is_none_or(|block| !block.has_failed));
        if outcome == Ok(true) {
            outcome = self.check_staged_age().map(|()| true);
        }
        if outcome == Ok(true)
            && let Some(staging) = self.block.as_ref().map(|block| block.transaction.staging.clone())
            && staging.table().is_some()
        {
            let lake = self.router.lake.clone();
            outcome = self.router.compute.run_to_end(async move { staging.commit(&lake).await.map(|()| true) }).await;
        }
        if outcome != Ok(true) {
            self.roll_back_to(0);
        }
        if let Some(block) = self.block.take() {
            self.settings = block.after_commit;
        }
        self.cursors.retain(|_, cursor| cursor.options.is_held);
        self.transactions_ended += 1;
        outcome
    }

    /// No table refers to staged files, so an orphan sweep takes them once they are old enough.
    fn check_staged_age(&self) -> Result<()> {
        let Some(transaction) = self.block.as_ref().map(|block| &block.transaction).filter(|own| own.is_explicit)
        else {
            return Ok(());
        };
        let limit =
            transaction.staging.table().map(|table| self.router.policies.for_table(&table.name).orphan_min_age / 2);
        let age = (self.router.host().clock.now() - transaction.started).to_std().unwrap_or_default();
        match limit.filter(|limit| !limit.is_zero() && age > *limit) {
            Some(_) => Err(ErrorKind::Conflict
                .error("the transaction is rolled back: it was open for over half of orphan_min_age")),
            None => Ok(()),
        }
    }

    fn mark(&mut self, name: Option<String>) {
        if let Some(block) = &mut self.block {
            let (settings, after_commit, staged) =
                (self.settings.clone(), block.after_commit.clone(), block.transaction.staging.mark());
            block.savepoints.push(Savepoint {
                name,
                settings,
                after_commit,
                staged,
                cursors_opened: self.cursors_opened,
            });
        }
    }

    fn roll_back_to(&mut self, position: usize) {
        let Some(block) = &mut self.block else { return };
        block.savepoints.truncate(position + 1);
        if let Some(savepoint) = block.savepoints.last() {
            block.transaction.staging.roll_back_to(savepoint.staged);
            (self.settings, block.after_commit, block.has_failed) =
                (savepoint.settings.clone(), savepoint.after_commit.clone(), false);
            self.cursors.retain(|_, cursor| cursor.number <= savepoint.cursors_opened);
        }
    }

    fn savepoints(&mut self, command: &str) -> Result<&mut Vec<Savepoint>> {
        let block = self.block.as_mut().filter(|block| block.transaction.is_explicit);
        block.map(|block| &mut block.savepoints).ok_or_else(|| outside_block(command))
    }

    fn find_savepoint(&mut self, name: &str, command: &str) -> Result<usize> {
        let position = self.savepoints(command)?.iter().rposition(|own| own.name.as_deref() == Some(name));
        position.ok_or_else(|| ErrorKind::UndefinedSavepoint.error(format!("savepoint \"{name}\" does not exist")))
    }

    pub(super) fn savepoint(&mut self, name: &str) -> Result<Outcome> {
        if self.savepoints("SAVEPOINT")?.len() > MAX_SAVEPOINTS {
            return Err(super::too_many(MAX_SAVEPOINTS, "savepoints"));
        }
        self.mark(Some(name.to_owned()));
        Ok(Outcome::done("SAVEPOINT"))
    }

    pub(super) fn release(&mut self, name: &str) -> Result<Outcome> {
        let position = self.find_savepoint(name, "RELEASE SAVEPOINT")?;
        self.savepoints("")?.truncate(position);
        Ok(Outcome::done("RELEASE"))
    }

    pub(super) fn roll_back(&mut self, name: &str) -> Result<Outcome> {
        let position = self.find_savepoint(name, "ROLLBACK TO SAVEPOINT")?;
        self.roll_back_to(position);
        Ok(Outcome::done("ROLLBACK"))
    }

    /// No value stands for the initial one, and no name for all settings. A local change lasts to the end of the block.
    pub(super) fn change(&mut self, name: Option<&str>, value: Option<&str>, is_local: bool) -> Result<()> {
        if let Some(name) = name.filter(|name| TIGHTENING.iter().any(|own| own.eq_ignore_ascii_case(name))) {
            let for_good =
                || Error::unsupported(format_args!("SET LOCAL of {name}, which lasts as long as the session,"));
            return if is_local { Err(for_good()) } else { self.set_for_good(name, value) };
        }
        let now = self.changed(&self.settings, name, value)?;
        // Those of a chosen group, which must outlast a rollback.
        if now.own_value(GUARDS) != self.settings.own_value(GUARDS) {
            self.set_for_good(GUARDS, now.own_value(GUARDS))?;
        }
        let is_local =
            is_local || name.is_some_and(|name| TRANSACTION_MODES.iter().any(|mode| mode.eq_ignore_ascii_case(name)));
        let Some(block) = &self.block else {
            self.settings = if is_local { self.settings.clone() } else { now };
            return Ok(());
        };
        let differs = now.value(TRANSACTION_MODES[0]) != self.settings.value(TRANSACTION_MODES[0]);
        if block.has_queried && (differs || (self.settings.is_read_only() && !now.is_read_only())) {
            let problem = "a transaction's isolation level, like read-write mode, must be set before any query";
            return Err(ErrorKind::ActiveTransaction.error(problem));
        }
        let after_commit =
            if is_local { block.after_commit.clone() } else { self.changed(&block.after_commit, name, value)? };
        self.block.iter_mut().for_each(|block| block.after_commit = after_commit.clone());
        self.settings = now;
        Ok(())
    }

    /// For protocols whose settings are no part of a transaction: no rollback undoes this.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.set_for_good(name, value).inspect_err(|error| {
            let (router, identity, error) = (self.router.clone(), self.identity.clone(), error.clone());
            let what = format!("over {}: SET {}", identity.protocol, crate::telemetry::storable(name));
            tokio::spawn(async move { router.note_refusal(&identity.principal, || what, &error).await });
        })
    }

    fn set_for_good(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let mut block = self.block.take();
        let earlier = block.iter_mut().flat_map(|Block { after_commit, savepoints, .. }| {
            savepoints.iter_mut().flat_map(|own| [&mut own.settings, &mut own.after_commit]).chain([after_commit])
        });
        let outcome = self.changed(&self.settings, Some(name), value).and_then(|now| {
            earlier
                .into_iter()
                .try_for_each(|own| self.changed(own, Some(name), value).map(|changed| *own = changed))?;
            self.settings = now;
            Ok(())
        });
        self.block = block;
        outcome
    }

    fn changed(&self, settings: &Settings, name: Option<&str>, value: Option<&str>) -> Result<Arc<Settings>> {
        let mut settings = settings.clone();
        match name.zip(value) {
            Some((name, value)) => settings.set(name, value, &self.router.setup().config, &self.identity.principal)?,
            None => settings.restore(name, &self.initial_settings)?,
        }
        Ok(Arc::new(settings))
    }

    /// What `set_config` has asked for.
    pub(super) fn apply_pending(&mut self) {
        let pending = std::mem::take(&mut *self.shared.pending.lock());
        for (name, value, is_local) in pending {
            self.change(Some(&name), value.as_deref(), is_local).unwrap_or_else(|error| self.shared.warn(error));
        }
    }
}

pub(super) fn outside_block(command: &str) -> Error {
    ErrorKind::NoTransaction.error(format!("{command} can only be used in transaction blocks"))
}
