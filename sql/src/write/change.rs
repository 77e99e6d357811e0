//! UPDATE, DELETE, TRUNCATE and MERGE as they were written, in their common form.

use datafusion::sql::sqlparser::ast::{self, Expr, TableFactor};
use tidegate_model::{Error, ErrorKind, Result, StatementKind};

use super::fixed_tables::TARGET;
use super::queries::{joined, table};
use super::respell::NOTHING;
use crate::statement::{name_parts, refuse};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Update,
    Delete,
    Truncate,
    Merge,
}

impl Verb {
    pub fn kind(self) -> StatementKind {
        match self {
            Self::Update => StatementKind::Update,
            Self::Delete | Self::Truncate => StatementKind::Delete,
            Self::Merge => StatementKind::Merge,
        }
    }
}

#[derive(Debug)]
pub struct Clause<Condition, Values> {
    pub condition: Option<Condition>,
    pub effect: Effect<Values>,
}

#[derive(Debug)]
pub enum Effect<Values> {
    Update(Values),
    Insert(Values),
    Delete,
    Nothing,
}

impl<Condition, Values> Clause<Condition, Values> {
    pub fn acts(&self) -> bool {
        !matches!(self.effect, Effect::Nothing)
    }
}

/// No columns stand for the table's first ones.
#[derive(Debug, Default)]
pub(super) struct Assignments {
    pub columns: Vec<String>,
    pub values: Vec<Expr>,
}

pub(super) type WrittenClause = Clause<Expr, Assignments>;

#[derive(Debug)]
pub struct RowChange {
    pub verb: Verb,
    pub table: Vec<String>,
    pub(super) with: Option<ast::With>,
    /// The table under a name that no WITH query can shadow, with its alias.
    pub(super) target: TableFactor,
    pub(super) source: Option<TableFactor>,
    pub(super) condition: Option<Expr>,
    pub(super) matched: Vec<WrittenClause>,
    pub(super) unmatched: Vec<WrittenClause>,
}

impl RowChange {
    pub(crate) fn from_ast(statement: ast::Statement, with: Option<ast::With>) -> Result<Self> {
        let change = match statement {
            ast::Statement::Update(update) => Self::update(update),
            ast::Statement::Delete(delete) => Self::delete(delete),
            ast::Statement::Truncate(truncate) => Self::truncate(truncate),
            ast::Statement::Merge(merge) => Self::merge(merge),
            _ => Err(Error::unsupported("this write")),
        };
        Ok(Self { with, ..change? })
    }

    fn new(verb: Verb, target: TableFactor, effect: Option<Effect<Assignments>>) -> Result<Self> {
        let TableFactor::Table { name, alias, args: None, sample: None, with_ordinality: false, .. } = target else {
            return Err(ErrorKind::Syntax.error("the target of a write must be a table, in its current version"));
        };
        if alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()) {
            return Err(ErrorKind::Syntax.error("the alias of a write's target cannot rename its columns"));
        }
        let parts = name_parts(&name);
        let own_name = || ast::Ident::with_quote('"', parts.last().cloned().unwrap_or_default());
        let target = table(ast::Ident::with_quote('"', TARGET).into(), alias.map_or_else(own_name, |alias| alias.name));
        let matched = effect.into_iter().map(|effect| Clause { condition: None, effect }).collect();
        Ok(Self { verb, table: parts, with: None, target, source: None, condition: None, matched, unmatched: vec![] })
    }

    fn update(update: ast::Update) -> Result<Self> {
        refuse([
            ("RETURNING", update.returning.is_some() || update.output.is_some()),
            ("ORDER BY or LIMIT in a write", !update.order_by.is_empty() || update.limit.is_some()),
            ("UPDATE OR", update.or.is_some()),
        ])?;
        let from = match update.from {
            None => Vec::new(),
            Some(ast::UpdateTableFromKind::AfterSet(from)) => from,
            Some(_) => return Err(ErrorKind::Syntax.error("in UPDATE, FROM comes after SET")),
        };
        let effect = Effect::Update(assignments(update.assignments)?);
        let change = Self::new(Verb::Update, only_table(vec![update.table])?, Some(effect))?;
        Ok(Self { source: joined(from), condition: update.selection, ..change })
    }

    fn delete(delete: ast::Delete) -> Result<Self> {
        refuse([
            ("RETURNING", delete.returning.is_some() || delete.output.is_some()),
            ("ORDER BY or LIMIT in a write", !delete.order_by.is_empty() || delete.limit.is_some()),
            ("a list of tables between DELETE and FROM", !delete.tables.is_empty()),
        ])?;
        let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) = delete.from;
        let change = Self::new(Verb::Delete, only_table(from)?, Some(Effect::Delete))?;
        Ok(Self { source: delete.using.and_then(joined), condition: delete.selection, ..change })
    }

    fn truncate(truncate: ast::Truncate) -> Result<Self> {
        refuse([
            ("TRUNCATE of a partition", truncate.partitions.is_some() || truncate.on_cluster.is_some()),
            ("TRUNCATE IF EXISTS", truncate.if_exists),
        ])?;
        let Ok([target]) = <[_; 1]>::try_from(truncate.table_names) else {
            return Err(Error::unsupported("TRUNCATE of several tables, which no one commit could empty,"));
        };
        Self::new(Verb::Truncate, table(target.name, "truncated".into()), Some(Effect::Delete))
    }

    fn merge(merge: ast::Merge) -> Result<Self> {
        refuse([("RETURNING", merge.output.is_some())])?;
        if merge.clauses.is_empty() {
            return Err(ErrorKind::Syntax.error("MERGE needs a WHEN clause"));
        }
        let mut change = Self::new(Verb::Merge, merge.table, None)?;
        (change.source, change.condition) = (Some(merge.source), Some(*merge.on));
        for clause in merge.clauses {
            let clauses = match clause.clause_kind {
                ast::MergeClauseKind::Matched => &mut change.matched,
                ast::MergeClauseKind::NotMatched | ast::MergeClauseKind::NotMatchedByTarget => &mut change.unmatched,
                ast::MergeClauseKind::NotMatchedBySource => {
                    return Err(Error::unsupported("WHEN NOT MATCHED BY SOURCE"));
                }
            };
            if clauses.last().is_some_and(|earlier| earlier.condition.is_none()) {
                return Err(
                    ErrorKind::Syntax.error("unreachable WHEN clause specified after unconditional WHEN clause")
                );
            }
            clauses.push(Clause { condition: clause.predicate, effect: effect(clause.action)? });
        }
        Ok(change)
    }
}

fn only_table(mut from: Vec<ast::TableWithJoins>) -> Result<TableFactor> {
    match from.pop() {
        Some(only) if from.is_empty() && only.joins.is_empty() => Ok(only.relation),
        _ => Err(ErrorKind::Syntax.error("a write has one target; name other tables after FROM or USING")),
    }
}

fn effect(action: ast::MergeAction) -> Result<Effect<Assignments>> {
    let effect = match action {
        ast::MergeAction::Delete { .. } => Effect::Delete,
        ast::MergeAction::Update(ast::MergeUpdateExpr {
            assignments: list,
            update_predicate: None,
            delete_predicate: None,
            ..
        }) => Effect::Update(assignments(list)?),
        ast::MergeAction::Insert(ast::MergeInsertExpr {
            ref columns,
            kind: ast::MergeInsertKind::Values(ref values),
            insert_predicate: None,
            ..
        }) if let [row] = &values.rows[..] => {
            Effect::Insert(Assignments { columns: column_names(columns)?, values: row.to_vec() })
        }
        _ => return Err(ErrorKind::Syntax.error("an action of MERGE takes no WHERE, and inserts one row of VALUES")),
    };
    Ok(match &effect {
        Effect::Update(given) | Effect::Insert(given) if given.columns == [NOTHING] => Effect::Nothing,
        _ => effect,
    })
}

fn column_names(columns: &[ast::ObjectName]) -> Result<Vec<String>> {
    let name = |column: &ast::ObjectName| match <[_; 1]>::try_from(name_parts(column)) {
        Ok([name]) => Ok(name),
        Err(_) => Err(Error::unsupported(format_args!("assigning to a part of a column ({column})"))
            .with_hint("Name the target's columns without their table.")),
    };
    columns.iter().map(name).collect()
}

fn assignments(list: Vec<ast::Assignment>) -> Result<Assignments> {
    let mut all = Assignments::default();
    for assignment in list {
        let (columns, values) = match assignment.target {
            ast::AssignmentTarget::ColumnName(column) => (vec![column], vec![assignment.value]),
            ast::AssignmentTarget::Tuple(columns) => (columns, row(assignment.value)?),
        };
        if columns.len() != values.len() {
            return Err(ErrorKind::Syntax.error("number of columns does not match number of values"));
        }
        for column in column_names(&columns)? {
            if all.columns.contains(&column) {
                return Err(ErrorKind::Syntax.error(format!("multiple assignments to same column \"{column}\"")));
            }
            all.columns.push(column);
        }
        all.values.extend(values);
    }
    Ok(all)
}

/// The values on the right of `(a, b) =`.
fn row(value: Expr) -> Result<Vec<Expr>> {
    let refusal = || Error::unsupported("a source for several columns other than a list, ROW() or a plain sub-SELECT");
    match value {
        Expr::Tuple(values) => Ok(values),
        Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. })
            if name_parts(&name) == ["row"] =>
        {
            let value = |argument| match argument {
                ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) => Ok(value),
                _ => Err(refusal()),
            };
            list.args.into_iter().map(value).collect()
        }
        Expr::Subquery(query) => super::queries::each_column(&query).ok_or_else(refusal),
        _ => Err(refusal()),
    }
}
