//! DuckDB's SQL, as of 1.5, with no extension but Parquet.

mod arithmetic;
mod cast;
mod function;
mod literal;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use tidegate_lake::types::{UUID, query_type};

use super::{CastRules, Dialect, Operand, Sql, TableRead, inexpressible, list};
use crate::Declined;
use literal::quote;

/// In Iceberg's reserved range, and given to nothing. `read_parquet` must be asked for some column.
const ABSENT_FIELD_ID: i32 = i32::MAX - 199;

pub(crate) struct DuckDbDialect;

impl DuckDbDialect {
    /// The message of the error that generated SQL raises where DuckDB would return null or infinity.
    pub const DIVISION_BY_ZERO: &str = "division by zero";
    /// Statements that a connection must have run.
    pub const PRELUDE: &[&str] = arithmetic::MACROS;
}

impl Dialect for DuckDbDialect {
    fn type_name(&self, data_type: &DataType) -> Sql {
        type_name(data_type)
    }

    fn literal(&self, value: &ScalarValue) -> Sql {
        literal::literal(value)
    }

    fn cast(&self, value: &Operand, result: &DataType, rules: CastRules) -> Sql {
        cast::cast(value, result, rules)
    }

    fn operator(&self, left: &Operand, operator: Operator, right: &Operand, result: &DataType) -> Sql {
        arithmetic::operator(left, operator, right, result)
    }

    fn function(&self, name: &str, arguments: &[Operand], result: &DataType) -> Sql {
        function::call(name, arguments, result)
    }

    fn like(&self, value: &Operand, pattern: &str, ignore_case: bool) -> Sql {
        if ignore_case {
            // ILIKE lowers both sides, where DataFusion folds case as regular expressions do.
            return Ok(format!("regexp_full_match({value}, {})", quote(&case_blind_regex(pattern)?)?));
        }
        let escape = if pattern.contains('\\') { r" ESCAPE '\'" } else { "" };
        Ok(format!("({value} LIKE {}{escape})", quote(pattern)?))
    }

    fn table(&self, read: &TableRead, names: &[String]) -> Sql {
        let mut columns = Vec::new();
        for (field, name) in read.columns.iter().zip(names) {
            let Some(primitive) = field.field_type.as_primitive_type() else { return inexpressible(&field.field_type) };
            columns.push((field.id, name.as_str(), type_name(&query_type(primitive))?));
        }
        if columns.is_empty() {
            columns.push((ABSENT_FIELD_ID, "absent", "INTEGER".into()));
        }
        if read.files.tasks.is_empty() {
            let nulls = list(columns.iter().map(|(_, name, type_name)| format!("CAST(NULL AS {type_name}) AS {name}")));
            return Ok(format!("(SELECT {nulls} WHERE false)"));
        }
        let table = &read.version.table;
        let decline = |what| Err(Declined(format!("cannot read {}: {what}", table.name)));
        let paths = read.files.tasks.iter().map(|file| match table.storage().local_path(&file.data.path) {
            None => decline("its files are not on this machine"),
            Some(path) if path.contains(['*', '?', '[', '\\']) => decline("a file's path would be taken for a pattern"),
            Some(path) => quote(&path),
        });
        let paths = list(paths.collect::<Result<Vec<_>, _>>()?);
        let schema = list(columns.iter().map(|(id, name, type_name)| {
            format!("{id}: {{name: '{name}', type: '{type_name}', default_value: NULL}}")
        }));
        // Parquet's bounds leave out NaN, so by default a filter would skip row groups that hold one.
        Ok(format!(
            "read_parquet([{paths}], schema = MAP {{{schema}}}, hive_partitioning = false, can_have_nan = true)"
        ))
    }

    fn output(&self, column: &str, data_type: &DataType) -> String {
        match data_type {
            &UUID => format!("unhex(replace(CAST({column} AS VARCHAR), '-', ''))"),
            _ => column.to_owned(),
        }
    }
}

fn type_name(data_type: &DataType) -> Sql {
    let name = match data_type {
        DataType::Boolean => "BOOLEAN",
        DataType::Int8 => "TINYINT",
        DataType::Int16 => "SMALLINT",
        DataType::Int32 | DataType::Null => "INTEGER",
        DataType::Int64 => "BIGINT",
        DataType::UInt64 => "UBIGINT",
        DataType::Float32 => "FLOAT",
        DataType::Float64 => "DOUBLE",
        DataType::Decimal128(precision, scale) if (0..=*precision as i8).contains(scale) => {
            return Ok(format!("DECIMAL({precision}, {scale})"));
        }
        DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => "VARCHAR",
        DataType::Binary | DataType::BinaryView | DataType::LargeBinary => "BLOB",
        &UUID => "UUID",
        DataType::Date32 => "DATE",
        DataType::Time64(TimeUnit::Microsecond) => "TIME",
        // Coercion widens to nanoseconds, but no column or literal that has any is accepted.
        DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, zone) => match zone.as_deref() {
            None => "TIMESTAMP",
            Some("UTC" | "+00:00") => "TIMESTAMPTZ",
            Some(zone) => return inexpressible(format_args!("the time zone {zone}")),
        },
        DataType::Interval(_) | DataType::Duration(_) => return inexpressible("an interval as a value"),
        other => return inexpressible(format_args!("the type {other}")),
    };
    Ok(name.into())
}

fn typed(sql: impl std::fmt::Display, data_type: &DataType) -> Sql {
    Ok(format!("CAST({sql} AS {})", type_name(data_type)?))
}

/// A date or timestamp as one without a zone, in UTC. Functions of a TIMESTAMPTZ need ICU.
fn in_utc(value: &Operand) -> String {
    match value.data_type {
        DataType::Timestamp(_, Some(_)) => format!("make_timestamp(epoch_us({value}))"),
        _ => value.sql.clone(),
    }
}

fn case_blind_regex(pattern: &str) -> Sql {
    if !pattern.is_ascii() {
        return inexpressible("ILIKE with a pattern outside ASCII");
    }
    let (mut regex, mut characters) = ("(?is)".to_owned(), pattern.chars());
    while let Some(character) = characters.next() {
        let literal = if character == '\\' { characters.next().unwrap_or(character) } else { character };
        match character {
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            _ if literal.is_ascii_alphanumeric() => regex.push(literal),
            _ => regex.push_str(&format!(r"\x{:02x}", u32::from(literal))),
        }
    }
    Ok(regex)
}
