//! Rewrites DataFusion's expressions over a table's columns into expressions over one file's.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column, Literal};
use datafusion::physical_expr_adapter::{PhysicalExprAdapter, PhysicalExprAdapterFactory};
use iceberg::spec::NestedFieldRef;

use super::conform::{conform, repeat};
use super::to_datafusion;

#[derive(Debug)]
pub(super) struct AdapterFactory(pub iceberg::spec::SchemaRef);

impl PhysicalExprAdapterFactory for AdapterFactory {
    fn create(&self, logical: SchemaRef, physical: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        Ok(Arc::new(Adapter { table: self.0.clone(), logical, physical }))
    }
}

/// Goes by name, as the file's footer already carries the table's names.
#[derive(Debug)]
struct Adapter {
    table: iceberg::spec::SchemaRef,
    logical: SchemaRef,
    physical: SchemaRef,
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expr: Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
        expr.transform_up(|expr| match expr.downcast_ref::<Column>() {
            Some(column) => self.column(column.name()).map(Transformed::yes),
            None => Ok(Transformed::no(expr)),
        })
        .data()
    }
}

impl Adapter {
    fn column(&self, name: &str) -> Result<Arc<dyn PhysicalExpr>> {
        let target = self.logical.field_with_name(name)?.data_type();
        let field =
            self.table.as_struct().field_by_name(name).ok_or_else(|| internal_datafusion_err!("no column {name}"))?;
        let Some((index, stored)) = self.physical.column_with_name(name) else {
            let default = repeat(field.initial_default.as_ref(), field, target, 1).map_err(to_datafusion)?;
            return Ok(Arc::new(Literal::new(ScalarValue::try_from_array(&default, 0)?)));
        };
        let column = Arc::new(Column::new(name, index));
        Ok(match stored.data_type() {
            stored if stored == target => column,
            // DataFusion can still prune through its own cast.
            _ if !target.is_nested() => Arc::new(CastExpr::new(column, target.clone(), None)),
            _ => Arc::new(Conform { input: column, field: field.clone(), target: target.clone() }),
        })
    }
}

#[derive(Debug, Eq)]
struct Conform {
    input: Arc<dyn PhysicalExpr>,
    field: NestedFieldRef,
    target: DataType,
}

impl PartialEq for Conform {
    fn eq(&self, other: &Self) -> bool {
        self.input.eq(&other.input) && self.field == other.field && self.target == other.target
    }
}

impl Hash for Conform {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.input, self.field.id).hash(state);
    }
}

impl fmt::Display for Conform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "conform({})", self.input)
    }
}

impl PhysicalExpr for Conform {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(self.target.clone())
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let array = self.input.evaluate(batch)?.into_array(batch.num_rows())?;
        conform(&array, &self.field, &self.target).map(ColumnarValue::Array).map_err(to_datafusion)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn PhysicalExpr>>) -> Result<Arc<dyn PhysicalExpr>> {
        let input = children.pop().ok_or_else(|| internal_datafusion_err!("conform needs an input"))?;
        Ok(Arc::new(Self { input, field: self.field.clone(), target: self.target.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.input.fmt_sql(f)
    }
}
