//! Backups. Whatever the store is on, its backup is a SQLite state store, so one also moves a store to Postgres.

use std::path::Path;

use futures::TryStreamExt;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};
use tempfile::NamedTempFile;
use tidegate_config::{DatabaseUrl, StateSettings};
use tidegate_model::{Context, ErrorKind, Result};

use crate::bulk::{self, Insert};
use crate::{State, stored};

/// All tables, but for those that speak of processes which are running.
const COLUMNS: &str = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type = 'table' AND t.name NOT IN ('migrations', 'leases', 'messages', 'logins') ORDER BY t.name, c.cid";
const ROWS_AT_ONCE: usize = 256;

/// A table's name, and a column's name and type.
type Column = (String, String, String);

impl State {
    /// Of one moment, while the store stays in use. Gives the number of rows.
    pub async fn back_up(&self, file: &Path) -> Result<u64> {
        let subject = format!("cannot write {}", file.display());
        if file.exists() {
            return Err(ErrorKind::Io.error(format!("{subject}: it exists, and a backup overwrites nothing")));
        }
        let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = NamedTempFile::new_in(folder).context(ErrorKind::Io, &subject)?;
        let backup = self.at(draft.path()).await?;
        let rows = copy(&backup.columns().await?, self, &backup).await;
        let flushed = stored(sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&backup.pool).await);
        backup.pool.close().await;
        let rows = rows.and_then(|rows| flushed.map(|_| rows))?;
        draft.as_file().sync_all().context(ErrorKind::Io, &subject)?;
        draft.persist_noclobber(file).context(ErrorKind::Io, &subject).map(|_| rows)
    }

    /// Into a store that holds nothing yet, all at once. `amend` changes a copy of the backup beforehand.
    pub async fn restore(&self, file: &Path, amend: impl AsyncFnOnce(Self) -> Result<()>) -> Result<u64> {
        let subject = format!("cannot restore {}", file.display());
        let folder = tempfile::tempdir().context(ErrorKind::Io, &subject)?;
        let draft = folder.path().join("backup.db");
        check_whole(file, &draft).await.map_err(|error| error.about(&subject))?;
        let backup = self.at(&draft).await.map_err(|error| error.about(&subject))?;
        amend(backup.clone()).await?;
        let rows = copy(&backup.columns().await?, &backup, self).await;
        backup.pool.close().await;
        rows.map_err(|error| error.about(&subject))
    }

    async fn at(&self, file: &Path) -> Result<Self> {
        let url = DatabaseUrl::Sqlite(std::path::absolute(file).context(ErrorKind::Io, file.display())?);
        Self::open(&StateSettings { url, ..self.settings.clone() }, self.host.clone()).await
    }

    /// Only of a store on SQLite.
    async fn columns(&self) -> Result<Vec<Column>> {
        stored(sqlx::query_as(COLUMNS).fetch_all(&self.pool).await)
    }
}

/// Copies the file to `draft` through SQLite, which also takes in what a store's log still holds, and finds damage.
async fn check_whole(file: &Path, draft: &Path) -> Result<()> {
    let file = file.canonicalize().context(ErrorKind::Io, "the file")?;
    let url = DatabaseUrl::Sqlite(file).prepare().context(ErrorKind::Io, "the file")?;
    let copied = async {
        let mut source = AnyConnection::connect(&url).await?;
        sqlx::query("SELECT version FROM migrations").fetch_one(&mut source).await?;
        sqlx::query("VACUUM INTO $1").bind(draft.to_string_lossy().into_owned()).execute(&mut source).await?;
        source.close().await
    };
    copied.await.context(ErrorKind::Corrupt, "it is not a whole backup of a state store")
}

async fn copy(columns: &[Column], from: &State, to: &State) -> Result<u64> {
    let (mut source, mut target) = (stored(from.pool.begin().await)?, stored(to.pool.begin().await)?);
    if from.is_shared() {
        stored(sqlx::query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").execute(&mut *source).await)?;
    }
    let mut count = 0;
    for columns in columns.chunk_by(|a, b| a.0 == b.0) {
        let table = quoted(&columns[0].0);
        let any_row = sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM {table} LIMIT 1")));
        if stored(any_row.fetch_optional(&mut *target).await)?.is_some() {
            let error = ErrorKind::WrongState.error(format!("the state store has rows in {table} already"));
            return Err(error.with_hint("Set state.url to a new file or an empty database, and restore into that."));
        }
        let names = Vec::from_iter(columns.iter().map(|(_, name, _)| quoted(name))).join(", ");
        let (select, into) = (format!("SELECT {names} FROM {table}"), format!("{table} ({names})"));
        let mut chunks = sqlx::query(AssertSqlSafe(select)).fetch(&mut *source).try_chunks(ROWS_AT_ONCE);
        while let Some(rows) = stored(chunks.try_next().await)? {
            count += bulk::insert(&mut target, &into, &rows, |insert, row| stored(bind(insert, row, columns))).await?;
        }
    }
    stored(target.commit().await).map(|()| count)
}

fn bind<'q>(insert: Insert<'q>, row: &AnyRow, columns: &[Column]) -> sqlx::Result<Insert<'q>> {
    columns.iter().enumerate().try_fold(insert, |insert, (at, (.., kind))| {
        Ok(match kind.as_str() {
            "BIGINT" => insert.bind(row.try_get::<Option<i64>, _>(at)?),
            "DOUBLE PRECISION" => insert.bind(row.try_get::<f64, _>(at)?),
            _ => insert.bind(row.try_get::<Option<String>, _>(at)?),
        })
    })
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
