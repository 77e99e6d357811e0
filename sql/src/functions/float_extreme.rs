//! `min` and `max` of floats. DataFusion's grouped accumulator starts from the largest finite value, and loses to NaN
//! by arrival order. Its plain accumulator is right, so these use that for each group.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

#[derive(Debug, PartialEq, Eq, Hash)]
struct FloatExtreme(Arc<AggregateUDF>);

pub(crate) fn float_extreme(min_or_max: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(FloatExtreme(min_or_max).into())
}

impl AggregateUDFImpl for FloatExtreme {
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

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.0.create_sliding_accumulator(arguments)
    }
}
