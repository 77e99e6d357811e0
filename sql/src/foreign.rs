//! How a statement in another engine's dialect uses the lake's tables. It is for telemetry alone, and never run.
//!
//! The statement is planned as ours if it can be. Else each of its tables is planned alone, under those of its block's
//! conditions that we understand. A column that is compared with a constant that we cannot compute, as in
//! `day > date_add('day', -7, current_date)`, counts with its literal hidden.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, GroupByExpr, JoinConstraint, JoinOperator, Select, SelectItem, TableFactor, Visit,
    Visitor, visit_expressions,
};
use datafusion::sql::sqlparser::dialect::{DatabricksDialect, Dialect, GenericDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use tidegate_lake::TableVersion;
use tidegate_model::{Column, Condition, Context, ErrorKind, Filter, FilterOperator, Result, TableAccess};

use crate::parse::{MAX_NESTING, only};
use crate::{Command, Environment, Planner, Scan, Target};

/// Each costs a plan.
const MAX_TABLES: usize = 32;
const MAX_CONDITIONS: usize = 32;

/// One mention of a table, and the block around it.
struct Mention {
    from: String,
    visible_name: String,
    conditions: Vec<Expr>,
    grouping: Vec<Expr>,
    /// None if the block selects `*`.
    names: Option<Vec<Expr>>,
}

impl Planner {
    /// Empty for a statement that reads none of the lake's tables. Fails for text that is no SQL.
    pub async fn accesses(&self, sql: &str, environment: &Environment<'_>) -> Result<Vec<TableAccess>> {
        if let Some(scans) = self.scans(sql, environment).await {
            return Ok(scans.into_iter().map(|scan| scan.access).collect());
        }
        let mut accesses = Vec::new();
        for mention in mentions(sql)?.iter().take(MAX_TABLES) {
            accesses.extend(self.access_of(mention, environment).await);
        }
        Ok(accesses)
    }

    async fn scans(&self, sql: &str, environment: &Environment<'_>) -> Option<Vec<Scan>> {
        let statement = only(&sql.replace('`', "\"")).ok().filter(|statement| statement.parameter_count() == 0)?;
        let Command::Query(query) = statement.command() else { return None };
        Some(Box::pin(self.plan(query, Target::Client, &[], environment)).await.ok()?.scans)
    }

    async fn access_of(&self, mention: &Mention, environment: &Environment<'_>) -> Option<TableAccess> {
        let mut sql = format!("SELECT 1 FROM {} WHERE true", mention.from);
        let Scan { table, mut access, .. } = self.scans(&sql, environment).await?.pop()?;
        let (column, mut hidden, mut join_keys) = (|expr: &Expr| mention.column(expr, &table.version), vec![], vec![]);
        let mut others_are_filtered = false;
        for condition in mention.conditions.iter().take(MAX_CONDITIONS) {
            let narrower = format!("{sql} AND ({condition})");
            if let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = condition
                && is_name(left)
                && is_name(right)
            {
                join_keys.extend(column(left).or_else(|| column(right)));
            } else if let Some(Ok([scan])) = self.scans(&narrower, environment).await.map(<[Scan; 1]>::try_from) {
                (sql, access) = (narrower, scan.access);
            } else if let Some((name, tests)) = comparison(condition)
                && let Some(column) = column(name)
            {
                hidden
                    .extend(tests.into_iter().map(|(operator, count)| Filter::hiding(column.clone(), operator, count)));
            } else {
                others_are_filtered |= names_in(condition).iter().all(|name| column(name).is_none());
            }
        }
        let columns = |names: &[Expr]| {
            let mut columns: Vec<Column> = names.iter().filter_map(column).collect();
            columns.sort();
            columns.dedup();
            columns
        };
        let condition = hidden.into_iter().map(Condition::Filter).chain([access.condition()]).collect();
        Some(TableAccess {
            reached_keys: if others_are_filtered { join_keys.clone() } else { Vec::new() },
            join_keys,
            grouping_keys: columns(&mention.grouping),
            projected: mention.names.as_deref().map_or_else(|| all_columns(&table.version), columns),
            ..access.filtered_by(Condition::All(condition))
        })
    }
}

fn all_columns(version: &TableVersion) -> Vec<Column> {
    version.schema.as_struct().fields().iter().filter_map(|field| version.column(field.id)).collect()
}

impl Mention {
    fn column(&self, expr: &Expr, version: &TableVersion) -> Option<Column> {
        let name = match expr {
            Expr::Identifier(name) => name,
            Expr::CompoundIdentifier(parts) => match &parts[..] {
                [.., table, name] if table.value.eq_ignore_ascii_case(&self.visible_name) => name,
                _ => return None,
            },
            _ => return None,
        };
        version.column(version.schema.field_by_name_case_insensitive(&name.value)?.id)
    }
}

fn is_name(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

fn names_in(node: &impl Visit) -> Vec<Expr> {
    let mut names = Vec::new();
    let _ = visit_expressions(node, |expr| {
        names.extend(is_name(expr).then(|| expr.clone()));
        ControlFlow::<()>::Continue(())
    });
    names
}

/// What is compared with constants, and each operator with the number of its literals.
fn comparison(condition: &Expr) -> Option<(&Expr, Vec<(FilterOperator, usize)>)> {
    use FilterOperator::*;
    if names_in(condition).len() != 1 {
        return None;
    }
    match condition {
        Expr::Between { expr, negated: false, .. } => Some((expr, vec![(GtEq, 1), (LtEq, 1)])),
        Expr::InList { expr, list, negated: false } => Some((expr, vec![(In, list.len())])),
        Expr::BinaryOp { left, op, right } => {
            let [as_written, mirrored] = match op {
                BinaryOperator::Eq => [Eq, Eq],
                BinaryOperator::Lt => [Lt, Gt],
                BinaryOperator::LtEq => [LtEq, GtEq],
                BinaryOperator::Gt => [Gt, Lt],
                BinaryOperator::GtEq => [GtEq, LtEq],
                _ => return None,
            };
            Some(if is_name(left) { (left, vec![(as_written, 1)]) } else { (right, vec![(mirrored, 1)]) })
        }
        _ => None,
    }
}

fn mentions(sql: &str) -> Result<Vec<Mention>> {
    let parse = |dialect: &dyn Dialect| {
        let mut tokens =
            Tokenizer::new(dialect, sql).tokenize_with_location().context(ErrorKind::Syntax, "it is no SQL")?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        crate::depth::check(&tokens, &tidegate_config::Limits::default())?;
        let first = tokens
            .iter()
            .find_map(|token| if let Token::Word(word) = &token.token { Some(word.keyword) } else { None });
        let mut parser = Parser::new(dialect).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
        use Keyword::*;
        match (parser.parse_statements(), first) {
            // The engines have many statements of their own, which scan nothing.
            (_, Some(EXPLAIN | PREPARE))
            | (
                Err(_),
                Some(ALTER | ANALYZE | CALL | CREATE | DESCRIBE | DROP | EXECUTE | REFRESH | RESET | SET | SHOW | USE),
            ) => Ok(Vec::new()),
            (parsed, _) => parsed.map_err(unreadable),
        }
    };
    let mut statements = parse(&GenericDialect {}).or_else(|error| parse(&DatabricksDialect {}).map_err(|_| error))?;
    statements.retain(|statement| !matches!(statement, ast::Statement::CreateView(_)));
    let mut blocks = Blocks::default();
    let _ = statements.visit(&mut blocks);
    Ok(blocks.mentions)
}

/// The parser's message quotes what it found, which may be a literal that is not to be kept.
fn unreadable(error: impl ToString) -> tidegate_model::Error {
    let message = error.to_string();
    let place = message.rsplit_once(" at Line: ").map(|(_, place)| place);
    let place = place.filter(|place| place.replace(", Column: ", "").bytes().all(|byte| byte.is_ascii_digit()));
    let place = place.map(|place| format!(" at its line {}", place.replace("Column:", "column"))).unwrap_or_default();
    ErrorKind::Syntax.error(format!("cannot read the SQL{place}"))
}

#[derive(Default)]
struct Blocks {
    with_names: Vec<String>,
    mentions: Vec<Mention>,
}

impl Visitor for Blocks {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let defined = query.with.iter().flat_map(|with| &with.cte_tables);
        self.with_names.extend(defined.map(|table| table.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        use JoinOperator::*;
        let (mut conditions, joins) = (Vec::new(), || select.from.iter().flat_map(|from| &from.joins));
        let of_joins = joins().filter_map(|join| match &join.join_operator {
            Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | LeftSemi(on) => {
                if let JoinConstraint::On(condition) = on {
                    Some(condition)
                } else {
                    None
                }
            }
            _ => None,
        });
        select.selection.iter().chain(of_joins).for_each(|condition| split_conjunction(condition, &mut conditions));
        let grouping =
            if let GroupByExpr::Expressions(keys, _) = &select.group_by { names_in(keys) } else { Vec::new() };
        let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        for relation in select.from.iter().map(|from| &from.relation).chain(joins().map(|join| &join.relation)) {
            let TableFactor::Table { name, alias, args: None, .. } = relation else { continue };
            let parts = crate::statement::name_parts(name);
            if self.mentions.len() >= MAX_TABLES || matches!(&parts[..], [only] if self.with_names.contains(only)) {
                continue;
            }
            self.mentions.push(Mention {
                from: alias.as_ref().map_or(name.to_string(), |alias| format!("{name} AS {}", alias.name)),
                visible_name: alias
                    .as_ref()
                    .map(|alias| alias.name.value.clone())
                    .or(parts.last().cloned())
                    .unwrap_or_default(),
                conditions: conditions.clone(),
                grouping: grouping.clone(),
                names: (!select.projection.iter().any(is_star)).then(|| names_in(select)),
            });
        }
        ControlFlow::Continue(())
    }
}

fn split_conjunction(condition: &Expr, parts: &mut Vec<Expr>) {
    match condition {
        Expr::Nested(inner) => split_conjunction(inner, parts),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            split_conjunction(left, parts);
            split_conjunction(right, parts);
        }
        other => parts.push(other.clone()),
    }
}
