//! The scalar functions through which DataFusion gives PostgreSQL's results. Only the binder calls them.

mod arithmetic;
mod cast;
mod float_extreme;

use std::hash::{Hash, Hasher};

use arrow::array::{ArrayRef, Datum, Scalar};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use tidegate_lake::scan::to_datafusion;

pub(crate) use arithmetic::{Checked, divide, float_key, round_to_even};
pub(crate) use cast::{cast, epoch, needs_own_cast};
pub(crate) use float_extreme::float_extreme;

/// Takes the arguments and the result's type. The result has one row if all arguments are scalars.
type Kernel = fn(&[&dyn Datum], &DataType) -> tidegate_model::Result<ArrayRef>;

#[derive(Debug)]
struct Function {
    name: &'static str,
    signature: Signature,
    result_type: fn(&[DataType]) -> DataType,
    kernel: Kernel,
}

fn call(name: &'static str, arguments: Vec<Expr>, result_type: fn(&[DataType]) -> DataType, kernel: Kernel) -> Expr {
    let signature = Signature::any(arguments.len(), Volatility::Immutable);
    ScalarUDF::new_from_impl(Function { name, signature, result_type, kernel }).call(arguments)
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok((self.result_type)(arguments))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // The optimiser puts an untyped NULL in an aggregate's place, to see what a subquery gives for no rows.
        if call.args.iter().any(|argument| argument.data_type().is_null()) {
            return ScalarValue::try_new_null(call.return_type()).map(ColumnarValue::Scalar);
        }
        let datum = |argument: &ColumnarValue| -> Result<Box<dyn Datum>> {
            Ok(match argument {
                ColumnarValue::Array(array) => Box::new(array.clone()),
                ColumnarValue::Scalar(value) => Box::new(Scalar::new(value.to_array()?)),
            })
        };
        let arguments = call.args.iter().map(datum).collect::<Result<Vec<_>>>()?;
        let arguments: Vec<&dyn Datum> = arguments.iter().map(AsRef::as_ref).collect();
        let result = (self.kernel)(&arguments, call.return_type()).map_err(to_datafusion)?;
        if call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(result))
    }
}
