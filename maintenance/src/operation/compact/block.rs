//! Blocks of sorted rows, kept in memory while the budget lasts and as Arrow IPC on disk after that.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use arrow::array::RecordBatch;
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use parking_lot::Mutex;
use tidegate_model::{Context, ErrorKind, Result};

/// A spill file's space is freed with its last block, so smaller files give it back sooner.
const SPILL_FILE_BYTES: u64 = 4 << 30;

pub(super) struct Block {
    pub last_key: Box<[u8]>,
    pub weight: usize,
    place: Place,
}

enum Place {
    Memory { rows: RecordBatch, resident: Arc<AtomicUsize> },
    Disk { file: Arc<File>, offset: u64, length: usize },
}

pub(super) struct BlockStore {
    resident: Arc<AtomicUsize>,
    resident_limit: usize,
    folder: PathBuf,
    /// The file being filled, and its length. It has no name, so nothing is left of it however the process ends.
    spill: Mutex<(std::sync::Weak<File>, u64)>,
    spilled: AtomicU64,
}

impl BlockStore {
    pub fn new(resident_limit: usize, folder: PathBuf) -> Self {
        Self { resident: Arc::default(), resident_limit, folder, spill: Mutex::default(), spilled: AtomicU64::new(0) }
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
            self.spill(&rows, bytes)
                .context(ErrorKind::Io, format_args!("cannot spill to {}", self.folder.display()))?
        };
        Ok(Block { last_key: last_key.into(), weight, place })
    }

    fn spill(&self, rows: &RecordBatch, size: usize) -> Result<Place, Box<dyn std::error::Error>> {
        let mut writer = StreamWriter::try_new(Vec::with_capacity(size + size / 8), rows.schema_ref())?;
        writer.write(rows)?;
        let bytes = writer.into_inner()?;
        let (file, offset) = self.reserve(bytes.len() as u64)?;
        file.write_all_at(&bytes, offset)?;
        self.spilled.fetch_add(bytes.len() as u64, Relaxed);
        Ok(Place::Disk { file, offset, length: bytes.len() })
    }

    fn reserve(&self, length: u64) -> std::io::Result<(Arc<File>, u64)> {
        let mut spill = self.spill.lock();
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
            Place::Disk { file, offset, length } => {
                let mut bytes = MutableBuffer::from_len_zeroed(*length);
                file.read_exact_at(bytes.as_slice_mut(), *offset).context(ErrorKind::Io, SUBJECT)?;
                let rows =
                    StreamDecoder::new().decode(&mut Buffer::from(bytes)).context(ErrorKind::Corrupt, SUBJECT)?;
                rows.ok_or("they are cut short").context(ErrorKind::Corrupt, SUBJECT)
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
