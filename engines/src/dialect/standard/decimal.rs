//! Arithmetic on decimals, for which each engine has its own rules of precision and scale.

use std::fmt::{self, Display};

use arrow::datatypes::DataType;

use crate::dialect::Operand;

#[derive(Debug, Clone, Copy)]
pub(in crate::dialect) struct Digits {
    pub precision: i32,
    pub scale: i32,
}

#[derive(Debug, Clone, Copy)]
pub(in crate::dialect) enum Operation {
    /// Or a difference. It has the larger scale.
    Sum,
    /// It has the sum of the scales.
    Product,
    /// It is rounded to the result's scale, half away from zero.
    Quotient,
    Remainder,
}

pub(in crate::dialect) struct DecimalOperation {
    pub operation: Operation,
    pub left: Digits,
    pub right: Digits,
    pub result: Digits,
}

impl Digits {
    fn of(data_type: &DataType) -> Option<Self> {
        let DataType::Decimal128(precision, scale) = *data_type else { return None };
        Some(Self { precision: precision.into(), scale: scale.into() })
    }

    pub fn widest(scale: i32) -> Self {
        Self { precision: 38, scale }
    }

    /// Those before the point.
    pub fn whole(self) -> i32 {
        self.precision - self.scale
    }
}

impl Display for Digits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DECIMAL({}, {})", self.precision, self.scale)
    }
}

impl DecimalOperation {
    pub fn of(name: &str, arguments: &[Operand], result: &DataType) -> Option<Self> {
        let [left, right] = arguments else { return None };
        let (left, right, result) = (Digits::of(&left.data_type)?, Digits::of(&right.data_type)?, Digits::of(result)?);
        let operation = match name {
            "+" | "-" if result.scale == left.scale.max(right.scale) => Operation::Sum,
            "*" if result.scale == left.scale + right.scale => Operation::Product,
            "/" if result.scale >= left.scale.max(right.scale) => Operation::Quotient,
            "%" if result.scale == left.scale.max(right.scale) => Operation::Remainder,
            _ => return None,
        };
        Some(Self { operation, left, right, result })
    }
}
