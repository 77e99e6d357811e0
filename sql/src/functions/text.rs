//! Functions of text. They count in code points, and change case one code point to one.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::logical_expr::Expr;
use tidegate_model::{ErrorKind, Result};

use super::batch::{Batch, MAX_TEXT_BYTES, too_long};
use super::{Kernel, call};

/// Gives the parameters' types, as `t` for text and `i` for an integer, and a way to call the function.
pub(crate) fn function(name: &str, count: usize) -> Option<(&'static str, impl FnOnce(Vec<Expr>) -> Expr + use<>)> {
    let (name, parameters, kernel): (_, _, Kernel) = match (name, count) {
        ("upper", 1) => ("pg_upper", "t", |batch| change_case(batch, |_| true)),
        ("lower", 1) => ("pg_lower", "t", |batch| change_case(batch, |_| false)),
        ("initcap", 1) => ("pg_initcap", "t", |batch| change_case(batch, |before| !before.is_alphanumeric())),
        ("substr", 2) => ("substr", "ti", substr),
        ("substr", 3) => ("substr", "tii", substr),
        ("left", 2) => ("left", "ti", |batch| counted(batch, |text, count| &text[..boundary(text, count)])),
        ("right", 2) => ("right", "ti", |batch| {
            counted(batch, |text, count| if count == 0 { "" } else { &text[boundary(text, -count)..] })
        }),
        ("lpad", 3) => ("lpad", "tit", pad),
        ("rpad", 3) => ("rpad", "tit", pad),
        ("replace", 3) => ("replace", "ttt", replace),
        ("split_part", 3) => ("split_part", "tti", split_part),
        ("translate", 3) => ("translate", "ttt", translate),
        ("repeat", 2) => ("repeat", "ti", repeat),
        ("chr", 1) => ("chr", "i", chr),
        _ => return None,
    };
    Some((parameters, move |arguments| call(name, arguments, DataType::Utf8, kernel)))
}

pub(crate) fn byte_length(bytes: Expr) -> Expr {
    call("pg_byte_length", vec![bytes], DataType::Int32, |batch| {
        let bytes = batch.cast(0, &DataType::Binary)?;
        batch.compute::<Int32Type>(|row| Ok(bytes.as_binary::<i32>().value_length(row)))
    })
}

/// `is_upper` decides from the character before.
fn change_case(batch: &Batch, is_upper: impl Fn(char) -> bool) -> Result<ArrayRef> {
    let text = batch.texts(0)?;
    batch.write(|row, out| {
        let mut before = ' ';
        for c in text.at(row).chars() {
            out.push(match (is_upper(before), c.is_ascii()) {
                (true, true) => c.to_ascii_uppercase(),
                (false, true) => c.to_ascii_lowercase(),
                (true, false) => upper(c),
                (false, false) => c.to_lowercase().next().unwrap_or(c),
            });
            before = c;
        }
        Ok(())
    })
}

fn upper(c: char) -> char {
    match (c, c.to_uppercase()) {
        (_, mut upper) if upper.len() == 1 => upper.next(),
        // Greek letters with an iota below have a capital of one character too.
        ('ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ', _) => char::from_u32(u32::from(c) + 8),
        ('ᾳ' | 'ῃ' | 'ῳ', _) => char::from_u32(u32::from(c) + 9),
        _ => None,
    }
    .unwrap_or(c)
}

/// The offset after that many characters, or before that many from the end if the count is negative.
fn boundary(text: &str, count: i64) -> usize {
    let mut offsets = text.char_indices().map(|(offset, _)| offset);
    match usize::try_from(count) {
        Ok(count) => offsets.nth(count).unwrap_or(text.len()),
        Err(_) => offsets.nth_back(count.unsigned_abs() as usize - 1).unwrap_or(0),
    }
}

fn counted(batch: &Batch, part: fn(&str, i64) -> &str) -> Result<ArrayRef> {
    let (text, count) = (batch.texts(0)?, batch.values::<Int32Type>(1)?);
    batch.write(|row, out| append(out, part(text.at(row), count(row).into())))
}

fn append(out: &mut String, text: &str) -> Result<()> {
    if out.len() + text.len() > MAX_TEXT_BYTES {
        return Err(too_long());
    }
    out.push_str(text);
    Ok(())
}

fn substr(batch: &Batch) -> Result<ArrayRef> {
    let (text, start) = (batch.texts(0)?, batch.values::<Int32Type>(1)?);
    let length = if batch.arguments.len() > 2 { Some(batch.values::<Int32Type>(2)?) } else { None };
    batch.write(|row, out| {
        let (text, skipped) = (text.at(row), i64::from(start(row)) - 1);
        let rest = &text[boundary(text, skipped.max(0))..];
        match length.as_ref().map(|length| i64::from(length(row))) {
            None => append(out, rest),
            Some(..0) => Err(ErrorKind::InvalidSubstring.error("negative substring length not allowed")),
            Some(length) => append(out, &rest[..boundary(rest, (length + skipped.min(0)).max(0))]),
        }
    })
}

fn pad(batch: &Batch) -> Result<ArrayRef> {
    let (text, length, fill) = (batch.texts(0)?, batch.values::<Int32Type>(1)?, batch.texts(2)?);
    batch.write(|row, out| {
        let length = length(row).max(0) as usize;
        if length > MAX_TEXT_BYTES / 4 {
            return Err(too_long());
        }
        let kept = &text.at(row)[..boundary(text.at(row), length as i64)];
        let (before, after) = if batch.name == "rpad" { (kept, "") } else { ("", kept) };
        out.push_str(before);
        out.extend(fill.at(row).chars().cycle().take(length - kept.chars().count()));
        append(out, after)
    })
}

fn replace(batch: &Batch) -> Result<ArrayRef> {
    let (text, from, to) = (batch.texts(0)?, batch.texts(1)?, batch.texts(2)?);
    batch.write(|row, out| {
        if from.at(row).is_empty() {
            return append(out, text.at(row));
        }
        text.at(row).split(from.at(row)).enumerate().try_for_each(|(index, piece)| {
            append(out, if index == 0 { "" } else { to.at(row) }).and_then(|()| append(out, piece))
        })
    })
}

fn split_part(batch: &Batch) -> Result<ArrayRef> {
    let (text, separator, position) = (batch.texts(0)?, batch.texts(1)?, batch.values::<Int32Type>(2)?);
    batch.write(|row, out| {
        let (text, separator) = (text.at(row), separator.at(row));
        let Some(index) = (position(row).unsigned_abs() as usize).checked_sub(1) else {
            return Err(ErrorKind::InvalidParameter.error("field position must not be zero"));
        };
        let part = match separator {
            "" => (index == 0).then_some(text),
            _ if position(row) > 0 => text.split(separator).nth(index),
            _ => text.split(separator).collect::<Vec<_>>().into_iter().nth_back(index),
        };
        append(out, part.unwrap_or_default())
    })
}

fn translate(batch: &Batch) -> Result<ArrayRef> {
    let (text, from, to) = (batch.texts(0)?, batch.texts(1)?, batch.texts(2)?);
    batch.write(|row, out| {
        out.extend(text.at(row).chars().filter_map(|c| match from.at(row).chars().position(|known| known == c) {
            Some(position) => to.at(row).chars().nth(position),
            None => Some(c),
        }));
        Ok(())
    })
}

fn repeat(batch: &Batch) -> Result<ArrayRef> {
    let (text, count) = (batch.texts(0)?, batch.values::<Int32Type>(1)?);
    batch.write(|row, out| match (text.at(row), count(row).max(0) as usize) {
        (text, count) if text.len().saturating_mul(count) > MAX_TEXT_BYTES => Err(too_long()),
        (text, count) => append(out, &text.repeat(count)),
    })
}

fn chr(batch: &Batch) -> Result<ArrayRef> {
    let code = batch.values::<Int32Type>(0)?;
    batch.write(|row, out| match u32::try_from(code(row)).map(char::from_u32) {
        Err(_) => Err(ErrorKind::InvalidParameter.error("character number must be positive")),
        Ok(None | Some('\0')) => Err(ErrorKind::TooLarge.error(format!("{} is not a character's number", code(row)))),
        Ok(Some(c)) => append(out, c.encode_utf8(&mut [0; 4])),
    })
}
