//! A column value in its physical form, which is all that ordering and pruning need.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

/// Values of one column always share a variant, also across Iceberg's type promotions.
#[derive(Debug, Clone)]
pub enum Value<'a> {
    /// Booleans, integers, unscaled decimals, and days or ticks since the epoch.
    Int(i128),
    Float(f64),
    /// UTF-8 text, binary and UUIDs. All three order bytewise.
    Bytes(Cow<'a, [u8]>),
}

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Value::Int(int) => Value::Int(int),
            Value::Float(float) => Value::Float(float),
            Value::Bytes(bytes) => Value::Bytes(Cow::Owned(bytes.into_owned())),
        }
    }

    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Int(int) => Value::Int(*int),
            Value::Float(float) => Value::Float(*float),
            Value::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
        }
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Value::Float(float) if float.is_nan())
    }
}

impl Ord for Value<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Value::Int(a), Value::Int(b)) => a.cmp(b),
            (Value::Float(a), Value::Float(b)) => canonical(*a).total_cmp(&canonical(*b)),
            (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
            (Value::Int(_), _) | (_, Value::Bytes(_)) => Ordering::Less,
            _ => Ordering::Greater,
        }
    }
}

/// Iceberg counts all NaNs as one value, and the two zeros as two.
fn canonical(float: f64) -> f64 {
    if float.is_nan() { f64::NAN } else { float }
}

impl PartialOrd for Value<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Int(int) => int.hash(state),
            Value::Float(float) => canonical(*float).to_bits().hash(state),
            Value::Bytes(bytes) => bytes.hash(state),
        }
    }
}
