//! `ALTER TABLE` and `COMMENT ON`, as far as Iceberg can follow them without rewriting a file.

use datafusion::sql::sqlparser::ast::{self, AlterColumnOperation, AlterTableOperation};
use tidegate_lake::Alteration;
use tidegate_model::{Error, ErrorKind, Result};

use crate::bind::types::data_type;
use crate::create_table::{FORMAT_VERSION, column, format_version, property};
use crate::statement::{identifier, is_default, name_parts, refuse, setting_value};

#[derive(Debug)]
pub struct AlterTable {
    pub table: Vec<String>,
    pub if_exists: bool,
    pub action: AlterAction,
    pub tag: &'static str,
}

#[derive(Debug)]
pub enum AlterAction {
    /// Within its schema.
    Rename(String),
    Alter(Vec<Alteration>),
}

impl AlterTable {
    pub(crate) fn from_ast(alter: ast::AlterTable) -> Result<Self> {
        refuse([
            ("changing a table's LOCATION", alter.location.is_some()),
            ("this kind of ALTER TABLE", alter.on_cluster.is_some() || alter.table_type.is_some()),
        ])?;
        let action = match &alter.operations[..] {
            [AlterTableOperation::RenameTable { table_name: ast::RenameTableNameKind::To(name) }] => {
                let Ok([name]) = <[_; 1]>::try_from(name_parts(name)) else {
                    return Err(ErrorKind::Syntax.error("RENAME TO takes a name without a schema"));
                };
                AlterAction::Rename(name)
            }
            operations => {
                let all = operations.iter().map(alterations).collect::<Result<Vec<_>>>()?;
                AlterAction::Alter(all.into_iter().flatten().collect())
            }
        };
        Ok(Self { table: name_parts(&alter.name), if_exists: alter.if_exists, action, tag: "ALTER TABLE" })
    }

    pub(crate) fn comment(object: ast::CommentObject, mut table: Vec<String>, comment: Option<String>) -> Result<Self> {
        let alteration = match object {
            ast::CommentObject::Table => Alteration::SetProperty { key: "comment".into(), value: comment },
            ast::CommentObject::Column => match table.pop() {
                Some(name) if !table.is_empty() => Alteration::CommentOnColumn { name, comment },
                _ => return Err(ErrorKind::Syntax.error("column name must be qualified")),
            },
            other => return Err(Error::unsupported(format_args!("COMMENT ON {other}"))),
        };
        Ok(Self { table, if_exists: false, action: AlterAction::Alter(vec![alteration]), tag: "COMMENT" })
    }
}

fn alterations(operation: &AlterTableOperation) -> Result<Vec<Alteration>> {
    let refusal = || Error::unsupported(format_args!("ALTER TABLE … {operation}"));
    Ok(vec![match operation {
        AlterTableOperation::AddColumn { if_not_exists, column_def, column_position: None, .. } => {
            Alteration::AddColumn { column: column(column_def)?, if_not_exists: *if_not_exists }
        }
        AlterTableOperation::DropColumn { column_names, if_exists, .. } if let [name] = &column_names[..] => {
            Alteration::DropColumn { name: identifier(name), if_exists: *if_exists }
        }
        AlterTableOperation::RenameColumn { old_column_name, new_column_name } => {
            Alteration::RenameColumn { name: identifier(old_column_name), to: identifier(new_column_name) }
        }
        AlterTableOperation::AlterColumn { column_name, op } => match op {
            AlterColumnOperation::DropNotNull => Alteration::DropNotNull { name: identifier(column_name) },
            AlterColumnOperation::SetDataType { data_type: to, using: None, .. } => {
                Alteration::Widen { name: identifier(column_name), to: data_type(to)? }
            }
            _ => return Err(refusal()),
        },
        AlterTableOperation::SetOptionsParens { options } => return options.iter().map(option).collect(),
        _ => return Err(refusal()),
    }])
}

/// `RESET (key)` arrives as `SET (key = DEFAULT)`.
fn option(option: &ast::SqlOption) -> Result<Alteration> {
    let ast::SqlOption::KeyValue { key, value } = option else {
        return Err(Error::unsupported(format_args!("the table option {option}")));
    };
    if ["partitioning", "sorted_by"].contains(&identifier(key).as_str()) {
        return Err(Error::unsupported(format_args!("changing a table's {}", identifier(key))));
    }
    let value = (!is_default(value)).then(|| setting_value(value)).transpose()?;
    match (property(key)?, value) {
        (key, Some(number)) if key == FORMAT_VERSION => format_version(&number).map(Alteration::Upgrade),
        (key, None) if key == FORMAT_VERSION => {
            Err(ErrorKind::InvalidParameter.error("format_version cannot be reset"))
        }
        (key, value) => Ok(Alteration::SetProperty { key, value }),
    }
}
