//! A file's column statistics, packed: they are most of what the manifest cache holds.

use iceberg::spec::PrimitiveType;
use tidegate_model::ColumnRange;

use crate::values;

/// One column's statistics. Bounds are in Iceberg's single-value form.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct ColumnMetrics<'a> {
    pub size: Option<u64>,
    pub values: Option<u64>,
    pub nulls: Option<u64>,
    pub nans: Option<u64>,
    pub lower: Option<&'a [u8]>,
    pub upper: Option<&'a [u8]>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Metrics {
    /// In order of field id.
    slots: Box<[Slot]>,
    bounds: Box<[u8]>,
}

/// The largest value of a member stands for "unknown".
#[derive(Debug, Clone, PartialEq)]
struct Slot {
    field_id: i32,
    counts: [u64; 4],
    bounds_start: u32,
    bound_lengths: [u16; 2],
}

impl Metrics {
    pub fn new<'a>(columns: impl IntoIterator<Item = (i32, ColumnMetrics<'a>)>) -> Self {
        // Sorted before they are packed, so that equal statistics compare equal.
        let mut columns: Vec<_> = columns.into_iter().collect();
        columns.sort_by_key(|(field_id, _)| *field_id);
        let bounds = columns.iter().flat_map(|(_, column)| [column.lower, column.upper]).flatten();
        let (mut slots, mut bounds) =
            (Vec::with_capacity(columns.len()), Vec::with_capacity(bounds.map(<[u8]>::len).sum()));
        for (field_id, column) in columns {
            let bounds_start = bounds.len() as u32;
            let bound_lengths = [column.lower, column.upper].map(|bound| match bound {
                Some(bound) if bound.len() < usize::from(u16::MAX) => {
                    bounds.extend_from_slice(bound);
                    bound.len() as u16
                }
                _ => u16::MAX,
            });
            let counts = [column.size, column.values, column.nulls, column.nans].map(|count| count.unwrap_or(u64::MAX));
            slots.push(Slot { field_id, counts, bounds_start, bound_lengths });
        }
        Self { slots: slots.into(), bounds: bounds.into() }
    }

    pub fn column(&self, field_id: i32) -> ColumnMetrics<'_> {
        let found = self.slots.binary_search_by_key(&field_id, |slot| slot.field_id);
        found.map_or_else(|_| ColumnMetrics::default(), |index| self.unpack(&self.slots[index]))
    }

    pub fn columns(&self) -> impl Iterator<Item = (i32, ColumnMetrics<'_>)> {
        self.slots.iter().map(|slot| (slot.field_id, self.unpack(slot)))
    }

    fn unpack(&self, slot: &Slot) -> ColumnMetrics<'_> {
        let [size, values, nulls, nans] = slot.counts.map(|count| (count != u64::MAX).then_some(count));
        let mut bytes = &self.bounds[slot.bounds_start as usize..];
        let [lower, upper] =
            slot.bound_lengths.map(|length| if length == u16::MAX { None } else { bytes.split_off(..length.into()) });
        ColumnMetrics { size, values, nulls, nans, lower, upper }
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of_val(&*self.slots) + self.bounds.len()
    }
}

impl<'a> ColumnMetrics<'a> {
    pub fn range(self, column: &PrimitiveType) -> ColumnRange<'a> {
        ColumnRange {
            lower: self.lower.and_then(|bound| values::from_bytes(bound, column)),
            upper: self.upper.and_then(|bound| values::from_bytes(bound, column)),
            may_have_null: self.nulls != Some(0),
            may_have_nan: self.nans != Some(0),
            all_null: self.nulls.is_some() && self.nulls == self.values && self.lower.is_none(),
        }
    }
}
