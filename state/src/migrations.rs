//! The store's tables. A released migration never changes; add another.

use sqlx::{AnyConnection, Connection};
use tidegate_model::{ErrorKind, Result};

use crate::stored;

const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE queries (
        id TEXT NOT NULL,
        started_at BIGINT NOT NULL,
        duration BIGINT NOT NULL,
        fingerprint TEXT NOT NULL,
        sql_text TEXT NOT NULL,
        user_name TEXT NOT NULL,
        application TEXT NOT NULL,
        protocol TEXT NOT NULL,
        group_name TEXT NOT NULL,
        engine TEXT NOT NULL,
        row_count BIGINT NOT NULL,
        error TEXT,
        tables TEXT NOT NULL
    );
    CREATE INDEX queries_by_time ON queries (started_at);

    CREATE TABLE table_accesses (table_uuid TEXT NOT NULL, started_at BIGINT NOT NULL, access TEXT NOT NULL);
    CREATE INDEX table_accesses_by_table ON table_accesses (table_uuid, started_at);
    CREATE INDEX table_accesses_by_time ON table_accesses (started_at);

    CREATE TABLE table_health (table_name TEXT PRIMARY KEY, assessed_at BIGINT NOT NULL, record TEXT NOT NULL);

    CREATE TABLE leases (
        table_uuid TEXT PRIMARY KEY,
        token TEXT NOT NULL,
        machine TEXT NOT NULL,
        process BIGINT NOT NULL,
        expires_at BIGINT NOT NULL
    );

    CREATE TABLE events (happened_at BIGINT NOT NULL, table_name TEXT NOT NULL, event TEXT NOT NULL);
    CREATE INDEX events_by_time ON events (happened_at);

    CREATE TABLE shared_tables (uuid_or_location TEXT PRIMARY KEY);
",
    "ALTER TABLE queries ADD COLUMN routing TEXT NOT NULL DEFAULT '{}'",
    "
    ALTER TABLE events ADD COLUMN id TEXT;
    ALTER TABLE events ADD COLUMN bytes_rewritten BIGINT NOT NULL DEFAULT 0;
    CREATE UNIQUE INDEX events_by_id ON events (id);
    CREATE INDEX events_by_table ON events (table_name, happened_at);

    DELETE FROM table_health;

    CREATE TABLE policy_versions (version BIGINT PRIMARY KEY, record TEXT NOT NULL);

    CREATE TABLE approvals (
        id TEXT PRIMARY KEY,
        table_name TEXT NOT NULL,
        proposed_at BIGINT NOT NULL,
        status TEXT NOT NULL,
        record TEXT NOT NULL
    );
    CREATE INDEX approvals_by_table ON approvals (table_name, proposed_at);

    CREATE TABLE jobs (id TEXT PRIMARY KEY, table_uuid TEXT NOT NULL, phase TEXT NOT NULL, record TEXT NOT NULL);

    CREATE TABLE table_notes (
        table_uuid TEXT NOT NULL,
        topic TEXT NOT NULL,
        note TEXT NOT NULL,
        PRIMARY KEY (table_uuid, topic)
    );
",
    "
    ALTER TABLE table_accesses ADD COLUMN recorded_at BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE table_accesses ADD COLUMN draw BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE table_accesses ADD COLUMN query_key TEXT;
    ALTER TABLE table_accesses ADD COLUMN echoes_until BIGINT;
    CREATE INDEX table_accesses_by_recording ON table_accesses (recorded_at);
    CREATE INDEX table_accesses_by_draw ON table_accesses (table_uuid, draw, started_at);
    CREATE UNIQUE INDEX table_accesses_by_key ON table_accesses (table_uuid, query_key);
    CREATE INDEX table_accesses_by_echo ON table_accesses (table_uuid, echoes_until) WHERE echoes_until IS NOT NULL;

    CREATE TABLE intake (
        source TEXT PRIMARY KEY,
        taken BIGINT NOT NULL,
        ignored BIGINT NOT NULL,
        malformed BIGINT NOT NULL,
        last_problem TEXT
    );
",
    "
    CREATE INDEX queries_by_id ON queries (id);

    CREATE TABLE daily_totals (
        day BIGINT NOT NULL,
        measure TEXT NOT NULL,
        amount DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (day, measure)
    );

    CREATE TABLE hourly_traffic (
        hour BIGINT NOT NULL,
        group_name TEXT NOT NULL,
        engine TEXT NOT NULL,
        time_class BIGINT NOT NULL,
        queries BIGINT NOT NULL,
        failed BIGINT NOT NULL,
        queued BIGINT NOT NULL,
        cost DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (hour, group_name, engine, time_class)
    );

    CREATE TABLE baselines (
        table_uuid TEXT NOT NULL,
        filtered TEXT NOT NULL,
        table_name TEXT NOT NULL,
        scanned DOUBLE PRECISION NOT NULL,
        whole DOUBLE PRECISION NOT NULL,
        is_open BIGINT NOT NULL,
        used_at BIGINT NOT NULL,
        PRIMARY KEY (table_uuid, filtered)
    );
    CREATE INDEX baselines_by_table ON baselines (table_name);

    CREATE TABLE simulations (id TEXT PRIMARY KEY, table_name TEXT NOT NULL, made_at BIGINT NOT NULL, record TEXT NOT NULL);

    CREATE TABLE deliveries (
        webhook TEXT NOT NULL,
        id TEXT NOT NULL,
        raised_at BIGINT NOT NULL,
        due_at BIGINT NOT NULL,
        attempts BIGINT NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (webhook, id)
    );
",
    "
    CREATE TABLE messages (id TEXT PRIMARY KEY, sent_at BIGINT NOT NULL, body TEXT NOT NULL);

    CREATE TABLE logins (token_hash TEXT PRIMARY KEY, expires_at BIGINT NOT NULL, record TEXT NOT NULL);
",
];

pub(crate) async fn apply(connection: &mut AnyConnection) -> Result<()> {
    let create = || sqlx::query("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)");
    // In Postgres, the loser of two processes that create a table at once gets an error.
    if create().execute(&mut *connection).await.is_err() {
        stored(create().execute(&mut *connection).await)?;
    }
    let newest = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM migrations").fetch_one(&mut *connection);
    let newest: i64 = stored(newest.await)?;
    if newest > MIGRATIONS.len() as i64 {
        let known = MIGRATIONS.len();
        let message = format!("it has format version {newest}, and this tidegate knows only up to {known}");
        return Err(ErrorKind::Unsupported.error(message));
    }
    for (version, statements) in (1i64..).zip(MIGRATIONS).filter(|(version, _)| *version > newest) {
        let mut transaction = stored(connection.begin().await)?;
        // Claiming the version first makes a process that starts at the same moment wait, and then skip it.
        let claim = sqlx::query("INSERT INTO migrations VALUES ($1) ON CONFLICT DO NOTHING").bind(version);
        if stored(claim.execute(&mut *transaction).await)?.rows_affected() == 1 {
            for statement in statements.split(';').filter(|statement| !statement.trim().is_empty()) {
                stored(sqlx::query(statement).execute(&mut *transaction).await)?;
            }
        }
        stored(transaction.commit().await)?;
    }
    Ok(())
}
