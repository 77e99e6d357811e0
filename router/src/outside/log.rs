//! Reading a query log as JSON Lines, a JSON array, CSV or an SQL script. A bad record spoils only itself.

use std::io::{BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use serde_json::Value as Json;
use tidegate_config::Dialect;
use tidegate_model::{Context, ErrorKind, Result};

use super::entry::{Entry, SQL, field_name, malformed};
use crate::native::split_first;

/// With its line. None for one that is about no finished query.
pub(super) type Record = (u64, Result<Option<Entry>>);
type Records<'a> = Box<dyn Iterator<Item = Result<Record>> + 'a>;

const CANNOT_READ: &str = "cannot read the log";
/// What the format is told by.
const OPENING_BYTES: u64 = 64 << 10;
const TITLE_LINES: usize = 20;
const DELIMITERS: [u8; 4] = *b",;\t|";

pub(super) fn records<'a>(file_name: &str, mut file: impl Read + 'a) -> Result<Records<'a>> {
    let mut opening = Vec::new();
    file.by_ref().take(OPENING_BYTES).read_to_end(&mut opening).context(ErrorKind::Io, CANNOT_READ)?;
    match Encoding::for_bom(&opening) {
        Some((encoding, length)) if encoding == UTF_8 => drop(opening.drain(..length)),
        Some((encoding, _)) => {
            file.read_to_end(&mut opening).context(ErrorKind::Io, CANNOT_READ)?;
            opening = encoding.decode(&opening).0.into_owned().into_bytes();
        }
        None if opening.starts_with(&[0x1f, 0x8b]) => return Err(malformed("it is compressed; unpack it first")),
        None => {}
    }
    let (start, extension) = (decode(&opening), file_name.rsplit('.').next().unwrap_or_default().to_lowercase());
    let mut filled = start.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
    let is_header = |line: &&str| line.split(DELIMITERS.map(char::from)).any(|name| SQL.contains(&&*field_name(name)));
    // A spreadsheet may have a title above its header.
    let lines_tried = if matches!(&*extension, "csv" | "tsv") { TITLE_LINES } else { 0 };
    let header = filled
        .clone()
        .take(lines_tried)
        .find(is_header)
        .or_else(|| filled.find(|line| !line.starts_with("sep=")))
        .unwrap_or_default();
    let names_sql = |delimiter: &u8| header.split(char::from(*delimiter)).any(|name| SQL.contains(&&*field_name(name)));
    let delimiter =
        DELIMITERS.into_iter().filter(names_sql).max_by_key(|delimiter| header.matches(char::from(*delimiter)).count());
    let line_end = if start.contains('\r') && !start.contains('\n') { b'\r' } else { b'\n' };
    let file = BufReader::new(Cursor::new(opening).chain(file));
    match (header.trim(), &*extension, delimiter) {
        (first, _, _) if opens_json(first) => Ok(json_items(file)),
        (first, ..) if first.starts_with('{') => Ok(json_lines(file, line_end)),
        (_, "json" | "jsonl" | "ndjson", _) => Ok(json_lines(file, line_end)),
        (first, "csv" | "tsv", None) if !first.is_empty() => {
            Err(malformed(format!("its header has no column named {}", SQL.join(", "))))
        }
        (_, extension, Some(delimiter)) if extension != "sql" => {
            Ok(table(file, if header.contains(char::from(delimiter)) { delimiter } else { b',' }, line_end))
        }
        _ => Ok(script(file, line_end)),
    }
}

fn decode(bytes: &[u8]) -> String {
    std::str::from_utf8(bytes)
        .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned(), str::to_owned)
}

fn lines(file: impl BufRead, line_end: u8) -> impl Iterator<Item = Result<(u64, String)>> {
    (1..)
        .zip(file.split(line_end))
        .map(|(number, line)| Ok((number, decode(&line.context(ErrorKind::Io, CANNOT_READ)?))))
}

/// An array, or an object over several lines. A log's line may start with a bracket too: `[INFO]`.
fn opens_json(line: &str) -> bool {
    line == "{"
        || line.strip_prefix('[').is_some_and(|rest| rest.trim_start().chars().next().is_none_or(|c| "{]".contains(c)))
}

fn entry(text: &str) -> Result<Option<Entry>> {
    Entry::of_json(&serde_json::from_str::<Json>(text).context(ErrorKind::InvalidParameter, "it is no JSON")?)
}

fn json_lines<'a>(file: impl BufRead + 'a, line_end: u8) -> Records<'a> {
    let filled = lines(file, line_end).filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.trim().is_empty()));
    Box::new(filled.map(move |line| line.map(|(number, text)| (number, entry(&text)))))
}

/// An array's items are numbered in the place of lines.
/// They are found by their brackets and parsed one by one, so that a bad one, or a file that is cut off, spoils no other.
fn json_items<'a>(file: impl BufRead + 'a) -> Records<'a> {
    let mut bytes = file.bytes();
    let next = move || {
        let (mut item, mut depth, mut is_in_text, mut is_escaped) = (Vec::new(), 0u64, false, false);
        for byte in bytes.by_ref() {
            let byte = match byte.context(ErrorKind::Io, CANNOT_READ) {
                Ok(byte) => byte,
                Err(error) => return Some(Err(error)),
            };
            match byte {
                _ if is_in_text => {
                    (is_in_text, is_escaped) = (is_escaped || byte != b'"', !is_escaped && byte == b'\\')
                }
                _ if item.is_empty() && (byte.is_ascii_whitespace() || b"[],".contains(&byte)) => continue,
                b',' | b']' if depth == 0 => break,
                b'"' => is_in_text = true,
                b'{' => depth += 1,
                b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            item.push(byte);
            if byte == b'}' && depth == 0 && !is_in_text {
                break;
            }
        }
        (!item.is_empty()).then_some(Ok(item))
    };
    Box::new((1..).zip(std::iter::from_fn(next)).map(|(number, item)| Ok((number, entry(&decode(&item?))))))
}

fn table<'a>(file: impl BufRead + 'a, delimiter: u8, line_end: u8) -> Records<'a> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .terminator(csv::Terminator::Any(line_end))
        .has_headers(false)
        .flexible(true)
        .from_reader(file);
    let mut header: Vec<String> = Vec::new();
    Box::new(reader.into_byte_records().filter_map(move |row| {
        let row = match row.context(ErrorKind::Io, CANNOT_READ) {
            Ok(row) => row,
            Err(error) => return Some(Err(error)),
        };
        let (line, cells): (_, Vec<String>) =
            (row.position().map_or(0, csv::Position::line), row.iter().map(decode).collect());
        if header.is_empty() || cells == header || cells.iter().all(|cell| cell.trim().is_empty()) {
            if cells.iter().any(|name| SQL.contains(&&*field_name(name))) {
                header = cells;
            }
            return None;
        }
        let entry = match cells.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
            true => Err(malformed(format!("it has {} fields, and the header {}", cells.len(), header.len()))),
            false => Entry::of_fields(header.iter().map(String::as_str).zip(cells)),
        };
        Some(Ok((line, entry)))
    }))
}

/// Statements are found by their lines, so that one stray quote does not swallow all that follow.
fn script<'a>(file: impl BufRead + 'a, line_end: u8) -> Records<'a> {
    let (mut lines, mut first_line, mut open) = (lines(file, line_end), 0, String::new());
    let next = move || {
        let (mut records, line) = (Vec::new(), lines.next());
        let mut close = |open: &mut String, first_line: u64| {
            let text = std::mem::take(open);
            let mut rest = text.as_str();
            while let Some((sql, after)) = split_first(rest, Dialect::Spark) {
                let line = first_line + text[..text.len() - rest.trim_start().len()].matches('\n').count() as u64;
                records.push(Ok((line, Ok(Some(Entry { sql: sql.to_owned(), ..Entry::default() })))));
                rest = after;
            }
        };
        match line {
            None if open.is_empty() => return None,
            None => close(&mut open, first_line),
            Some(Err(error)) => return Some(vec![Err(error)]),
            Some(Ok((number, line))) => {
                if starts_with(&line, &["select", "with"]) && is_whole(&open) {
                    close(&mut open, first_line);
                }
                if open.is_empty() {
                    first_line = number;
                }
                open += &line;
                open.push('\n');
                if line.trim_end().ends_with(';')
                    || (open.len() == line.len() + 1 && line.trim_start().starts_with("--"))
                {
                    close(&mut open, first_line);
                }
            }
        }
        Some(records)
    };
    Box::new(std::iter::from_fn(next).flatten())
}

fn starts_with(text: &str, words: &[&str]) -> bool {
    let first = text.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    words.iter().any(|word| first.eq_ignore_ascii_case(word))
}

/// Whether a query at the start of the next line would be a new statement.
fn is_whole(open: &str) -> bool {
    let last = open.split_whitespace().next_back().unwrap_or_default();
    open.matches('(').count() == open.matches(')').count()
        && !starts_with(last, &["all", "as", "distinct", "except", "intersect", "union"])
        && !(starts_with(open.trim_start(), &["create", "explain", "insert", "with"])
            && (last.ends_with(')') || !open.to_lowercase().contains("select")))
}
