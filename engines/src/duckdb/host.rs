//! The child process: loads libduckdb, and answers one query at a time.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;

use adbc_core::options::{AdbcVersion, OptionDatabase, OptionValue};
use adbc_core::{Connection, Database, Driver, Statement};
use adbc_driver_manager::{ManagedConnection, ManagedDriver};
use arrow::array::{AsArray, RecordBatch};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;

use super::frame::{Frame, Setup, Tag};
use crate::dialect::DuckDbDialect;

/// The dialect's rules were established against this version.
const OLDEST_VERSION: [u32; 2] = [1, 5];

/// Serves the process that started this one, until that closes our standard input or dies.
pub fn host_main() -> ExitCode {
    if serve().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn serve() -> io::Result<()> {
    let setup: Setup = serde_json::from_slice(&Frame::read_blocking(&mut io::stdin())?.body)?;
    let queries = watch_input(setup.spill_folder.clone());
    let served = answer(&setup, queries);
    let _ = std::fs::remove_dir_all(&setup.spill_folder);
    served
}

fn answer(setup: &Setup, queries: mpsc::Receiver<String>) -> io::Result<()> {
    let (mut connection, version) = match open(setup) {
        Ok(opened) => opened,
        Err(message) => return send(Tag::Failed, message.as_bytes()),
    };
    send(Tag::Ready, version.as_bytes())?;
    for sql in queries {
        send(Tag::Accepted, &[])?;
        let forward = |batch| {
            let bytes = encode(&batch).map_err(|error| error.to_string())?;
            send(Tag::Rows, &bytes).map_err(|error| error.to_string())
        };
        match execute(&mut connection, &sql, forward) {
            Ok(()) => send(Tag::End, &[])?,
            Err(message) => send(Tag::Failed, message.as_bytes())?,
        }
    }
    Ok(())
}

/// Reads on a thread of its own, so that the server's death ends this process even in the middle of a query.
fn watch_input(spill_folder: PathBuf) -> mpsc::Receiver<String> {
    let (sender, queries) = mpsc::channel();
    std::thread::spawn(move || {
        while Frame::read_blocking(&mut io::stdin()).is_ok_and(|query| sender.send(query.text()).is_ok()) {}
        let _ = std::fs::remove_dir_all(spill_folder);
        std::process::exit(0);
    });
    queries
}

/// Blocks while the pipe is full, which holds DuckDB to the client's pace.
fn send(tag: Tag, body: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(&Frame::encode(tag, body))?;
    output.flush()
}

fn encode(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    writer.into_inner()
}

fn open(setup: &Setup) -> Result<(ManagedConnection, String), String> {
    let mut options = vec![
        ("autoinstall_known_extensions", "false".to_owned()),
        ("autoload_known_extensions", "false".to_owned()),
        ("temp_directory", setup.spill_folder.display().to_string()),
    ];
    options.extend(setup.memory_limit.map(|bytes| ("memory_limit", format!("{bytes}B"))));
    let options = options.into_iter().map(|(key, value)| (OptionDatabase::Other(key.into()), OptionValue::from(value)));
    let database = load(&setup.libraries)?.new_database_with_opts(options).map_err(|error| error.message)?;
    let mut connection = database.new_connection().map_err(|error| error.message)?;

    let version = first_text(&mut connection, "SELECT version()")?.trim_start_matches('v').to_owned();
    if version.split('.').map_while(|part| part.parse::<u32>().ok()).lt(OLDEST_VERSION) {
        return Err(format!("libduckdb {version} is too old"));
    }
    // Only builds with ICU have these, and take them from the environment. The others are always in UTC.
    if !first_text(&mut connection, "SELECT name FROM duckdb_settings() WHERE name = 'TimeZone'")?.is_empty() {
        first_text(&mut connection, "SET TimeZone = 'UTC'")?;
        first_text(&mut connection, "SET Calendar = 'gregorian'")?;
    }
    // DuckDB takes this as an option when it opens too, but then does not enforce it.
    first_text(&mut connection, &format!("SET max_temp_directory_size = '{}B'", setup.spill_limit))?;
    for statement in DuckDbDialect::PRELUDE {
        first_text(&mut connection, statement)?;
    }
    // Only SQL that tidegate wrote comes here. Even so, none of it can load an extension or undo a setting.
    first_text(&mut connection, "SET allow_community_extensions = false")?;
    first_text(&mut connection, "SET lock_configuration = true")?;
    Ok((connection, version))
}

fn load(libraries: &[PathBuf]) -> Result<ManagedDriver, String> {
    let mut failures = Vec::new();
    for library in libraries {
        match ManagedDriver::load_dynamic_from_filename(library, Some(b"duckdb_adbc_init"), AdbcVersion::V100) {
            Ok(driver) => return Ok(driver),
            Err(error) if library.exists() => failures.push(format!("{} ({})", library.display(), error.message)),
            Err(_) => failures.push(library.display().to_string()),
        }
    }
    Err(format!("cannot load libduckdb from {}", failures.join(" or ")))
}

fn execute(
    connection: &mut ManagedConnection,
    sql: &str,
    mut consume: impl FnMut(RecordBatch) -> Result<(), String>,
) -> Result<(), String> {
    let mut statement = connection.new_statement().map_err(|error| error.message)?;
    statement.set_sql_query(sql).map_err(|error| error.message)?;
    let mut batches = statement.execute().map_err(|error| error.message)?;
    batches.try_for_each(|batch| consume(batch.map_err(|error| error.to_string())?))
}

/// Empty if the statement returns no text.
fn first_text(connection: &mut ManagedConnection, sql: &str) -> Result<String, String> {
    let mut text = String::new();
    execute(connection, sql, |batch| {
        let column = batch.columns().first().and_then(|column| column.as_string_opt::<i32>());
        text.extend(column.and_then(|column| column.iter().next().flatten()));
        Ok(())
    })?;
    Ok(text)
}
