//! Functions of dates, timestamps and intervals. Sessions are in UTC.

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator::{Minus, Plus};
use datafusion::logical_expr::{Expr, lit};
use tidegate_lake::scan::to_datafusion;
use tidegate_model::ErrorKind;

use super::constant_text;
use super::fields::unit_name;
use crate::bind::names::SEPARATOR;
use crate::bind::types::{INTERVAL, TIMESTAMP, timestamptz};
use crate::bind::{Scope, fail, unsupported};
use crate::evaluate_constant;
use crate::functions::calendar;
use crate::functions::zone::{self, Zone};

impl Scope<'_> {
    pub(super) fn time(self, name: &str, arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
        Ok(Some(match (name.trim_start_matches(SEPARATOR), arguments) {
            ("extract", [field, value]) => self.decimal(&self.field(field, value)?)?,
            ("date_part", [field, value]) => self.float(&self.field(field, value)?)?,
            ("date_trunc", [_, _]) if types[1] == INTERVAL => return unsupported("date_trunc of an interval"),
            ("date_trunc", [unit, value]) => self.truncate(unit, self.timestamp(value)?)?,
            ("date_trunc", [unit, value, zone]) => {
                self.truncate_in(unit, self.cast(self.timestamp(value)?, &timestamptz())?, zone)?
            }
            ("timezone", [zone, value]) => self.at_time_zone(self.timestamp(value)?, zone)?,
            ("date", [value]) => self.written_cast(value.clone(), &DataType::Date32)?,
            ("make_date", [_, _, _]) => {
                calendar::make_date(arguments.iter().map(|part| self.integer(part)).collect::<Result<_>>()?)
            }
            ("to_timestamp", [seconds]) => calendar::from_epoch(self.float(seconds)?),
            ("age", [end, start]) => {
                let [end, start] = [end, start].map(|value| self.cast(self.timestamp(value)?, &TIMESTAMP));
                calendar::age(end?, start?)
            }
            ("age", [_]) => return unsupported("age of one argument, rather than age(current_date, …),"),
            _ => return Ok(None),
        }))
    }

    /// In microseconds. A date has a zone here, since PostgreSQL prefers that type.
    pub(super) fn timestamp(self, value: &Expr) -> Result<Expr> {
        let target =
            if matches!(self.type_of(value)?, DataType::Timestamp(_, None)) { TIMESTAMP } else { timestamptz() };
        self.argument(value, &target, |own| matches!(own, DataType::Date32 | DataType::Timestamp(..)))
    }

    fn truncate(self, unit: &Expr, value: Expr) -> Result<Expr> {
        let (unit, data_type) = (constant_text(unit, "a unit for date_trunc", "day")?, self.type_of(&value)?);
        match calendar::truncate(&unit_name(&unit), value, data_type) {
            Some(call) => Ok(call),
            None => fail(ErrorKind::InvalidParameter, format!("unit \"{unit}\" not recognized for a timestamp")),
        }
    }

    /// A day starts at its own offset. A shorter unit keeps the instant's, so that an hour that comes twice stays two.
    fn truncate_in(self, unit: &Expr, instant: Expr, zone: &Expr) -> Result<Expr> {
        let local = self.at_time_zone(instant.clone(), zone)?;
        let start = self.truncate(unit, local.clone())?;
        let name = unit_name(&constant_text(unit, "a unit for date_trunc", "day")?);
        if name.ends_with("second") || name == "minute" || name == "hour" {
            return self.arithmetic(instant, Minus, self.arithmetic(local, Minus, start)?);
        }
        self.at_time_zone(start, zone)
    }

    fn at_time_zone(self, value: Expr, zone: &Expr) -> Result<Expr> {
        let is_local = self.type_of(&value)? == TIMESTAMP;
        let convert = if is_local { zone::from_local } else { zone::to_local };
        let offset = match evaluate_constant(zone).as_ref().and_then(ScalarValue::try_as_str) {
            _ if self.type_of(zone)? == INTERVAL => zone.clone(),
            Some(Some(name)) => match Zone::named(name).map_err(to_datafusion)? {
                Zone::Region(name, _) => return Ok(convert(value, lit(name))),
                Zone::Fixed(0) => return self.cast(value, &if is_local { timestamptz() } else { TIMESTAMP }),
                Zone::Fixed(seconds) => lit(ScalarValue::new_interval_mdn(0, 0, i64::from(seconds) * 1_000_000_000)),
            },
            _ => return Ok(convert(value, self.text(zone)?)),
        };
        match is_local {
            true => self.arithmetic(self.cast(value, &timestamptz())?, Minus, offset),
            false => self.arithmetic(self.cast(value, &TIMESTAMP)?, Plus, offset),
        }
    }
}
