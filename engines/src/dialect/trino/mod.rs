//! Trino's SQL, as of version 434, for a session in UTC.

mod rules;

use std::collections::{BTreeMap, HashSet};

use arrow::datatypes::DataType;
use iceberg::spec::FormatVersion;
use tidegate_config::EngineKind;
use tidegate_lake::TableVersion;
use tidegate_lake::manifest::Content;
use tidegate_lake::types::UUID;

use super::catalog_table::{self, unreadable};
use super::standard::{DecimalOperation, Digits, Operation};
use super::{Abilities, Dialect, Operand, Rule, Sql, TableRead, inexpressible, quoted};

/// Earlier versions misapply equality deletes whose columns differ from one delete file to the next.
const FIRST_WITH_SOUND_EQUALITY_DELETES: u32 = 450;
const FIRST_WITH_FORMAT_V3: u32 = 480;

pub(crate) struct TrinoDialect<'a> {
    pub catalogs: &'a BTreeMap<String, String>,
    pub version: u32,
    /// What [`Self::CALIBRATION`] gives.
    pub keeps_decimal_scale: bool,
}

impl TrinoDialect<'_> {
    /// Whether the server has the rules for decimals that are relied on here, rather than dropping decimals to make room.
    pub const CALIBRATION: &'static str = "SELECT typeof(a * b) = 'decimal(38,18)' AND typeof(a + b) = 'decimal(38,16)' \
        AND typeof(a / b) = 'decimal(38,16)' \
        FROM (VALUES (CAST(1 AS DECIMAL(38, 16)), CAST(1 AS DECIMAL(38, 2)))) AS t(a, b)";

    fn decimal_rule(&self, DecimalOperation { operation, left, right, result }: DecimalOperation) -> Sql {
        let wide = Digits::widest(left.scale.max(right.scale));
        match operation {
            Operation::Sum | Operation::Product if self.keeps_decimal_scale || result.precision < 38 => {
                Ok("$1 $NAME $2".into())
            }
            // The quotient has the larger scale of the two.
            Operation::Quotient if self.keeps_decimal_scale => Ok("CAST($1 AS $T) / $2".into()),
            Operation::Remainder if left.whole().max(right.whole()) <= wide.whole() => Ok("$1 % $2".into()),
            _ => inexpressible("this arithmetic on numerics"),
        }
    }
}

impl Dialect for TrinoDialect<'_> {
    fn kind(&self) -> EngineKind {
        EngineKind::Trino
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            null_aware_in: true,
            ordered_nan: false,
            empty_grouping_set: true,
            short_circuits: true,
            groups_frames: true,
            offset_before_limit: true,
        }
    }

    fn rules(&self) -> &'static [Rule] {
        rules::RULES
    }

    fn special_rule(&self, name: &str, arguments: &[Operand], result: &DataType) -> Option<Sql> {
        // Its `round` keeps the scale, and so has no room to round 38 digits up. A cast has.
        if let ("round", [_, digits], DataType::Decimal128(_, scale)) = (name, arguments, result)
            && digits.integer() == Some((*scale).into())
        {
            return Some(Ok("$1".into()));
        }
        Some(self.decimal_rule(DecimalOperation::of(name, arguments, result)?))
    }

    fn quote(&self, text: &str) -> Sql {
        quoted(text, '\'')
    }

    fn identifier(&self, name: &str) -> Sql {
        quoted(name, '"')
    }

    fn table(&self, read: &TableRead, names: &[String]) -> Sql {
        let mut deletes = read.files.tasks.iter().flat_map(|task| task.deletes());
        if self.version < FIRST_WITH_SOUND_EQUALITY_DELETES
            && deletes.any(|delete| delete.content == Content::EqualityDeletes)
        {
            return unreadable(&read.version, "this version of Trino is not trusted with equality deletes");
        }
        catalog_table::read(self, read, names)
    }

    fn target(&self, version: &TableVersion) -> Sql {
        let name = &version.table.name;
        let (catalog, schema) = (self.catalogs.get(&name.catalog).unwrap_or(&name.catalog), name.namespace.to_string());
        // It could find another table: it lowers capitals, sends a space as `+`, and takes `$` for a metadata table.
        if [&schema, &name.table].iter().any(|part| part.to_lowercase() != **part || part.contains([' ', '$'])) {
            return unreadable(version, "Trino has no names with capitals, spaces or dollar signs");
        }
        let mut columns = HashSet::new();
        if !version.schema.field_id_to_name_map().values().all(|column| columns.insert(column.to_lowercase())) {
            return unreadable(version, "two of its columns differ only in case");
        }
        if version.table.metadata().format_version() >= FormatVersion::V3 && self.version < FIRST_WITH_FORMAT_V3 {
            return unreadable(version, "this version of Trino lacks format v3");
        }
        Ok(format!("{}.{}.{}", self.identifier(catalog)?, self.identifier(&schema)?, self.identifier(&name.table)?))
    }

    /// Iceberg's Java library orders UUIDs as signed numbers, so a filter that reached it would skip the wrong files.
    fn column(&self, reference: &str, data_type: &DataType) -> Sql {
        Ok(if *data_type == UUID { format!("CAST(CAST({reference} AS VARCHAR) AS UUID)") } else { reference.into() })
    }
}
