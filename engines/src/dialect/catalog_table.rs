//! Reading a table through the engine's own catalog, as Trino and Spark do.

use tidegate_lake::TableVersion;
use tidegate_lake::scan::is_lineage;

use super::table::select_list;
use super::{Dialect, Sql, TableRead};
use crate::Declined;

pub(super) fn unreadable<T>(table: &TableVersion, why: &str) -> Result<T, Declined> {
    Err(Declined(format!("cannot read {}: {why}", table.table.name)))
}

pub(super) fn read(dialect: &dyn Dialect, read: &TableRead, names: &[String]) -> Sql {
    let (version, metadata) = (&read.version, read.version.table.metadata());
    if read.columns.iter().any(|column| is_lineage(column.id)) {
        return unreadable(version, "the query asks for row lineage");
    }
    let is_current = version.snapshot.as_ref().map(|own| own.snapshot_id()) == metadata.current_snapshot_id()
        && version.schema.schema_id() == metadata.current_schema_id();
    let as_of = match read.pinned_snapshot() {
        Some(snapshot) => format!(" FOR VERSION AS OF {snapshot}"),
        None if is_current => String::new(),
        None => return unreadable(version, "it would read that snapshot in another schema"),
    };
    let values = read.columns.iter().zip(&read.types);
    let values = values.map(|(column, data_type)| dialect.column(&dialect.identifier(&column.name)?, data_type));
    let columns = select_list(values.collect::<Result<_, _>>()?, names);
    Ok(format!("(SELECT {columns} FROM {}{as_of})", dialect.target(version)?))
}
