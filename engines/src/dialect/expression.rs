//! Scalar expressions and subqueries.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchemaRef, DataFusionError, ExprSchema, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Like, Operator, Subquery};
use tidegate_lake::scan::FLOAT_KEY;

use super::relation::Relation;
use super::{CastRules, Generator, Operand, Sql, inexpressible, list};
use crate::Declined;

/// Some translations repeat an operand, which doubles the text at each level of nesting.
const MAX_EXPRESSION_BYTES: usize = 4 << 20;

/// The columns that an expression can see.
#[derive(Debug, Clone, Default)]
pub(super) struct Scope(Vec<(DFSchemaRef, Vec<Sql>)>);

impl Scope {
    pub fn new(schema: &DFSchemaRef, relation: &Relation) -> Self {
        Self(vec![(schema.clone(), relation.columns.clone())])
    }

    pub fn beside(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn type_of(&self, expression: &Expr) -> Result<DataType, Declined> {
        expression.get_type(self).or_else(|_| inexpressible(expression))
    }

    fn matches(&self, column: &Column) -> impl Iterator<Item = (&FieldRef, &Sql)> {
        self.0.iter().filter_map(|(schema, names)| {
            let index = schema.maybe_index_of_column(column)?;
            Some((schema.fields().get(index)?, names.get(index)?))
        })
    }

    fn name(&self, column: &Column) -> Sql {
        match self.matches(column).collect::<Vec<_>>()[..] {
            [(_, name)] => name.clone(),
            _ => inexpressible(format_args!("the reference to {column}")),
        }
    }
}

impl ExprSchema for Scope {
    fn field_from_column(&self, column: &Column) -> Result<&FieldRef, DataFusionError> {
        self.matches(column).next().map(|(field, _)| field).ok_or_else(|| plan_datafusion_err!("no column {column}"))
    }
}

pub(super) fn unaliased(mut expression: &Expr) -> &Expr {
    while let Expr::Alias(alias) = expression {
        expression = &alias.expr;
    }
    expression
}

pub(super) fn has_subquery(expression: &Expr) -> bool {
    let is_subquery = |part: &Expr| Ok(matches!(part, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_)));
    expression.exists(is_subquery).unwrap_or(true)
}

impl Generator<'_> {
    pub(super) fn value(&mut self, expression: &Expr, scope: &Scope) -> Sql {
        let operand = self.operand(expression, scope)?;
        self.dialect.type_name(&operand.data_type)?;
        Ok(operand.sql)
    }

    /// For a value that may reach the result, where the sign of a zero shows.
    pub(super) fn visible_value(&mut self, expression: &Expr, scope: &Scope) -> Sql {
        let value = self.value(expression, scope)?;
        match unaliased(expression) {
            Expr::ScalarFunction(call) if call.name() == FLOAT_KEY => {
                Ok(format!("({value} + {})", self.typed(0, &scope.type_of(expression)?)?))
            }
            _ => Ok(value),
        }
    }

    pub(super) fn operands(&mut self, expressions: &[Expr], scope: &Scope) -> Result<Vec<Operand>, Declined> {
        let operand = |expression| {
            let operand = self.operand(expression, scope)?;
            self.dialect.type_name(&operand.data_type).map(|_| operand)
        };
        expressions.iter().map(operand).collect()
    }

    /// Unlike a value, this may be a constant of a type that only some operators take, such as an interval.
    pub(super) fn operand(&mut self, expression: &Expr, scope: &Scope) -> Result<Operand, Declined> {
        let constant = match unaliased(expression) {
            Expr::Literal(value, _) => Some(value.clone()),
            other if other.any_column_refs() || other.contains_outer() => None,
            other => tidegate_sql::evaluate_constant(other),
        };
        if let Some(value) = constant {
            return Ok(Operand {
                sql: self.dialect.literal(&value)?,
                data_type: value.data_type(),
                constant: Some(value),
            });
        }
        let data_type = scope.type_of(expression)?;
        let sql = self.compute(unaliased(expression), &data_type, scope)?;
        if sql.len() > MAX_EXPRESSION_BYTES {
            return inexpressible("an expression of this size");
        }
        Ok(Operand { sql, data_type, constant: None })
    }

    fn compute(&mut self, expression: &Expr, result: &DataType, scope: &Scope) -> Sql {
        let not = |negated| if negated { "NOT " } else { "" };
        let mut test = |value: &Expr, test: &str| Ok(format!("({} IS {test})", self.value(value, scope)?));
        match expression {
            Expr::IsNull(value) | Expr::IsUnknown(value) => test(value, "NULL"),
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => test(value, "NOT NULL"),
            Expr::IsTrue(value) => test(value, "NOT DISTINCT FROM true"),
            Expr::IsNotTrue(value) => test(value, "DISTINCT FROM true"),
            Expr::IsFalse(value) => test(value, "NOT DISTINCT FROM false"),
            Expr::IsNotFalse(value) => test(value, "DISTINCT FROM false"),
            Expr::Column(column) => scope.name(column),
            Expr::OuterReferenceColumn(_, column) => {
                self.outer_references += 1;
                let owner = self.outer.iter().rfind(|scope| scope.matches(column).next().is_some());
                owner.unwrap_or(&Scope::default()).name(column)
            }
            Expr::Not(value) => Ok(format!("(NOT {})", self.value(value, scope)?)),
            Expr::Negative(value) if result.is_numeric() => Ok(format!("(- {})", self.value(value, scope)?)),
            Expr::BinaryExpr(binary) => self.binary(binary, result, scope),
            Expr::Between(between) => {
                let value = self.operand(&between.expr, scope)?;
                let (low, high) = (self.operand(&between.low, scope)?, self.operand(&between.high, scope)?);
                let (low, high) = (self.comparison(&value, ">=", &low)?, self.comparison(&value, "<=", &high)?);
                Ok(format!("({}({low} AND {high}))", not(between.negated)))
            }
            Expr::InList(test) if !test.list.is_empty() => {
                let (value, items) = (self.operand(&test.expr, scope)?, self.operands(&test.list, scope)?);
                items.iter().try_for_each(|item| self.check_comparable(&value.data_type, &item.data_type))?;
                Ok(format!("({value} {}IN ({}))", not(test.negated), list(items)))
            }
            Expr::Like(like) => Ok(format!("({}{})", not(like.negated), self.like(like, scope)?)),
            Expr::Case(case) => self.case(case, result, scope),
            Expr::Cast(cast) => self.cast(&cast.expr, result, CastRules::Arrow, scope),
            Expr::ScalarFunction(call) => self.call(call, result, scope),
            Expr::Exists(test) => {
                let rows = self.subquery(&test.subquery, scope)?;
                Ok(format!("({}EXISTS (SELECT 1 FROM {}))", not(test.negated), rows.from))
            }
            Expr::InSubquery(test) => {
                let value = self.operand(&test.expr, scope)?;
                for field in test.subquery.subquery.schema().fields() {
                    self.check_comparable(&value.data_type, field.data_type())?;
                }
                Ok(format!("({value} {}IN {})", not(test.negated), self.one_column(&test.subquery, scope)?))
            }
            Expr::ScalarSubquery(subquery) => self.one_column(subquery, scope),
            Expr::GroupingSet(_) => inexpressible("grouping sets"),
            other => inexpressible(other),
        }
    }

    pub(super) fn same_type(&self, left: &DataType, right: &DataType) -> bool {
        self.dialect.type_name(left).is_ok_and(|name| self.dialect.type_name(right) == Ok(name))
    }

    /// The engine's implicit casts are never relied on.
    fn check_comparable(&self, left: &DataType, right: &DataType) -> Result<(), Declined> {
        if self.same_type(left, right) || (left.is_signed_integer() && right.is_signed_integer()) {
            return Ok(());
        }
        inexpressible(format_args!("a comparison of {left} with {right}"))
    }

    pub(super) fn comparison(&self, left: &Operand, operator: &str, right: &Operand) -> Sql {
        self.check_comparable(&left.data_type, &right.data_type)?;
        Ok(format!("({left} {operator} {right})"))
    }

    fn binary(&mut self, binary: &BinaryExpr, result: &DataType, scope: &Scope) -> Sql {
        let (left, right) = (self.operand(&binary.left, scope)?, self.operand(&binary.right, scope)?);
        let standard = match binary.op {
            Operator::And => "AND",
            Operator::Or => "OR",
            Operator::Eq => "=",
            Operator::NotEq => "<>",
            Operator::Lt => "<",
            Operator::LtEq => "<=",
            Operator::Gt => ">",
            Operator::GtEq => ">=",
            Operator::IsDistinctFrom => "IS DISTINCT FROM",
            Operator::IsNotDistinctFrom => "IS NOT DISTINCT FROM",
            other => return self.dialect.operator(&left, other, &right, result),
        };
        self.comparison(&left, standard, &right)
    }

    fn cast(&mut self, value: &Expr, result: &DataType, rules: CastRules, scope: &Scope) -> Sql {
        let value = self.operand(value, scope)?;
        match &value.data_type {
            DataType::Null => self.typed("NULL", result),
            _ => self.dialect.cast(&value, result, rules),
        }
    }

    fn call(&mut self, call: &ScalarFunction, result: &DataType, scope: &Scope) -> Sql {
        let (left, operator, right) = match (call.name(), &call.args[..]) {
            // SQL engines count zeros of either sign, and all NaNs, as equal by themselves.
            (FLOAT_KEY, [value]) => return self.value(value, scope),
            ("pg_cast", [value, _]) => return self.cast(value, result, CastRules::Postgres, scope),
            ("pg_negate", [value]) => return Ok(format!("(- {})", self.value(value, scope)?)),
            ("pg_add", [left, right]) => (left, Operator::Plus, right),
            ("pg_subtract", [left, right]) => (left, Operator::Minus, right),
            ("pg_multiply", [left, right]) => (left, Operator::Multiply, right),
            (name, arguments) => {
                let arguments = self.operands(arguments, scope)?;
                return self.dialect.function(name, &arguments, result);
            }
        };
        let (left, right) = (self.operand(left, scope)?, self.operand(right, scope)?);
        self.dialect.operator(&left, operator, &right, result)
    }

    fn like(&mut self, like: &Like, scope: &Scope) -> Sql {
        let (value, pattern) = (self.operand(&like.expr, scope)?, self.operand(&like.pattern, scope)?);
        let Some(pattern) = pattern.text() else { return inexpressible("LIKE with a pattern that is not constant") };
        let ends_in_escape = pattern.chars().rev().take_while(|character| *character == '\\').count() % 2 == 1;
        if ends_in_escape || like.escape_char.is_some_and(|escape| escape != '\\') || !value.data_type.is_string() {
            return inexpressible("this use of LIKE");
        }
        self.dialect.like(&value, pattern, like.case_insensitive)
    }

    fn case(&mut self, case: &Case, result: &DataType, scope: &Scope) -> Sql {
        let subject = case.expr.as_ref().map(|subject| self.operand(subject, scope)).transpose()?;
        let mut sql = "(CASE".to_owned();
        for (when, then) in &case.when_then_expr {
            let when = self.operand(when, scope)?;
            let when = match &subject {
                Some(subject) => self.comparison(subject, "=", &when)?,
                None => when.sql,
            };
            sql += &format!(" WHEN {when} THEN {}", self.cast(then, result, CastRules::Arrow, scope)?);
        }
        let null = Expr::Literal(ScalarValue::Null, None);
        let otherwise = self.cast(case.else_expr.as_deref().unwrap_or(&null), result, CastRules::Arrow, scope)?;
        Ok(format!("{sql} ELSE {otherwise} END)"))
    }

    fn subquery(&mut self, subquery: &Subquery, scope: &Scope) -> Result<Relation, Declined> {
        self.outer.push(scope.clone());
        let relation = self.relation(&subquery.subquery);
        self.outer.pop();
        relation
    }

    fn one_column(&mut self, subquery: &Subquery, scope: &Scope) -> Sql {
        let rows = self.subquery(subquery, scope)?;
        match &rows.all_columns()?[..] {
            [column] => Ok(format!("(SELECT {column} FROM {})", rows.from)),
            _ => inexpressible("a subquery of several columns"),
        }
    }
}
