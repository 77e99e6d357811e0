//! Inserting many rows, several to a statement. A statement costs more than a row does.

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe};
use tidegate_model::Result;

use crate::stored;

/// Only powers of two up to this occur, so that few statements are prepared.
const MOST_ROWS: usize = 32;

pub(crate) type Insert<'q> = Query<'q, Any, AnyArguments>;

/// `into` is the table with its columns, and `bind` gives a row's values for them. Counts the rows that were new.
pub(crate) async fn insert<T>(
    connection: &mut AnyConnection,
    into: &str,
    mut rows: &[T],
    bind: impl for<'q> Fn(Insert<'q>, &T) -> Result<Insert<'q>>,
) -> Result<u64> {
    let (width, mut inserted) = (into.split(',').count(), 0);
    let is_sqlite = connection.backend_name() == "SQLite";
    while let Some(power) = rows.len().min(MOST_ROWS).checked_ilog2() {
        let now;
        (now, rows) = rows.split_at(1 << power);
        let mut sql = format!("INSERT INTO {into} VALUES (");
        for number in 1..=now.len() * width {
            // SQLite would search a list for the name of each numbered parameter.
            if is_sqlite {
                sql.push('?')
            } else {
                sql += &format!("${number}")
            }
            sql += if number % width == 0 { "),(" } else { "," };
        }
        sql.replace_range(sql.len() - ",(".len().., " ON CONFLICT DO NOTHING");
        let insert = now.iter().try_fold(sqlx::query(AssertSqlSafe(sql)), &bind)?;
        inserted += stored(insert.execute(&mut *connection).await)?.rows_affected();
    }
    Ok(inserted)
}
