//! An aggregate that uses only the accumulator of DataFusion's that is right: the plain one.
//!
//! The grouped `min` and `max` of floats start from the largest finite value, and lose to NaN by arrival order. In a
//! sliding frame, `min` and `max` keep their last value when only NULLs remain, float sums cannot take back a NaN or a
//! large value, and many other aggregates cannot take back anything.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::PhysicalExpr;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Careful(pub Arc<AggregateUDF>);

impl AggregateUDFImpl for Careful {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn state_fields(&self, arguments: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        self.0.state_fields(arguments)
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.0.default_value(data_type)
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        let (result, function) = (arguments.return_field.clone(), self.0.clone());
        let method = match self.name() {
            "min" | "max" => Method::Extreme { inner: function.create_sliding_accumulator(arguments)?, values: 0 },
            _ => Method::Afresh(Afresh {
                function,
                schema: arguments.schema.clone(),
                exprs: arguments.exprs.to_vec(),
                fields: arguments.expr_fields.to_vec(),
                is_distinct: arguments.is_distinct,
                frame: VecDeque::new(),
            }),
        };
        Ok(Box::new(Sliding { result, method }))
    }
}

#[derive(Debug)]
struct Sliding {
    result: FieldRef,
    method: Method,
}

#[derive(Debug)]
enum Method {
    /// DataFusion's own, and the number of values in the frame that are not NULL.
    Extreme { inner: Box<dyn Accumulator>, values: usize },
    /// Aggregates each frame from its start, as PostgreSQL does for these.
    Afresh(Afresh),
}

#[derive(Debug)]
struct Afresh {
    function: Arc<AggregateUDF>,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
    is_distinct: bool,
    /// The arguments of the frame's rows, in the slices in which they came.
    frame: VecDeque<Vec<ArrayRef>>,
}

impl Afresh {
    fn drop_rows(&mut self, mut count: usize) {
        while count > 0
            && let Some(first) = self.frame.pop_front()
        {
            let (length, dropped) = (first[0].len(), count.min(first[0].len()));
            if dropped < length {
                self.frame.push_front(first.iter().map(|array| array.slice(dropped, length - dropped)).collect());
            }
            count -= dropped;
        }
    }

    fn evaluate(&self, result: &FieldRef) -> Result<ScalarValue> {
        let mut accumulator = self.function.accumulator(AccumulatorArgs {
            return_field: result.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: result.name(),
            is_distinct: self.is_distinct,
            exprs: &self.exprs,
            expr_fields: &self.fields,
        })?;
        self.frame.iter().try_for_each(|arguments| accumulator.update_batch(arguments))?;
        accumulator.evaluate()
    }
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        match &mut self.method {
            Method::Extreme { inner, values } => {
                *values += arguments[0].len() - arguments[0].logical_null_count();
                inner.update_batch(arguments)?;
            }
            Method::Afresh(afresh) => afresh.frame.push_back(arguments.to_vec()),
        }
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        match &mut self.method {
            Method::Extreme { inner, values } => {
                *values = values.saturating_sub(arguments[0].len() - arguments[0].logical_null_count());
                inner.retract_batch(arguments)?;
            }
            Method::Afresh(afresh) => afresh.drop_rows(arguments[0].len()),
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match &mut self.method {
            Method::Extreme { values: 0, .. } => ScalarValue::try_new_null(self.result.data_type()),
            Method::Extreme { inner, .. } => inner.evaluate(),
            Method::Afresh(afresh) => afresh.evaluate(&self.result),
        }
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a sliding frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a sliding frame has no partial state")
    }
}
