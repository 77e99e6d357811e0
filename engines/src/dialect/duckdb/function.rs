//! The scalar functions that agree, and the arguments for which they do.
//!
//! `upper` and `lower` are not among them: DuckDB maps one character to one, so it differs on ß, İ and a final Σ.

use arrow::datatypes::DataType;

use super::{arithmetic, in_utc, type_name, typed};
use crate::dialect::{Operand, Sql, inexpressible, list};

/// DuckDB rejects larger positions in text.
const MAX_POSITION: i64 = i32::MAX as i64;

pub(super) fn call(name: &str, arguments: &[Operand], result: &DataType) -> Sql {
    if let ("pg_divide", [left, right]) = (name, arguments) {
        return arithmetic::divide(left, right, result);
    }
    let sql = conditional(name, arguments, result)
        .or_else(|| number(name, arguments))
        .or_else(|| text(name, arguments))
        .or_else(|| calendar(name, arguments));
    match sql {
        Some(sql) => typed(sql, result),
        None => inexpressible(format_args!("the function {name}")),
    }
}

fn conditional(name: &str, arguments: &[Operand], result: &DataType) -> Option<String> {
    let agrees = match name {
        "coalesce" | "nullif" => true,
        // Which of two zeros wins is left open.
        "greatest" | "least" => !result.is_floating(),
        _ => false,
    };
    let is_uniform = || arguments.iter().all(|argument| type_name(&argument.data_type) == type_name(result));
    (agrees && is_uniform()).then(|| format!("{name}({})", list(arguments)))
}

fn number(name: &str, arguments: &[Operand]) -> Option<String> {
    let (value, rest) = arguments.split_first()?;
    let is_decimal = matches!(value.data_type, DataType::Decimal128(..));
    match (name, rest) {
        ("abs", []) if value.data_type.is_numeric() => Some(format!("abs({value})")),
        ("ceil" | "floor", []) if is_decimal || value.data_type.is_floating() => Some(format!("{name}({value})")),
        // DuckDB rounds halves away from zero.
        ("pg_round", []) => Some(format!(
            "CASE WHEN abs({value} - trunc({value})) = 0.5 THEN 2 * round({value} / 2) ELSE round({value}) END"
        )),
        ("isnan", []) if value.data_type.is_floating() => Some(format!("isnan({value})")),
        ("round", [] | [_]) if let DataType::Decimal128(_, scale) = value.data_type => {
            let digits = rest.first().map_or(Some(0), Operand::integer).filter(|digits| (0..=38).contains(digits))?;
            // Rounding up can need one more digit.
            Some(format!("round(CAST({value} AS DECIMAL(38, {scale})), {digits})"))
        }
        _ => None,
    }
}

fn text(name: &str, arguments: &[Operand]) -> Option<String> {
    let (value, rest) = arguments.split_first().filter(|(value, _)| value.data_type.is_string())?;
    let all_text = rest.iter().all(|argument| argument.data_type.is_string());
    let is_filled = |operand: &Operand| operand.text().is_some_and(|text| !text.is_empty());
    let position = |operand: &Operand| operand.integer().filter(|at| (-MAX_POSITION..=MAX_POSITION).contains(at));
    Some(match (name, rest) {
        ("character_length", []) => format!("length({value})"),
        ("octet_length", []) => format!("strlen({value})"),
        ("md5", []) => format!("md5({value})"),
        ("concat", _) if all_text => format!("concat({})", list(arguments)),
        ("concat_ws", [_, ..]) if all_text => format!("concat_ws({})", list(arguments)),
        ("starts_with" | "ends_with" | "contains" | "strpos", [part]) if all_text => format!("{name}({value}, {part})"),
        ("replace", [from, to]) if all_text && is_filled(from) => format!("replace({value}, {from}, {to})"),
        // By default DuckDB trims every kind of space.
        ("btrim" | "ltrim" | "rtrim", [] | [_]) if all_text => {
            let characters = rest.first().map_or("' '", |characters| &characters.sql);
            format!("{}({value}, {characters})", name.trim_start_matches('b'))
        }
        ("left" | "right", [count]) => format!("{name}({value}, {})", position(count)?),
        // DuckDB counts a start below 1 from the end.
        ("substr", [start]) => format!("substr({value}, {})", position(start)?.max(1)),
        ("substr", [start, length]) => {
            let (start, length) = (position(start)?, position(length).filter(|length| *length >= 0)?);
            format!("substr({value}, {}, {})", start.max(1), (start + length - start.max(1)).max(0))
        }
        ("split_part", [separator, index]) if is_filled(separator) => {
            format!("split_part({value}, {separator}, {})", position(index).filter(|index| *index > 0)?)
        }
        _ => return None,
    })
}

fn calendar(name: &str, arguments: &[Operand]) -> Option<String> {
    let [unit, value @ Operand { data_type: DataType::Date32 | DataType::Timestamp(..), .. }] = arguments else {
        return None;
    };
    let unit = unit.text()?.to_lowercase();
    match (name, unit.as_str()) {
        ("date_trunc" | "date_part", "year" | "quarter" | "month" | "week" | "day" | "hour" | "minute")
        | ("date_trunc", "second")
        | ("date_part", "dow" | "doy" | "microsecond") => Some(format!("{name}('{unit}', {})", in_utc(value))),
        _ => None,
    }
}
