//! Lists as PostgreSQL arrays, and structs and maps as JSON.

use arrow::array::{Array, AsArray, ListArray};
use arrow::datatypes::DataType;
use tidegate_model::Result;

use super::{Writer, writer};
use crate::Zone;
use crate::bind::types::{JSON, OID};
use crate::system::Reg;

fn join(
    out: &mut Vec<u8>,
    [open, close]: &[u8; 2],
    items: std::ops::Range<usize>,
    write: impl Fn(usize, &mut Vec<u8>),
) {
    out.push(*open);
    for item in items.clone() {
        out.extend((item > items.start).then_some(b','));
        write(item, out);
    }
    out.push(*close);
}

fn span(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

pub(super) fn array<'a>(list: &'a ListArray, zone: &'a Zone) -> Result<Writer<'a>> {
    let (elements, write) = (list.values(), writer(list.values(), zone)?);
    let is_dimension = matches!(elements.data_type(), DataType::List(_));
    Ok(Box::new(move |row, out| {
        join(out, b"{}", span(list.value_offsets(), row), |element, out| {
            if elements.is_null(element) {
                return out.extend_from_slice(b"NULL");
            }
            let start = out.len();
            write(element, out);
            let text = &out[start..];
            let is_special = |byte: &u8| b"{},\"\\\x0b".contains(byte) || byte.is_ascii_whitespace();
            if !is_dimension && (text.is_empty() || text.eq_ignore_ascii_case(b"null") || text.iter().any(is_special)) {
                let text = out.split_off(start);
                out.push(b'"');
                out.extend(
                    text.into_iter()
                        .flat_map(|byte| b"\"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte])),
                );
                out.push(b'"');
            }
        });
    }))
}

/// An array of text, with every element in quotes.
pub(crate) fn array_text(items: impl IntoIterator<Item = Option<impl AsRef<str>>>) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let items: Vec<String> =
        items.into_iter().map(|item| item.map_or("NULL".to_owned(), |text| quoted(text.as_ref()))).collect();
    format!("{{{}}}", items.join(","))
}

/// Turns what was written from `start` on into a JSON string.
fn quote(out: &mut Vec<u8>, start: usize) {
    let text = out.split_off(start);
    serde_json::to_writer(out, &String::from_utf8_lossy(&text)).ok();
}

/// Unlike other writers, it takes null rows too.
pub(super) fn json<'a>(array: &'a dyn Array, zone: &'a Zone) -> Result<Writer<'a>> {
    json_for(array, zone, false)
}

/// For readers that hold numbers as doubles: decimals, integers of over 15 digits and `json` values are strings.
pub fn exact_json<'a>(array: &'a dyn Array, zone: &'a Zone) -> Result<Writer<'a>> {
    json_for(array, zone, true)
}

fn json_for<'a>(array: &'a dyn Array, zone: &'a Zone, is_for_doubles: bool) -> Result<Writer<'a>> {
    let json = |array: &'a dyn Array, zone: &'a Zone| json_for(array, zone, is_for_doubles);
    let write: Writer<'_> = match array.data_type() {
        DataType::Boolean => {
            let array = array.as_boolean();
            Box::new(|row, out| out.extend_from_slice(if array.value(row) { b"true" } else { b"false" }))
        }
        DataType::List(_) => {
            let (list, element) = (array.as_list::<i32>(), json(array.as_list::<i32>().values(), zone)?);
            Box::new(move |row, out| join(out, b"[]", span(list.value_offsets(), row), &element))
        }
        &JSON if !is_for_doubles => writer(array, zone)?,
        DataType::Struct(fields) if Reg::of(array.data_type()).is_none() => {
            let children =
                array.as_struct().columns().iter().map(|child| json(child, zone)).collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| {
                join(out, b"{}", 0..fields.len(), |child, out| {
                    serde_json::to_writer(&mut *out, fields[child].name()).ok();
                    out.push(b':');
                    children[child](row, out);
                });
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (key, value) = (writer(map.keys(), zone)?, json(map.values(), zone)?);
            Box::new(move |row, out| {
                join(out, b"{}", span(map.value_offsets(), row), |entry, out| {
                    let start = out.len();
                    key(entry, out);
                    quote(out, start);
                    out.push(b':');
                    value(entry, out);
                });
            })
        }
        DataType::Timestamp(_, own_zone) => {
            let write = writer(array, zone)?;
            Box::new(move |row, out| {
                let start = out.len();
                write(row, out);
                out[start..].iter_mut().filter(|byte| **byte == b' ').take(1).for_each(|space| *space = b'T');
                let lacks_minutes = own_zone.is_some() && matches!(out[..], [.., b'+' | b'-', _, _]);
                out.extend_from_slice(if lacks_minutes { b":00" } else { b"" });
                quote(out, start);
            })
        }
        data_type => {
            let (write, is_number) = (writer(array, zone)?, data_type.is_numeric() && *data_type != OID);
            let most_characters = match data_type {
                _ if !is_for_doubles || data_type.is_floating() => usize::MAX,
                _ if data_type.is_decimal() => 0,
                _ => 15,
            };
            Box::new(move |row, out| {
                let start = out.len();
                write(row, out);
                // NaN and the infinities are not JSON numbers.
                if !is_number || out.len() - start > most_characters || !out.last().is_some_and(u8::is_ascii_digit) {
                    quote(out, start);
                }
            })
        }
    };
    Ok(Box::new(move |row, out| if array.is_null(row) { out.extend_from_slice(b"null") } else { write(row, out) }))
}
