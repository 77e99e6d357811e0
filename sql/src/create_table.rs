//! `CREATE TABLE`, with Iceberg's partitioning, sort order and properties in its `WITH` clause.

use std::collections::HashMap;

use arrow::datatypes::{Field, Schema};
use datafusion::sql::sqlparser::ast;
use iceberg::TableCreation;
use iceberg::spec::{FormatVersion, NullOrder, PartitionSpec, SortDirection, SortField, SortOrder, Transform};
use tidegate_model::{Context, Error, ErrorKind, Result};

use crate::Query;
use crate::bind::types::data_type;
use crate::statement::{identifier, name_parts, refuse, setting_value};

pub(crate) const FORMAT_VERSION: &str = "format-version";

#[derive(Debug)]
pub struct NewTable {
    pub name: Vec<String>,
    pub if_not_exists: bool,
    /// Empty when the query gives them.
    pub columns: Schema,
    pub query: Option<Query>,
    partitioning: Vec<String>,
    sorted_by: Vec<String>,
    properties: HashMap<String, String>,
}

impl NewTable {
    pub(crate) fn from_ast(create: ast::CreateTable) -> Result<Self> {
        let places_files = create.external || create.location.is_some() || create.file_format.is_some();
        let lays_out = create.partition_by.is_some() || create.partition_of.is_some() || create.order_by.is_some();
        refuse([
            ("CREATE OR REPLACE TABLE", create.or_replace),
            ("CREATE TEMPORARY TABLE", create.temporary || create.on_commit.is_some()),
            (
                "CREATE TABLE LIKE or INHERITS",
                create.like.is_some() || create.clone.is_some() || create.inherits.is_some(),
            ),
            ("a table constraint", !create.constraints.is_empty()),
            ("a table's LOCATION or file format", places_files || create.hive_formats.is_some()),
            (
                "a layout clause other than WITH (partitioning = …, sorted_by = …)",
                lays_out
                    || create.clustered_by.is_some()
                    || create.hive_distribution != ast::HiveDistributionStyle::NONE,
            ),
            ("a column list in CREATE TABLE AS", create.query.is_some() && !create.columns.is_empty()),
            ("a table without columns", create.query.is_none() && create.columns.is_empty()),
        ])?;
        let mut table = Self {
            name: name_parts(&create.name),
            if_not_exists: create.if_not_exists,
            columns: Schema::new(create.columns.iter().map(column).collect::<Result<Vec<_>>>()?),
            query: create.query.map(|query| Query(query, None)),
            partitioning: Vec::new(),
            sorted_by: Vec::new(),
            properties: HashMap::new(),
        };
        match create.table_options {
            ast::CreateTableOptions::None => {}
            ast::CreateTableOptions::With(options) => options.iter().try_for_each(|option| table.set(option))?,
            other => return Err(Error::unsupported(format_args!("the table option {other}"))),
        }
        Ok(table)
    }

    fn set(&mut self, option: &ast::SqlOption) -> Result<()> {
        let ast::SqlOption::KeyValue { key, value } = option else {
            return Err(Error::unsupported(format_args!("the table option {option}")));
        };
        let list = || match value {
            ast::Expr::Array(array) => array.elem.iter().map(setting_value).collect(),
            one => setting_value(one).map(|one| vec![one]),
        };
        match identifier(key).as_str() {
            "partitioning" => self.partitioning = list()?,
            "sorted_by" => self.sorted_by = list()?,
            _ => drop(self.properties.insert(property(key)?, setting_value(value)?)),
        }
        Ok(())
    }

    /// `columns` are this statement's own, or its query's.
    /// `defaults` are properties that the statement may override.
    pub fn creation(&self, columns: &Schema, defaults: HashMap<String, String>) -> Result<TableCreation> {
        let mut names = std::collections::HashSet::new();
        if let Some(repeated) = columns.fields().iter().find(|column| !names.insert(column.name())) {
            return Err(
                ErrorKind::DuplicateColumn.error(format!("column \"{}\" specified more than once", repeated.name()))
            );
        }
        let schema = tidegate_lake::types::table_schema(columns)?;
        let mut properties: HashMap<_, _> = defaults.into_iter().chain(self.properties.clone()).collect();
        let format_version = match properties.remove(FORMAT_VERSION).as_deref() {
            None => schema.calc_min_compatible_format().max(FormatVersion::V2),
            Some(number) => format_version(number)?,
        };
        let mut spec = PartitionSpec::builder(schema.clone());
        for term in &self.partitioning {
            let (column, transform, suffix) = parse_term(term)?;
            spec = spec
                .add_partition_field(column, format!("{column}{suffix}"), transform)
                .context(ErrorKind::InvalidParameter, term)?;
        }
        let fields = self.sorted_by.iter().map(|term| sort_field(term, &schema)).collect::<Result<Vec<_>>>()?;
        let sort_order = SortOrder::builder()
            .with_fields(fields)
            .build(&schema)
            .context(ErrorKind::InvalidParameter, "sorted_by")?;
        Ok(TableCreation {
            name: self.name.last().cloned().unwrap_or_default(),
            location: None,
            partition_spec: Some(spec.build().context(ErrorKind::InvalidParameter, "partitioning")?.into_unbound()),
            sort_order: Some(sort_order),
            schema,
            properties,
            format_version,
        })
    }
}

pub(crate) fn format_version(number: &str) -> Result<FormatVersion> {
    match number {
        "1" => Ok(FormatVersion::V1),
        "2" => Ok(FormatVersion::V2),
        "3" => Ok(FormatVersion::V3),
        other => Err(Error::unsupported(format_args!("Iceberg format version {other}"))),
    }
}

/// The Iceberg property that an option stands for.
pub(crate) fn property(key: &ast::Ident) -> Result<String> {
    match identifier(key).as_str() {
        "format_version" => Ok(FORMAT_VERSION.into()),
        property if tidegate_lake::write::is_location_property(property) => Err(ErrorKind::PermissionDenied
            .error(format!("SQL cannot choose where files are written, as {property} would"))),
        property if key.quote_style.is_some() => Ok(property.into()),
        other => Err(ErrorKind::InvalidParameter
            .error(format!("unrecognized table option \"{other}\""))
            .with_hint("Use partitioning, sorted_by, format_version, or an Iceberg property in double quotes.")),
    }
}

pub(crate) fn column(definition: &ast::ColumnDef) -> Result<Field> {
    let field = Field::new(identifier(&definition.name), data_type(&definition.data_type)?, true);
    let own = crate::ColumnType::of(field.data_type()).element.name;
    refuse([(&format!("a column of the type {own}"), own == "json" || own.starts_with("reg"))])?;
    definition.options.iter().try_fold(field, |field, option| match &option.option {
        ast::ColumnOption::Null => Ok(field),
        ast::ColumnOption::NotNull => Ok(field.with_nullable(false)),
        other => Err(Error::unsupported(format_args!("the column option {other}"))),
    })
}

/// Reads `ts`, `day(ts)` or `bucket(id, 16)`. Also returns the suffix that Iceberg gives such a partition field's name.
fn parse_term(term: &str) -> Result<(&str, Transform, &'static str)> {
    let Some((function, arguments)) = term.trim().strip_suffix(')').and_then(|call| call.split_once('(')) else {
        return Ok((unquoted(term), Transform::Identity, ""));
    };
    let (column, number) = arguments.split_once(',').unwrap_or((arguments, ""));
    let (transform, suffix) = match (function.trim().to_lowercase().as_str(), number.trim().parse::<i32>()) {
        ("bucket", Ok(count @ 1..)) => (Transform::Bucket(count as u32), "_bucket"),
        ("truncate", Ok(width @ 1..)) => (Transform::Truncate(width as u32), "_trunc"),
        ("year", _) if number.is_empty() => (Transform::Year, "_year"),
        ("month", _) if number.is_empty() => (Transform::Month, "_month"),
        ("day", _) if number.is_empty() => (Transform::Day, "_day"),
        ("hour", _) if number.is_empty() => (Transform::Hour, "_hour"),
        _ => {
            let error = ErrorKind::InvalidParameter.error(format!("\"{term}\" is not a column or a transform of one"));
            return Err(error
                .with_hint("The transforms are year(c), month(c), day(c), hour(c), bucket(c, N) and truncate(c, N)."));
        }
    };
    Ok((unquoted(column), transform, suffix))
}

fn unquoted(name: &str) -> &str {
    name.trim().strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name.trim())
}

fn sort_field(term: &str, schema: &iceberg::spec::Schema) -> Result<SortField> {
    let (term, direction, null_order) = match term.trim().rsplit_once(' ') {
        Some((term, word)) if word.eq_ignore_ascii_case("desc") => (term, SortDirection::Descending, NullOrder::Last),
        Some((term, word)) if word.eq_ignore_ascii_case("asc") => (term, SortDirection::Ascending, NullOrder::First),
        _ => (term, SortDirection::Ascending, NullOrder::First),
    };
    let (column, transform, _) = parse_term(term)?;
    let missing = || ErrorKind::UndefinedColumn.error(format!("column \"{column}\" in sorted_by does not exist"));
    Ok(SortField { source_id: schema.field_id_by_name(column).ok_or_else(missing)?, transform, direction, null_order })
}
