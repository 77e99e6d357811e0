//! The pass over the syntax tree before planning: it marks expressions for the hooks, collects the tables, and refuses
//! what DataFusion would ignore or answer wrongly.

use std::collections::HashMap;
use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{self as logical, lit};
use datafusion::sql::sqlparser::ast::{self, Expr, SetExpr, TableFactor, Value, VisitMut, VisitorMut};
use tidegate_lake::types::UTC;
use tidegate_model::{Error, ErrorKind, Result};

use super::hooks::{Mark, unmark_number};
use super::sources::Key;
use super::{Parameter, names, output, types};
use crate::statement::{identifier, is_default, name_parts, refuse};
use crate::text::input::parse_number;
use crate::time_travel::{self, Clause};
use crate::{Environment, Target};
use tidegate_lake::scan::LINEAGE_COLUMNS;

#[derive(Default)]
pub(super) struct Rewritten {
    /// Each with the name and the AS OF clause that the query gives it.
    pub tables: HashMap<Key, (Vec<String>, Option<Clause>)>,
    pub mentions_lineage: bool,
    /// What [`Mark::Constant`] refers to.
    pub constants: Vec<logical::Expr>,
}

pub(super) fn rewrite(
    query: &mut ast::Query,
    target: Target<'_>,
    parameters: &[Parameter],
    environment: &Environment<'_>,
) -> Result<Rewritten> {
    let mut rewriter = Rewriter { parameters, environment, found: Rewritten::default(), queries_seen: 0 };
    if let ControlFlow::Break(error) = query.visit(&mut rewriter) {
        return Err(error);
    }
    if let (Target::Table(table, columns), SetExpr::Values(values)) = (target, &mut *query.body) {
        // Each value takes its column's type by itself, so that `(1), ('NaN')` needs no common one.
        let positions = output::target_positions(table, columns)?;
        for (value, position) in values.rows.iter_mut().flat_map(|row| row.iter_mut().zip(&positions)) {
            let default = table.write_default(*position)?;
            let constant = rewriter.constant(lit(default), None);
            *value = if is_default(value) { constant } else { Mark::CastLike.around(take(value), Some(constant)) };
        }
    }
    Ok(rewriter.found)
}

struct Rewriter<'a> {
    parameters: &'a [Parameter],
    environment: &'a Environment<'a>,
    found: Rewritten,
    queries_seen: usize,
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

/// Functions that are written without brackets, and that the parser takes for columns.
pub(super) fn is_session_value(name: &ast::Ident) -> bool {
    name.quote_style.is_none() && ["current_schema", "current_role"].contains(&identifier(name).as_str())
}

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        names::name_outputs(query, self.queries_seen == 0);
        self.queries_seen += 1;
        flow(check_body(&query.body).and_then(|()| fetch_as_limit(query)))
    }

    /// A bare number there is a position, not a value.
    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        if let Some(ast::OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|order_by| &mut order_by.kind) {
            keys.iter_mut().for_each(|key| unmark_number(&mut key.expr));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        if let ast::GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            keys.iter_mut().for_each(unmark_number);
        }
        for window in &mut select.named_window {
            if let ast::NamedWindowExpr::WindowSpec(window) = &mut window.1 {
                unmark_frame(window);
            }
        }
        let is_number = |key: &Expr| {
            let mut key = key.clone();
            unmark_number(&mut key);
            matches!(key, Expr::Value(_))
        };
        let by_position = matches!(&select.distinct, Some(ast::Distinct::On(keys)) if keys.iter().any(is_number));
        flow(
            refuse([("DISTINCT ON a position", by_position), ("SELECT INTO", select.into.is_some())])
                .and_then(|()| select.from.iter().try_for_each(check_joins)),
        )
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(self.note_table(factor))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.found.mentions_lineage |=
            names::column_name(expr).is_some_and(|name| LINEAGE_COLUMNS.contains(&name.as_str()));
        if let Expr::CompoundFieldAccess { root, access_chain } = expr {
            quote_fields(root, access_chain);
        }
        // The sign belongs to the number: -2147483648 is an integer.
        if let Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr: operand } = expr
            && let Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) = &**operand
            && !digits.starts_with('-')
        {
            *expr = Expr::value(Value::Number(format!("-{digits}"), false));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(self.mark(take(expr)).map(|marked| *expr = marked))
    }
}

impl Rewriter<'_> {
    fn constant(&mut self, value: logical::Expr, number: Option<Expr>) -> Expr {
        self.found.constants.push(value);
        Mark::Constant.around(Expr::value(Value::Number((self.found.constants.len() - 1).to_string(), false)), number)
    }

    fn mark(&mut self, mut expr: Expr) -> Result<Expr> {
        let mark = match &mut expr {
            Expr::Value(value) => {
                return Ok(match &mut value.value {
                    Value::Number(digits, _) => self.constant(
                        lit(parse_number(digits)?),
                        Some(Expr::value(Value::SingleQuotedString(digits.clone()))),
                    ),
                    Value::Placeholder(name) => self.constant(Parameter::find(self.parameters, name)?, None),
                    Value::UnicodeStringLiteral(text) => Expr::value(Value::SingleQuotedString(std::mem::take(text))),
                    _ => expr,
                });
            }
            Expr::Identifier(name) if is_session_value(name) => {
                return Ok(self.session_value(&identifier(name)).unwrap_or(expr));
            }
            Expr::Function(function) => {
                let mut name = name_parts(&function.name);
                if name.len() == 2 && name[0] == "pg_catalog" {
                    function.name.0.remove(0);
                    name.remove(0);
                }
                let has_arguments =
                    matches!(&function.args, ast::FunctionArguments::List(list) if !list.args.is_empty());
                if !has_arguments && let Some(value) = self.session_value(&name.join(".")) {
                    return Ok(value);
                }
                // DataFusion's takes strftime patterns, and would print PostgreSQL's as they are.
                let formats_time = name == ["to_char"]
                    || ((name == ["to_date"] || name == ["to_timestamp"]) && argument_count(function) > 1);
                refuse([("formatting or parsing by a pattern (to_char, to_date, to_timestamp)", formats_time)])?;
                if let Some(ast::WindowType::WindowSpec(window)) = &mut function.over {
                    unmark_frame(window);
                }
                Mark::Resolve
            }
            Expr::Interval(interval) => {
                unmark_number(&mut interval.value);
                return Ok(expr);
            }
            Expr::Cast { kind: ast::CastKind::TryCast | ast::CastKind::SafeCast, .. } => {
                return Err(Error::unsupported("TRY_CAST"));
            }
            Expr::Cast { expr: operand, data_type, .. } => return self.cast(take(operand), data_type),
            Expr::TypedString(typed) => return self.cast(Expr::Value(typed.value.clone()), &typed.data_type),
            Expr::Extract { .. } => Mark::Extract,
            Expr::AnyOp { left, right, .. } | Expr::AllOp { left, right, .. }
                if matches!(**left, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                    && !matches!(**right, Expr::Subquery(_)) =>
            {
                **right = Mark::ArrayLike.around(take(right), Some(Expr::clone(left)));
                return Ok(expr);
            }
            Expr::AtTimeZone { .. } => return Err(Error::unsupported("AT TIME ZONE")),
            Expr::SimilarTo { .. } => return Err(Error::unsupported("SIMILAR TO")),
            Expr::Between { .. }
            | Expr::InList { .. }
            | Expr::InSubquery { .. }
            | Expr::Case { .. }
            | Expr::Ceil { .. }
            | Expr::Floor { .. }
            | Expr::IsDistinctFrom(..)
            | Expr::IsNotDistinctFrom(..)
            | Expr::UnaryOp { op: ast::UnaryOperator::Minus, .. } => Mark::Resolve,
            _ => return Ok(expr),
        };
        Ok(mark.around(expr, None))
    }

    fn cast(&mut self, operand: Expr, sql_type: &ast::DataType) -> Result<Expr> {
        use ast::DataType::*;
        let target = types::data_type(sql_type)?;
        let null = ScalarValue::try_new_null(&target).map_err(crate::to_error)?;
        let cast =
            |rewriter: &mut Self, operand| Mark::CastLike.around(operand, Some(rewriter.constant(lit(null), None)));
        Ok(match sql_type {
            Numeric(ast::ExactNumberInfo::None) | Decimal(ast::ExactNumberInfo::None) => {
                Mark::Numeric.around(operand, None)
            }
            Varchar(Some(ast::CharacterLength::IntegerLength { length, .. }))
            | CharacterVarying(Some(ast::CharacterLength::IntegerLength { length, .. })) => {
                let text = cast(self, operand);
                Mark::Truncate.around(text, Some(self.constant(lit(*length as i64), None)))
            }
            Char(_) | Character(_) | Timestamp(Some(..6), _) | Time(Some(..6), _) => {
                return Err(Error::unsupported(format_args!("a cast to {}", sql_type.to_string().to_lowercase())));
            }
            _ => cast(self, operand),
        })
    }

    /// Fixed for the statement, and so the same on every engine.
    fn session_value(&mut self, name: &str) -> Option<Expr> {
        let Environment { user, catalog, schema, now, .. } = self.environment;
        let value = match name {
            "now" | "current_timestamp" | "transaction_timestamp" | "statement_timestamp" => {
                ScalarValue::TimestampMicrosecond(Some(now.timestamp_micros()), Some(UTC.into()))
            }
            "localtimestamp" => ScalarValue::TimestampMicrosecond(Some(now.timestamp_micros()), None),
            "current_date" => ScalarValue::Date32(Some(now.date_naive().to_epoch_days())),
            "localtime" => ScalarValue::Time64Microsecond(Some(now.timestamp_micros().rem_euclid(86_400_000_000))),
            "current_user" | "session_user" | "current_role" | "user" => ScalarValue::from(*user),
            "current_database" | "current_catalog" => ScalarValue::from(*catalog),
            "current_schema" => schema.map_or(ScalarValue::try_new_null(&DataType::Utf8).ok()?, ScalarValue::from),
            "version" => {
                format!("PostgreSQL {} (tidegate {})", crate::POSTGRES_VERSION, env!("CARGO_PKG_VERSION")).into()
            }
            _ => return None,
        };
        Some(self.constant(lit(value), None))
    }

    fn note_table(&mut self, factor: &mut TableFactor) -> Result<()> {
        match factor {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                Err(Error::unsupported("TABLESAMPLE"))
            }
            TableFactor::Table { with_ordinality: true, .. } => Err(Error::unsupported("WITH ORDINALITY")),
            TableFactor::NestedJoin { table_with_joins, .. } => check_joins(table_with_joins),
            TableFactor::Table { name, args, alias, .. }
                if let Some(clause) = args.as_ref().and_then(time_travel::decode) =>
            {
                // Two versions of one table need two names. The alias keeps the one that the query knows.
                let (parts, key) = (name_parts(name), format!("{name}{}{}", names::SEPARATOR, self.found.tables.len()));
                let visible = ast::Ident::with_quote('"', parts.last().cloned().unwrap_or_default());
                alias.get_or_insert(ast::TableAlias { explicit: true, name: visible, columns: Vec::new(), at: None });
                (*name, *args) = (ast::Ident::with_quote('"', &key).into(), None);
                self.found.tables.insert(Key::bare(key), (parts, Some(clause)));
                Ok(())
            }
            TableFactor::Table { name, args: Some(_), alias, .. } => {
                // A function in FROM gives its one column the alias, or its own name.
                let function =
                    name.0.last().and_then(|part| part.as_ident()).cloned().unwrap_or_else(|| "function".into());
                let alias = alias.get_or_insert(ast::TableAlias {
                    explicit: true,
                    name: function,
                    columns: Vec::new(),
                    at: None,
                });
                if alias.columns.is_empty() {
                    alias.columns.push(ast::TableAliasColumnDef { name: alias.name.clone(), data_type: None });
                }
                Ok(())
            }
            TableFactor::Table { name, .. } => {
                let parts = name_parts(name);
                let key = match &parts[..] {
                    [table] => Key::bare(table.as_str()),
                    [schema, table] => Key::partial(schema.as_str(), table.as_str()),
                    [catalog, levels @ .., table] => Key::full(catalog.as_str(), levels.join("."), table.as_str()),
                    [] => return Err(ErrorKind::Syntax.error("a table has no name")),
                };
                *name =
                    key.to_vec().into_iter().map(|part| ast::Ident::with_quote('"', part)).collect::<Vec<_>>().into();
                self.found.tables.insert(key, (parts, None));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// DataFusion reads the field of `(s).x` or `list[1].x` only as a string. Names that follow a bare one are left to it,
/// since they may be a table's and a column's.
fn quote_fields(root: &Expr, accesses: &mut [ast::AccessExpr]) {
    let mut in_leading_name = matches!(root, Expr::Identifier(_));
    for access in accesses {
        match access {
            ast::AccessExpr::Dot(Expr::Identifier(_)) if in_leading_name => {}
            ast::AccessExpr::Dot(Expr::Identifier(field)) => {
                *access = ast::AccessExpr::Dot(Expr::value(Value::SingleQuotedString(identifier(field))));
            }
            _ => in_leading_name = false,
        }
    }
}

fn argument_count(function: &ast::Function) -> usize {
    if let ast::FunctionArguments::List(list) = &function.args { list.args.len() } else { 0 }
}

fn unmark_frame(window: &mut ast::WindowSpec) {
    let bounds =
        window.window_frame.iter_mut().flat_map(|frame| [Some(&mut frame.start_bound), frame.end_bound.as_mut()]);
    for bound in bounds.flatten() {
        if let ast::WindowFrameBound::Preceding(Some(offset)) | ast::WindowFrameBound::Following(Some(offset)) = bound {
            unmark_number(offset);
        }
    }
}

fn fetch_as_limit(query: &mut ast::Query) -> Result<()> {
    let Some(fetch) = query.fetch.take() else { return Ok(()) };
    let offset = match query.limit_clause.take() {
        None => None,
        Some(ast::LimitClause::LimitOffset { limit: None, offset, .. }) => offset,
        Some(_) => return Err(ErrorKind::Syntax.error("a query cannot have both LIMIT and FETCH")),
    };
    let limit = fetch.quantity.or(Some(Expr::value(Value::Number("1".into(), false))));
    query.limit_clause = Some(ast::LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    refuse([("FETCH … WITH TIES", fetch.with_ties), ("FETCH … PERCENT", fetch.percent)])
}

fn check_body(body: &SetExpr) -> Result<()> {
    match body {
        SetExpr::SetOperation { op, set_quantifier, left, right } => {
            // DataFusion runs these as semi and anti joins, which miscount duplicates.
            if *op != ast::SetOperator::Union && *set_quantifier == ast::SetQuantifier::All {
                return Err(Error::unsupported(format_args!("{op} ALL")));
            }
            check_body(left).and_then(|()| check_body(right))
        }
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) | SetExpr::Table(_) => Ok(()),
        _ => Err(Error::unsupported("a write inside a query")),
    }
}

/// DataFusion takes the merged column from one side, where it may be NULL.
fn check_joins(from: &ast::TableWithJoins) -> Result<()> {
    use ast::JoinConstraint::{Natural, Using};
    use ast::JoinOperator::{FullOuter, Right, RightOuter};
    let merges_columns = |join: &ast::Join| {
        matches!(
            join.join_operator,
            FullOuter(Using(_) | Natural) | Right(Using(_) | Natural) | RightOuter(Using(_) | Natural)
        )
    };
    refuse([("USING or NATURAL in a FULL or RIGHT JOIN", from.joins.iter().any(merges_columns))])
        .map_err(|error| error.with_hint("Join with ON instead."))
}
