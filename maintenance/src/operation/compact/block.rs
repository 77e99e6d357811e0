//! Blocks of sorted rows, kept in memory while the budget lasts and on disk after that.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};

use arrow::array::RecordBatch;
use arrow::buffer::MutableBuffer;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use tidegate_config::MaintenanceSettings;
use tidegate_model::{ByteSize, Context, ErrorKind, Result};

use super::packing::{pack, unpack};

/// A spill file's space is freed with its last block, so smaller files give it back sooner.
const SPILL_FILE_BYTES: u64 = 4 << 30;

pub(super) struct Block {
    pub last_key: Box<[u8]>,
    pub weight: usize,
    place: Place,
}

enum Place {
    Memory { rows: RecordBatch, resident: Arc<AtomicUsize> },
    Disk { file: Arc<File>, offset: u64, length: usize, schema: SchemaRef, rows: usize },
}

pub(super) struct BlockStore {
    resident: Arc<AtomicUsize>,
    resident_limit: usize,
    folder: PathBuf,
    spill_limit: ByteSize,
    /// The file that each thread is filling, and its length: writes to one file wait for each other. They have no names,
    /// so nothing is left of them however the process ends.
    spill: Mutex<HashMap<ThreadId, (Weak<File>, u64)>>,
    spilled: AtomicU64,
}

impl BlockStore {
    pub fn new(resident_limit: usize, settings: &MaintenanceSettings) -> Self {
        let (folder, spill_limit) = (settings.spill_dir.clone(), settings.spill_limit);
        Self {
            resident: Arc::default(),
            resident_limit,
            folder,
            spill_limit,
            spill: Mutex::default(),
            spilled: AtomicU64::new(0),
        }
    }

    pub fn bytes_spilled(&self) -> u64 {
        self.spilled.load(Relaxed)
    }

    pub fn keep(&self, rows: RecordBatch, last_key: &[u8], weight: usize) -> Result<Block> {
        let bytes = rows.get_array_memory_size();
        let place = if self.resident.fetch_add(bytes, Relaxed) + bytes <= self.resident_limit {
            Place::Memory { rows, resident: self.resident.clone() }
        } else {
            self.resident.fetch_sub(bytes, Relaxed);
            self.spill(&rows).context(ErrorKind::Io, format_args!("cannot spill to {}", self.folder.display()))?
        };
        if self.bytes_spilled() > self.spill_limit.0 {
            let error = ErrorKind::OutOfSpillSpace.error(format!("the sort spills more than {}", self.spill_limit));
            return Err(error.under("maintenance.spill_limit").with_hint("Raise it, or lower the policy's part_size."));
        }
        Ok(Block { last_key: last_key.into(), weight, place })
    }

    fn spill(&self, rows: &RecordBatch) -> Result<Place, Box<dyn std::error::Error>> {
        let bytes = pack(rows)?;
        let (file, offset) = self.reserve(bytes.len() as u64)?;
        file.write_all_at(&bytes, offset)?;
        self.spilled.fetch_add(bytes.len() as u64, Relaxed);
        Ok(Place::Disk { file, offset, length: bytes.len(), schema: rows.schema(), rows: rows.num_rows() })
    }

    fn reserve(&self, length: u64) -> std::io::Result<(Arc<File>, u64)> {
        let mut spills = self.spill.lock();
        let spill = spills.entry(thread::current().id()).or_default();
        let (file, offset) = match spill.0.upgrade().filter(|_| spill.1 < SPILL_FILE_BYTES) {
            Some(file) => (file, spill.1),
            None => {
                std::fs::create_dir_all(&self.folder)?;
                (Arc::new(tempfile::tempfile_in(&self.folder)?), 0)
            }
        };
        *spill = (Arc::downgrade(&file), offset + length);
        Ok((file, offset))
    }
}

impl Block {
    pub fn load(&self) -> Result<RecordBatch> {
        const SUBJECT: &str = "cannot read spilled rows back";
        match &self.place {
            Place::Memory { rows, .. } => Ok(rows.clone()),
            Place::Disk { file, offset, length, schema, rows } => {
                let mut bytes = MutableBuffer::from_len_zeroed(*length);
                file.read_exact_at(bytes.as_slice_mut(), *offset).context(ErrorKind::Io, SUBJECT)?;
                unpack(bytes.into(), schema, *rows).context(ErrorKind::Corrupt, SUBJECT)
            }
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Self::Memory { rows, resident } = self {
            resident.fetch_sub(rows.get_array_memory_size(), Relaxed);
        }
    }
}
