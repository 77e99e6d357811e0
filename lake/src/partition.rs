//! Partition transforms, and how a filter on a column becomes a filter on partitions.

use chrono::{Datelike, NaiveDate};
use iceberg::spec::{PartitionField, PartitionSpec, PrimitiveType, Transform};
use tidegate_model::{Comparison, Predicate, Test, Value};

use crate::Table;
use crate::values::{self, MICROS_PER_DAY};

/// A partition of one spec. Equal tuples under two specs are different partitions.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub spec_id: i32,
    pub values: Vec<Option<Value<'static>>>,
}

impl Table {
    /// A partition value as people read it, such as `2024-03` for a month.
    pub fn partition_text(&self, field: &PartitionField, value: Option<&Value<'_>>) -> String {
        let text = |value| match (field.transform, value) {
            (Transform::Year, &Value::Int(years)) => Some((1970 + years).to_string()),
            (Transform::Month, &Value::Int(months)) => {
                Some(format!("{}-{:02}", 1970 + months.div_euclid(12), months.rem_euclid(12) + 1))
            }
            (Transform::Hour, &Value::Int(hours)) => {
                let day = NaiveDate::from_epoch_days(hours.div_euclid(24).try_into().ok()?)?;
                Some(format!("{day}-{:02}", hours.rem_euclid(24)))
            }
            _ => values::to_text(value, &result_type(field.transform, self.primitive_type(field.source_id)?)),
        };
        value.and_then(text).unwrap_or("null".into())
    }
}

/// The type of a transform's results.
pub fn result_type(transform: Transform, source: &PrimitiveType) -> PrimitiveType {
    match transform {
        Transform::Bucket(_) | Transform::Year | Transform::Month | Transform::Hour => PrimitiveType::Int,
        Transform::Day => PrimitiveType::Date,
        _ => source.clone(),
    }
}

/// None for the void transform, and where the transform does not apply to the value.
pub fn apply(transform: Transform, source: &PrimitiveType, value: &Value<'_>) -> Option<Value<'static>> {
    let ticks_per_day = match source {
        PrimitiveType::Date => 1,
        PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => MICROS_PER_DAY * 1000,
        _ => MICROS_PER_DAY,
    };
    let months = |ticks: &i128| {
        let date = NaiveDate::from_epoch_days(ticks.div_euclid(ticks_per_day).try_into().ok()?)?;
        Some(i128::from(date.year() - 1970) * 12 + i128::from(date.month0()))
    };
    Some(match (transform, value) {
        (Transform::Identity, _) => value.clone().into_owned(),
        (Transform::Year, Value::Int(ticks)) => Value::Int(months(ticks)?.div_euclid(12)),
        (Transform::Month, Value::Int(ticks)) => Value::Int(months(ticks)?),
        (Transform::Day, Value::Int(ticks)) => Value::Int(ticks.div_euclid(ticks_per_day)),
        (Transform::Hour, Value::Int(ticks)) => Value::Int(ticks.checked_div_euclid(ticks_per_day / 24)?),
        (Transform::Truncate(width @ 1..), Value::Int(int)) => {
            let floor = int.checked_sub(int.rem_euclid(width.into()))?;
            // Java wraps around below the type's minimum.
            Value::Int(match source {
                PrimitiveType::Int => (floor as i32).into(),
                PrimitiveType::Long => (floor as i64).into(),
                _ => floor,
            })
        }
        (Transform::Truncate(width), Value::Bytes(bytes)) => {
            Value::Bytes(prefix(bytes, source, width as usize).to_vec().into())
        }
        (Transform::Bucket(count @ 1..), Value::Int(_) | Value::Bytes(_)) => {
            let bytes = match (source, value) {
                (PrimitiveType::Int | PrimitiveType::Date, _) => values::to_bytes(value, &PrimitiveType::Long),
                (PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs, Value::Int(nanos)) => {
                    values::to_bytes(&Value::Int(nanos.div_euclid(1000)), source)
                }
                _ => values::to_bytes(value, source),
            };
            Value::Int(((murmur3::murmur3_32(&mut &bytes[..], 0).ok()? & i32::MAX as u32) % count).into())
        }
        _ => return None,
    })
}

/// The first `length` characters of text, or bytes of binary.
pub(crate) fn prefix<'a>(bytes: &'a [u8], column: &PrimitiveType, length: usize) -> &'a [u8] {
    let starts_unit = |index: &usize| *column != PrimitiveType::String || bytes[*index] & 0xC0 != 0x80;
    &bytes[..(0..bytes.len()).filter(starts_unit).nth(length).unwrap_or(bytes.len())]
}

/// A predicate over positions in the spec's tuples that holds for every partition that may have a matching row.
pub(crate) fn project<'a>(
    predicate: &Predicate,
    spec: &PartitionSpec,
    type_of: &impl Fn(i32) -> Option<&'a PrimitiveType>,
) -> Predicate {
    predicate.map_fields(&|id, test| {
        let fields = (0..).zip(spec.fields()).filter(|(_, field)| field.source_id == id);
        Predicate::And(
            fields.filter_map(|(position, field)| project_test(test, position, field, type_of(id)?)).collect(),
        )
    })
}

fn project_test(test: &Test, position: i32, field: &PartitionField, source: &PrimitiveType) -> Option<Predicate> {
    use Comparison::*;
    let compare = |comparison, value| Predicate::Field(position, Test::Compare(comparison, value));
    let transformed = |value: &Value<'_>| apply(field.transform, source, value);
    let is_temporal = matches!(field.transform, Transform::Year | Transform::Month | Transform::Day | Transform::Hour);
    // Old Java writers put some values from before 1970 one partition too high.
    let highest = |value: Value<'static>| match value {
        Value::Int(int @ ..0) if is_temporal => Value::Int(int + 1),
        value => value,
    };
    Some(match (field.transform, test) {
        (Transform::Void | Transform::Unknown, _) => return None,
        (Transform::Identity, _) | (_, Test::IsNull | Test::NotNull) => Predicate::Field(position, test.clone()),
        (_, Test::Compare(Eq, value)) => project_test(&Test::In(vec![value.clone()]), position, field, source)?,
        (_, Test::In(values)) => {
            let values = values.iter().map(transformed).collect::<Option<Vec<_>>>()?;
            Predicate::Field(
                position,
                Test::In(values.into_iter().flat_map(|value| [highest(value.clone()), value]).collect()),
            )
        }
        (Transform::Bucket(_), _) | (_, Test::Compare(NotEq, _)) => return None,
        (Transform::Truncate(width), Test::StartsWith(start)) => {
            Predicate::Field(position, Test::StartsWith(prefix(start, source, width as usize).to_vec()))
        }
        (_, Test::StartsWith(_)) => return None,
        (transform, Test::Compare(comparison, value)) => {
            let inclusive = match (comparison, value) {
                (Lt, Value::Int(int)) => Value::Int(int.checked_sub(1)?),
                (Gt, Value::Int(int)) => Value::Int(int.checked_add(1)?),
                _ => value.borrowed(),
            };
            let bound = transformed(&inclusive)?;
            let wrapping_width = match (transform, source) {
                (Transform::Truncate(width), PrimitiveType::Int | PrimitiveType::Long) => Some(i128::from(width)),
                _ => None,
            };
            let near_minimum = |width: i128| {
                let is_near = |minimum: i128| (Value::Int(minimum)..Value::Int(minimum + width)).contains(&inclusive);
                is_near(i32::MIN.into()) || inclusive < Value::Int(i128::from(i64::MIN) + width)
            };
            let projected = match comparison {
                Lt | LtEq => compare(LtEq, highest(bound)),
                _ => compare(GtEq, bound),
            };
            match wrapping_width {
                Some(width) if near_minimum(width) || !fits(&inclusive, source) => return None,
                // The lowest values wrap around to a partition that is not a multiple of the width.
                Some(_) => {
                    let wrapped = [(PrimitiveType::Int, i32::MIN.into()), (PrimitiveType::Long, i64::MIN.into())];
                    let wrapped =
                        wrapped.iter().filter_map(|(kind, minimum)| apply(transform, kind, &Value::Int(*minimum)));
                    let wrapped = wrapped.filter(|partition| *partition > Value::Int(0)).collect();
                    Predicate::Or(vec![projected, Predicate::Field(position, Test::In(wrapped))])
                }
                None => projected,
            }
        }
    })
}

fn fits(value: &Value<'_>, column: &PrimitiveType) -> bool {
    values::from_bytes(&values::to_bytes(value, column), column).as_ref() == Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_match_the_hashes_in_the_spec() {
        let hash = |source, value| apply(Transform::Bucket(1 << 31), &source, &value);
        let expected = |hash: i32| Some(Value::Int((hash & i32::MAX).into()));
        assert_eq!(hash(PrimitiveType::Int, Value::Int(34)), expected(2017239379));
        assert_eq!(hash(PrimitiveType::Decimal { precision: 9, scale: 2 }, Value::Int(1420)), expected(-500754589));
        assert_eq!(hash(PrimitiveType::Date, Value::Int(17486)), expected(-653330422));
        assert_eq!(hash(PrimitiveType::TimestampNs, Value::Int(1_510_871_468_000_001_001)), expected(-1207196810));
        assert_eq!(hash(PrimitiveType::String, Value::Bytes(b"iceberg".into())), expected(1210000089));
    }

    #[test]
    fn time_before_1970_rounds_down() {
        for transform in [Transform::Year, Transform::Month, Transform::Day, Transform::Hour] {
            assert_eq!(apply(transform, &PrimitiveType::Timestamp, &Value::Int(-1)), Some(Value::Int(-1)));
        }
        assert_eq!(
            apply(Transform::Day, &PrimitiveType::Timestamp, &Value::Int(-MICROS_PER_DAY)),
            Some(Value::Int(-1))
        );
    }

    #[test]
    fn text_is_truncated_by_characters() {
        assert_eq!(prefix("añb".as_bytes(), &PrimitiveType::String, 2), "añ".as_bytes());
    }
}
