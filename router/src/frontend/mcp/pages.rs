//! A result as pages of JSON rows, in memory while they are few and then on disk.

use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;

use arrow::array::RecordBatch;
use serde_json::Value as Json;
use tempfile::SpooledTempFile;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_sql::Zone;
use tidegate_sql::text::exact_json;

const IN_MEMORY: usize = 1 << 20;
const SPOOLING: &str = "cannot keep the result";

#[derive(Clone, Copy)]
pub struct Limits {
    pub page_rows: usize,
    pub page_bytes: usize,
    pub pages: usize,
    pub bytes: u64,
}

pub struct Pages {
    pub limits: Limits,
    file: SpooledTempFile,
    pub all: Vec<Page>,
    /// Whether the result has rows that are in no page.
    pub is_truncated: bool,
}

#[derive(Clone)]
pub struct Page {
    bytes: Range<u64>,
    pub rows: usize,
    pub has_cut_values: bool,
}

impl Pages {
    pub fn new(limits: Limits) -> Self {
        let first = Page { bytes: 0..0, rows: 0, has_cut_values: false };
        Self { limits, file: SpooledTempFile::new(IN_MEMORY), all: vec![first], is_truncated: false }
    }

    pub fn rows(&self) -> usize {
        self.all.iter().map(|page| page.rows).sum()
    }

    pub fn add(&mut self, batch: &RecordBatch, zone: &Zone) -> Result<()> {
        let writers = batch.columns().iter().map(|column| exact_json(column, zone)).collect::<Result<Vec<_>>>()?;
        let (mut cells, mut text) = (vec![Vec::new(); writers.len()], Vec::new());
        for row in 0..batch.num_rows() {
            for (cell, write) in cells.iter_mut().zip(&writers) {
                cell.clear();
                write(row, cell);
            }
            let is_cut = shorten(&mut cells, self.limits.page_bytes);
            let line = [&b",["[..], &cells.join(&b',')[..], b"]"].concat();
            let Some(page) = self.page_for(line.len() as u64) else {
                self.is_truncated = true;
                break;
            };
            page.bytes.end += line.len() as u64;
            (page.rows, page.has_cut_values) = (page.rows + 1, page.has_cut_values || is_cut);
            text.extend(line);
        }
        self.file.write_all(&text).context(ErrorKind::Io, SPOOLING)
    }

    /// None if the limits leave no room for such a row.
    fn page_for(&mut self, bytes: u64) -> Option<&mut Page> {
        let (last, limits) = (self.all.last()?, self.limits);
        let end = last.bytes.end;
        if last.rows > 0 && end + bytes > limits.bytes {
            return None;
        }
        if last.rows > 0 && (last.rows >= limits.page_rows || end + bytes - last.bytes.start > limits.page_bytes as u64)
        {
            (self.all.len() < limits.pages)
                .then(|| self.all.push(Page { bytes: end..end, rows: 0, has_cut_values: false }))?;
        }
        self.all.last_mut()
    }

    pub fn read(&mut self, page: &Page) -> Result<Json> {
        let mut text = vec![0; (page.bytes.end - page.bytes.start) as usize];
        let read = self.file.seek(SeekFrom::Start(page.bytes.start)).and_then(|_| self.file.read_exact(&mut text));
        read.context(ErrorKind::Io, SPOOLING)?;
        let rows = [b"[", text.get(1..).unwrap_or_default(), b"]"].concat();
        serde_json::from_slice(&rows).context(ErrorKind::TooComplex, "cannot write the rows as JSON")
    }
}

/// Makes a row fit a page, by turning its longest values into the start of their text. True if it did.
fn shorten(cells: &mut [Vec<u8>], page_bytes: usize) -> bool {
    let room = page_bytes.saturating_sub(cells.len() + 2);
    if cells.iter().map(Vec::len).sum::<usize>() <= room {
        return false;
    }
    let share = (room / cells.len().max(1)).max(32);
    let (mut is_cut, long) = (false, cells.iter_mut().filter(|cell| cell.len() > share));
    for cell in long {
        let mut text = serde_json::from_slice::<String>(cell).unwrap_or_else(|_| String::from_utf8_lossy(cell).into());
        while cell.len() > share {
            text.truncate(text.floor_char_boundary(text.len().min(share) * 7 / 8));
            *cell = Json::from(format!("{text}…")).to_string().into_bytes();
        }
        is_cut = true;
    }
    is_cut
}
