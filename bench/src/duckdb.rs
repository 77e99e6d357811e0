//! DuckDB in this process, through ADBC.

use std::path::Path;
use std::time::Instant;

use adbc_core::options::AdbcVersion;
use adbc_core::{Connection, Database, Driver, Statement};
use adbc_driver_manager::{ManagedConnection, ManagedDriver};
use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use tidegate_model::{Context, ErrorKind, Result};

use crate::server::Answer;

pub struct DuckDb(ManagedConnection);

impl DuckDb {
    pub fn open(library: &Path) -> Result<Self> {
        let connection =
            ManagedDriver::load_dynamic_from_filename(library, Some(b"duckdb_adbc_init"), AdbcVersion::V110)
                .and_then(|mut driver| driver.new_database()?.new_connection());
        let mut duckdb = Self(connection.context(ErrorKind::Unavailable, library.display())?);
        duckdb.run("SET autoinstall_known_extensions = false")?;
        Ok(duckdb)
    }

    /// Returns the result's first value, if it has one.
    pub fn run(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(self.ask(sql)?.rows.into_iter().flatten().next().flatten())
    }

    /// Timed from the text to the last batch.
    pub fn ask(&mut self, sql: &str) -> Result<Answer> {
        let started = Instant::now();
        let mut statement = self.0.new_statement().context(ErrorKind::Internal, sql)?;
        statement.set_sql_query(sql).context(ErrorKind::Internal, sql)?;
        let batches = statement.execute().context(ErrorKind::Internal, sql)?.collect::<Result<Vec<_>, _>>();
        let (seconds, mut rows) = (started.elapsed().as_secs_f64(), Vec::new());
        for batch in batches.context(ErrorKind::Internal, sql)? {
            for row in 0..batch.num_rows() {
                let cell =
                    |column: &ArrayRef| column.is_valid(row).then(|| array_value_to_string(column, row)).transpose();
                rows.push(
                    batch.columns().iter().map(cell).collect::<Result<_, _>>().context(ErrorKind::Internal, sql)?,
                );
            }
        }
        Ok(Answer { seconds, rows })
    }
}

/// A `read_parquet` call over the files, in their order.
pub fn read_parquet(paths: &[String]) -> String {
    format!("read_parquet([{}])", paths.iter().map(|path| quoted(path)).collect::<Vec<_>>().join(", "))
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
