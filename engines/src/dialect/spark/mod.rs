//! Spark's SQL, as of version 4, for a session with [`SparkDialect::SETTINGS`].

mod decimal;
mod rules;

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use iceberg::spec::PrimitiveType;
use tidegate_config::EngineKind;
use tidegate_lake::TableVersion;
use tidegate_lake::types::UUID;

use super::catalog_table::{self, unreadable};
use super::standard::DecimalOperation;
use super::{Abilities, Dialect, Operand, Rule, Sql, TableRead, quoted};

pub(crate) struct SparkDialect<'a> {
    pub catalogs: &'a BTreeMap<String, String>,
}

impl SparkDialect<'_> {
    /// Everything that generated SQL depends on and that a cluster's defaults may have changed.
    pub const SETTINGS: &'static [(&'static str, &'static str)] = &[
        ("spark.sql.ansi.enabled", "true"),
        ("spark.sql.caseSensitive", "true"),
        ("spark.sql.decimalOperations.allowPrecisionLoss", "false"),
        ("spark.sql.groupByOrdinal", "true"),
        ("spark.sql.parser.escapedStringLiterals", "false"),
        ("spark.sql.parser.quotedRegexColumnNames", "false"),
        ("spark.sql.session.timeZone", "UTC"),
        ("spark.sql.timestampType", "TIMESTAMP_LTZ"),
        // Or `${…}` in a user's text would be replaced.
        ("spark.sql.variable.substitute", "false"),
    ];
}

impl Dialect for SparkDialect<'_> {
    fn kind(&self) -> EngineKind {
        EngineKind::Spark
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            null_aware_in: false,
            ordered_nan: true,
            empty_grouping_set: false,
            short_circuits: true,
            groups_frames: false,
            offset_before_limit: false,
        }
    }

    fn rules(&self) -> &'static [Rule] {
        rules::RULES
    }

    fn special_rule(&self, name: &str, arguments: &[Operand], result: &DataType) -> Option<Sql> {
        Some(decimal::rule(DecimalOperation::of(name, arguments, result)?))
    }

    fn quote(&self, text: &str) -> Sql {
        Ok(format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")))
    }

    fn identifier(&self, name: &str) -> Sql {
        quoted(name, '`')
    }

    fn table(&self, read: &TableRead, names: &[String]) -> Sql {
        catalog_table::read(self, read, names)
    }

    fn target(&self, version: &TableVersion) -> Sql {
        use PrimitiveType::{Time, TimestampNs, TimestamptzNs};
        let mut types = version.schema.field_id_to_fields().values().map(|field| field.field_type.as_primitive_type());
        if types.any(|own| matches!(own, Some(Time | TimestampNs | TimestamptzNs))) {
            return unreadable(version, "Spark cannot open a table that has a time, or a timestamp in nanoseconds");
        }
        let name = &version.table.name;
        let catalog = self.catalogs.get(&name.catalog).unwrap_or(&name.catalog);
        let parts = [catalog].into_iter().chain(&name.namespace.0).chain([&name.table]);
        Ok(parts.map(|part| self.identifier(part)).collect::<Result<Vec<_>, _>>()?.join("."))
    }

    /// Iceberg's Java library orders UUIDs as signed numbers, so a filter that reached it would skip the wrong files.
    fn column(&self, reference: &str, data_type: &DataType) -> Sql {
        Ok(if *data_type == UUID { format!("lower({reference})") } else { reference.into() })
    }
}
