//! The scalar functions through which DataFusion gives PostgreSQL's results.
//!
//! Only the binder calls them, with arguments that it has already cast. Other engines translate them by name.

pub(crate) mod arithmetic;
pub(crate) mod array;
mod batch;
pub(crate) mod calendar;
pub(crate) mod cast;
pub(crate) mod decimal;
pub(crate) mod float;
pub(crate) mod formats;
pub(crate) mod interval;
pub(crate) mod json;
mod matches;
pub(crate) mod regex;
pub(crate) mod routine;
pub(crate) mod series;
pub(crate) mod text;
pub(crate) mod transcendental;
mod words;
pub(crate) mod zone;

use std::fmt::Write;
use std::hash::{Hash, Hasher};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use tidegate_lake::scan::to_datafusion;
use tidegate_model::{Error, ErrorKind};

use crate::bind::types::type_name;
use crate::text::Style;
use batch::Batch;

type Kernel = fn(&Batch) -> tidegate_model::Result<ArrayRef>;

#[derive(Debug)]
struct Function {
    name: &'static str,
    signature: Signature,
    result: DataType,
    kernel: Kernel,
    style: Style,
}

fn call(name: &'static str, arguments: Vec<Expr>, result: DataType, kernel: Kernel) -> Expr {
    call_in(&Style::default(), name, arguments, result, kernel)
}

/// For a function that depends on the session's zone or order of dates.
fn call_in(style: &Style, name: &'static str, arguments: Vec<Expr>, result: DataType, kernel: Kernel) -> Expr {
    let signature = Signature::any(arguments.len(), Volatility::Immutable);
    ScalarUDF::new_from_impl(Function { name, signature, result, kernel, style: style.clone() }).call(arguments)
}

/// The value itself, of which the optimiser then knows nothing: not even whether it can be NULL.
pub(crate) fn opaque(value: Expr, data_type: DataType) -> Expr {
    call("pg_opaque", vec![value], data_type, |batch| batch.expanded(0))
}

/// The name of a `regclass` or its kin if `part` is text, and otherwise its OID.
pub(crate) fn reg_part(value: Expr, part: DataType) -> Expr {
    let name = if part.is_string() { "pg_reg_name" } else { "pg_reg_oid" };
    call(name, vec![value], part, |batch| {
        let both = batch.expanded(0)?;
        let own = arrow::array::AsArray::as_struct(&both).column(usize::from(batch.result.is_string()));
        arrow::compute::is_null(&both)
            .and_then(|nulls| arrow::compute::nullif(own, &nulls))
            .map_err(|error| crate::to_error(error.into()))
    })
}

/// A scalar subquery's value, given the number of rows that it found.
pub(crate) fn single(value: Expr, rows: Expr, data_type: DataType) -> Expr {
    call("pg_single", vec![value, rows], data_type, |batch| {
        let counts = batch.cast(1, &DataType::Int64)?;
        match arrow::compute::max(arrow::array::AsArray::as_primitive::<arrow::datatypes::Int64Type>(&counts)) {
            Some(2..) => {
                Err(ErrorKind::Cardinality.error("more than one row returned by a subquery used as an expression"))
            }
            _ => batch.expanded(0),
        }
    })
}

fn out_of_range(data_type: &DataType) -> Error {
    let kind = if data_type.is_temporal() { ErrorKind::DatetimeOutOfRange } else { ErrorKind::OutOfRange };
    match data_type {
        DataType::Decimal128(precision, scale) => {
            kind.error(format!("numeric out of range: it has {precision} digits here, of which {scale} are decimals"))
        }
        _ => kind.error(format!("{} out of range", type_name(data_type))),
    }
}

fn division_by_zero() -> Error {
    ErrorKind::DivisionByZero.error("division by zero")
}

impl Function {
    fn called_by(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    fn write_call(&self, arguments: &[Expr], text: &mut String) -> std::fmt::Result {
        text.extend([self.name, "("]);
        for (position, argument) in arguments.iter().enumerate() {
            text.extend((position > 0).then_some(','));
            match Self::called_by(argument) {
                Some((inner, arguments)) => inner.write_call(arguments, text)?,
                None => write!(text, "{}", argument.schema_name())?,
            }
        }
        text.write_char(')')
    }
}

/// The type of a call of one of these functions, which takes no look at its arguments.
pub(crate) fn known_result(expr: &Expr) -> Option<DataType> {
    Function::called_by(expr).map(|(function, _)| function.result.clone())
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.result == other.result && self.style == other.style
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

    /// The default's text, without a string for each level. The planner asks at every level of every expression.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let mut name = String::new();
        self.write_call(arguments, &mut name)?;
        Ok(name)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // Without rows there can be no error, even from constant arguments.
        let is_constant = call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(&self.result)));
        }
        let batch = Batch::new(self, call.args, if is_constant { 1 } else { call.number_rows })?;
        let result = (self.kernel)(&batch).map_err(to_datafusion)?;
        if is_constant {
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(result))
    }
}
