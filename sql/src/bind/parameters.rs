//! A statement's `$n` parameters.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Expr, LogicalPlan};
use tidegate_model::{ErrorKind, Result};

use super::types::client_type;

#[derive(Debug, Clone)]
pub(crate) enum Parameter {
    Value(ScalarValue),
    /// While the statement is only described, and in a template.
    Unbound(Option<DataType>),
}

pub(crate) fn parameter_index(name: &str) -> Option<usize> {
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

impl Parameter {
    pub(super) fn find(parameters: &[Self], name: &str) -> Result<Expr> {
        match parameter_index(name).and_then(|index| parameters.get(index)) {
            Some(Self::Value(value)) => Ok(Expr::Literal(value.clone(), None)),
            Some(Self::Unbound(data_type)) => {
                let field = data_type.clone().map(|data_type| Arc::new(Field::new("", data_type, true)));
                Ok(Expr::Placeholder(Placeholder::new_with_field(name.to_owned(), field)))
            }
            None => Err(ErrorKind::UndefinedParameter.error(format!("there is no parameter {name}"))),
        }
    }
}

/// Fills in the types that the plan implies.
pub(crate) fn infer_parameter_types(
    plan: &LogicalPlan,
    types: &mut [Option<DataType>],
) -> datafusion::common::Result<()> {
    let mut note = |expr: &Expr, implied: Option<&DataType>| {
        if let Expr::Placeholder(parameter) = expr
            && let Some(slot @ None) = parameter_index(&parameter.id).and_then(|index| types.get_mut(index))
        {
            let own = parameter.field.as_ref().map(|field| field.data_type()).filter(|own| **own != DataType::Null);
            *slot = own.or(implied).map(|data_type| client_type(data_type, false));
        }
    };
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|root| {
            match node {
                LogicalPlan::Limit(_) => note(root, Some(&DataType::Int64)),
                LogicalPlan::Filter(_) => note(root, Some(&DataType::Boolean)),
                _ => {}
            }
            root.apply(|expr| {
                note(expr, None);
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })
    .map(drop)
}
