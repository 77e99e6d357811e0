//! Lists as PostgreSQL arrays, and structs and maps as JSON.

use arrow::array::{Array, AsArray, ListArray};
use arrow::datatypes::DataType;
use tidegate_model::Result;

use super::{Writer, writer};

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

pub(super) fn array(list: &ListArray) -> Result<Writer<'_>> {
    let (elements, write) = (list.values(), writer(list.values())?);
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

/// Turns what was written from `start` on into a JSON string.
fn quote(out: &mut Vec<u8>, start: usize) {
    let text = out.split_off(start);
    serde_json::to_writer(out, &String::from_utf8_lossy(&text)).ok();
}

/// Unlike other writers, it takes null rows too.
pub(super) fn json(array: &dyn Array) -> Result<Writer<'_>> {
    let write: Writer<'_> = match array.data_type() {
        DataType::Boolean => {
            let array = array.as_boolean();
            Box::new(|row, out| out.extend_from_slice(if array.value(row) { b"true" } else { b"false" }))
        }
        DataType::List(_) => {
            let (list, element) = (array.as_list::<i32>(), json(array.as_list::<i32>().values())?);
            Box::new(move |row, out| join(out, b"[]", span(list.value_offsets(), row), &element))
        }
        DataType::Struct(fields) => {
            let children = array.as_struct().columns().iter().map(|child| json(child)).collect::<Result<Vec<_>>>()?;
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
            let (key, value) = (writer(map.keys())?, json(map.values())?);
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
        data_type => {
            let (write, is_number) = (writer(array)?, data_type.is_numeric());
            Box::new(move |row, out| {
                let start = out.len();
                write(row, out);
                // NaN and the infinities are not JSON numbers.
                if !is_number || !out.last().is_some_and(u8::is_ascii_digit) {
                    quote(out, start);
                }
            })
        }
    };
    Ok(Box::new(move |row, out| if array.is_null(row) { out.extend_from_slice(b"null") } else { write(row, out) }))
}
