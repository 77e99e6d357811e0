//! The statements that tidegate runs. Any other, and any clause that would be ignored, is refused by name.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use tidegate_model::{Error, ErrorKind, Result, StatementKind};

use crate::{AlterTable, Control, NewTable, Pattern, RowChange};

#[derive(Debug)]
pub struct Statement {
    pub(crate) text: String,
    /// The characters before it in what the client sent.
    pub(crate) offset: Option<usize>,
    pub(crate) fingerprint: u64,
    pub(crate) parameter_count: usize,
    pub(crate) command: Command,
}

impl Statement {
    /// Text in an engine's own dialect, which is not parsed.
    pub fn native(text: &str) -> Self {
        let fingerprint = match Tokenizer::new(&GenericDialect {}, text).tokenize_with_location() {
            Ok(mut tokens) => {
                tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
                crate::parse::fingerprint(&tokens)
            }
            Err(_) => twox_hash::XxHash3_64::oneshot(text.as_bytes()),
        };
        Self { text: text.to_owned(), offset: None, fingerprint, parameter_count: 0, command: Command::Native }
    }

    /// One that tidegate has written itself, in PostgreSQL's dialect.
    pub fn written(sql: &str) -> Result<Arc<Self>> {
        crate::parse::only(sql).map(Arc::new)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The same for statements that differ only in their literals.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    pub fn parameter_count(&self) -> usize {
        self.parameter_count
    }

    pub fn command(&self) -> &Command {
        &self.command
    }
}

#[derive(Debug)]
pub struct Query(pub(crate) Box<ast::Query>, pub(crate) Option<Pattern>);

impl Query {
    /// Only a short query that is a statement by itself has one.
    pub fn pattern(&self) -> Option<&Pattern> {
        self.1.as_ref()
    }
}

#[derive(Debug)]
pub struct Insert {
    pub table: Vec<String>,
    /// Empty stands for all, in the table's order.
    pub columns: Vec<String>,
    pub source: Query,
}

/// Names of tables and schemas come as their dot-separated parts, with unquoted ones in lower case.
#[derive(Debug)]
pub enum Command {
    Query(Query),
    Explain {
        query: Query,
        analyze: bool,
    },
    ExplainRoute(Box<Command>),
    Insert(Insert),
    Change(Box<RowChange>),
    AlterTable(AlterTable),
    CommentOnSchema {
        name: Vec<String>,
        comment: Option<String>,
    },
    CreateSchema {
        name: Vec<String>,
        if_not_exists: bool,
    },
    CreateTable(Box<NewTable>),
    DropSchemas {
        names: Vec<Vec<String>>,
        if_exists: bool,
        cascade: bool,
    },
    DropTables {
        names: Vec<Vec<String>>,
        if_exists: bool,
        purge: bool,
    },
    Control(Control),
    /// The statement's text is all there is.
    Native,
}

pub(crate) fn identifier(ident: &ast::Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

pub(crate) fn name_parts(name: &ast::ObjectName) -> Vec<String> {
    name.0.iter().map(|part| part.as_ident().map_or_else(|| part.to_string(), identifier)).collect()
}

/// Fails on the first clause that is present.
pub(crate) fn refuse<const N: usize>(clauses: [(&str, bool); N]) -> Result<()> {
    clauses.iter().find(|(_, present)| *present).map_or(Ok(()), |(clause, _)| Err(Error::unsupported(clause)))
}

impl Command {
    pub fn kind(&self) -> StatementKind {
        match self {
            Self::Query(_) | Self::Explain { .. } | Self::ExplainRoute(_) => StatementKind::Select,
            Self::Insert(_) => StatementKind::Insert,
            Self::Change(change) => change.verb.kind(),
            Self::CreateSchema { .. }
            | Self::CreateTable(_)
            | Self::AlterTable(_)
            | Self::CommentOnSchema { .. }
            | Self::DropSchemas { .. }
            | Self::DropTables { .. } => StatementKind::Ddl,
            _ => StatementKind::Other,
        }
    }

    /// `keywords` are the statement's first, to name it by.
    pub(crate) fn from_ast(statement: ast::Statement, keywords: &str) -> Result<Self> {
        use ast::{SetExpr as Body, Statement as Ast};
        Ok(match statement {
            Ast::Query(mut query) => match *query.body {
                Body::Insert(Ast::Insert(insert)) => Self::Insert(Insert::from_ast(insert, query.with.take())?),
                Body::Update(change) | Body::Delete(change) | Body::Merge(change) => {
                    let is_ordered = query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some();
                    refuse([("ORDER BY or LIMIT in a write", is_ordered)])?;
                    Self::Change(Box::new(RowChange::from_ast(change, query.with.take())?))
                }
                _ => Self::Query(Query(query, None)),
            },
            Ast::Update(_) | Ast::Delete(_) | Ast::Merge(_) | Ast::Truncate(_) => {
                Self::Change(Box::new(RowChange::from_ast(statement, None)?))
            }
            Ast::AlterTable(alter) => Self::AlterTable(AlterTable::from_ast(alter)?),
            Ast::Comment { object_type, object_name, comment, if_exists: false } => {
                // PostgreSQL takes an empty comment for none.
                let (name, comment) = (name_parts(&object_name), comment.filter(|text| !text.is_empty()));
                match object_type {
                    ast::CommentObject::Schema => Self::CommentOnSchema { name, comment },
                    other => Self::AlterTable(AlterTable::comment(other, name, comment)?),
                }
            }
            Ast::Explain { statement, analyze, format: None, options: None, .. } => match *statement {
                Ast::Query(query) => Self::Explain { query: Query(query, None), analyze },
                _ => return Err(Error::unsupported("EXPLAIN of anything but a query")),
            },
            Ast::Explain { .. } => return Err(Error::unsupported("EXPLAIN with options")),
            Ast::Insert(insert) => Self::Insert(Insert::from_ast(insert, None)?),
            Ast::CreateTable(create) => Self::CreateTable(Box::new(NewTable::from_ast(create)?)),
            Ast::CreateSchema {
                schema_name: ast::SchemaName::Simple(name),
                if_not_exists,
                with: None,
                options: None,
                clone: None,
                ..
            } => Self::CreateSchema { name: name_parts(&name), if_not_exists },
            Ast::CreateSchema { .. } => return Err(Error::unsupported("CREATE SCHEMA with options")),
            Ast::Drop { object_type: ast::ObjectType::Table, names, if_exists, purge, .. } => {
                Self::DropTables { names: names.iter().map(name_parts).collect(), if_exists, purge }
            }
            Ast::Drop { object_type: ast::ObjectType::Schema, names, if_exists, cascade, purge: false, .. } => {
                Self::DropSchemas { names: names.iter().map(name_parts).collect(), if_exists, cascade }
            }
            _ => return Err(Error::unsupported(keywords)),
        })
    }
}

pub(crate) fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

pub(crate) fn setting_value(value: &ast::Expr) -> Result<String> {
    match value {
        ast::Expr::Identifier(word) => Ok(identifier(word)),
        ast::Expr::Value(value) => Ok(value.value.clone().into_string().unwrap_or_else(|| value.to_string())),
        ast::Expr::UnaryOp { expr, .. } if matches!(**expr, ast::Expr::Value(_)) => Ok(value.to_string()),
        _ => Err(ErrorKind::Syntax.error(format!("a setting takes a word, a number or a string, not {value}"))),
    }
}

impl Insert {
    fn from_ast(insert: ast::Insert, with: Option<ast::With>) -> Result<Self> {
        refuse([
            ("ON CONFLICT", insert.on.is_some() || insert.or.is_some() || insert.replace_into),
            ("RETURNING", insert.returning.is_some() || insert.output.is_some()),
            ("INSERT OVERWRITE", insert.overwrite),
            ("INSERT with PARTITION", insert.partitioned.is_some()),
        ])?;
        let (ast::TableObject::TableName(table), true) = (insert.table, insert.assignments.is_empty()) else {
            return Err(Error::unsupported("this form of INSERT"));
        };
        let mut source = insert.source.unwrap_or_else(default_values);
        match (with, &source.with) {
            (None, _) => {}
            (with, None) => source.with = with,
            (with, Some(_)) => source = crate::write::query(with, ast::SetExpr::Query(source)),
        }
        let columns = insert.columns.iter().map(|column| name_parts(column).join(".")).collect();
        Ok(Self { table: name_parts(&table), columns, source: Query(source, None) })
    }
}

/// `DEFAULT VALUES`: one row, whose first column is `DEFAULT` and whose others are left out.
fn default_values() -> Box<ast::Query> {
    let rows = vec![ast::Parens::with_empty_span(vec![ast::Expr::Identifier("default".into())])];
    crate::write::query(None, ast::SetExpr::Values(ast::Values { explicit_row: false, value_keyword: false, rows }))
}
