//! DuckDB's SQL, as of 1.5, with no extension but Parquet.

mod decimal;
mod rules;

use arrow::datatypes::DataType;
use tidegate_config::EngineKind;
use tidegate_lake::TableVersion;

use super::{Abilities, Dialect, Operand, Rule, Sql, TableRead, list, quoted};
use crate::Declined;

/// In Iceberg's reserved range, and given to nothing. `read_parquet` must be asked for some column.
const ABSENT_FIELD_ID: i32 = i32::MAX - 199;

pub(crate) struct DuckDbDialect;

impl DuckDbDialect {
    /// Statements that a connection must have run.
    pub const PRELUDE: &[&str] = decimal::MACROS;
}

impl Dialect for DuckDbDialect {
    fn kind(&self) -> EngineKind {
        EngineKind::DuckDb
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            null_aware_in: true,
            ordered_nan: true,
            empty_grouping_set: true,
            short_circuits: false,
            groups_frames: true,
            offset_before_limit: false,
        }
    }

    fn rules(&self) -> &'static [Rule] {
        rules::RULES
    }

    fn special_rule(&self, name: &str, arguments: &[Operand], result: &DataType) -> Option<Sql> {
        decimal::rule(super::standard::DecimalOperation::of(name, arguments, result)?)
    }

    fn quote(&self, text: &str) -> Sql {
        quoted(text, '\'')
    }

    fn identifier(&self, name: &str) -> Sql {
        quoted(name, '"')
    }

    fn table(&self, read: &TableRead, names: &[String]) -> Sql {
        let table = &read.version.table;
        let decline = |what| Err(Declined(format!("cannot read {}: {what}", table.name)));
        let is_plain_list = |own: &DataType| matches!(own, DataType::List(element) if !element.data_type().is_nested());
        if read.types.iter().any(|own| own.is_nested() && !is_plain_list(own)) {
            return decline("the query needs a struct, a map or a list of lists");
        }
        let types = read.types.iter().map(|data_type| <dyn Dialect>::type_name(self, data_type));
        let columns = read.columns.iter().map(|column| column.id).zip(types.collect::<Result<Vec<_>, _>>()?);
        let schema =
            list(columns.chain([(ABSENT_FIELD_ID, "INTEGER".into())]).zip(names).map(|((id, type_name), name)| {
                format!("{id}: {{name: '{name}', type: '{type_name}', default_value: NULL}}")
            }));
        let paths = read.files.tasks.iter().map(|file| match table.storage().local_path(&file.data.path) {
            None => decline("its files are not on this machine"),
            Some(path) if path.contains(['*', '?', '[', '\\']) => decline("a file's path would be taken for a pattern"),
            Some(path) => self.quote(&path),
        });
        let paths = list(paths.collect::<Result<Vec<_>, _>>()?);
        // Parquet's bounds leave out NaN, so by default a filter would skip row groups that hold one.
        Ok(format!(
            "read_parquet([{paths}], schema = MAP {{{schema}}}, hive_partitioning = false, can_have_nan = true)"
        ))
    }

    fn target(&self, _: &TableVersion) -> Sql {
        Err(Declined("cannot write".into()))
    }
}
