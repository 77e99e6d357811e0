//! Reading data files in pieces that threads can share, and taking the checksum of all that is read.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::try_join_all;
use parking_lot::Mutex;
use tidegate_lake::manifest::FileEntry;
use tidegate_lake::scan::{DeletedRows, FileReader, Footer, ReadSchema};
use tidegate_lake::write::{EncodedRowGroup, FileFormat};
use tidegate_model::Result;

use super::budget::{Budget, weight};
use super::checksum::Checksum;
use crate::crew::Crew;

/// An object store takes long to answer, however little is asked.
const REQUESTS_AT_ONCE: usize = 16;

/// Neighbouring row groups of one file.
pub(super) struct Piece {
    file: Arc<FileEntry>,
    row_groups: Range<usize>,
    /// Decompressed, but still encoded.
    plain_bytes: usize,
    largest_row_group: usize,
    /// It is one row group, which is taken as it is stored.
    pub is_copied: bool,
}

pub(super) struct Input<'a> {
    pub crew: &'a Crew,
    pub budget: Budget,
    pub schema: &'a Arc<ReadSchema>,
    pub format: &'a FileFormat,
    pub deleted: &'a DeletedRows,
    pub checksum: Mutex<Checksum>,
}

impl Input<'_> {
    /// The files' pieces in order, and as many threads as can read them at once. `copied` picks a file's row groups to copy.
    pub fn pieces(
        &self,
        files: &[Arc<FileEntry>],
        copied: impl Fn(&FileEntry, &Footer) -> Vec<usize>,
    ) -> Result<(Vec<Piece>, Crew)> {
        let mut pieces = Vec::new();
        for files in files.chunks(REQUESTS_AT_ONCE) {
            self.crew.check()?;
            let footers = self.crew.wait(try_join_all(files.iter().map(|file| self.schema.footer(file))))?;
            for (file, footer) in files.iter().zip(footers) {
                pieces.extend(self.pieces_of(file, &footer, &copied(file, &footer)));
            }
        }
        let largest = pieces.iter().map(|piece| piece.largest_row_group).max().unwrap_or(0);
        Ok((pieces, self.crew.of(self.budget.readers(largest))))
    }

    fn pieces_of(&self, file: &Arc<FileEntry>, footer: &Footer, copied: &[usize]) -> Vec<Piece> {
        let mut pieces: Vec<Piece> = Vec::new();
        for (index, group) in footer.metadata.row_groups().iter().enumerate() {
            let [plain_bytes, stored] = [group.total_byte_size(), group.compressed_size()].map(|n| n.max(0) as usize);
            let is_copied = copied.contains(&index);
            let has_room = |last: &Piece| last.plain_bytes + plain_bytes <= self.budget.run_bytes / 4;
            match pieces.last_mut().filter(|last| !is_copied && !last.is_copied && has_room(last)) {
                Some(last) => {
                    last.row_groups.end += 1;
                    last.plain_bytes += plain_bytes;
                    last.largest_row_group = last.largest_row_group.max(stored);
                }
                None => {
                    let (file, row_groups) = (file.clone(), index..index + 1);
                    pieces.push(Piece { file, row_groups, plain_bytes, largest_row_group: stored, is_copied });
                }
            }
        }
        pieces
    }

    /// Neighbouring pieces, in bundles that hold about a run's worth of rows. One that is copied stays by itself.
    pub fn bundles(&self, pieces: Vec<Piece>) -> Vec<Vec<Piece>> {
        let (mut bundles, mut bytes) = (Vec::<Vec<Piece>>::new(), 0);
        for piece in pieces {
            bytes += piece.plain_bytes;
            let fits = !piece.is_copied && bytes <= self.budget.run_bytes / 2;
            match bundles.last_mut().filter(|bundle| fits && !bundle[0].is_copied) {
                Some(bundle) => bundle.push(piece),
                None => {
                    bytes = piece.plain_bytes;
                    bundles.push(vec![piece]);
                }
            }
        }
        bundles
    }

    pub fn copy(&self, piece: &Piece) -> Result<EncodedRowGroup> {
        let (group, hash) = self.crew.wait(self.format.copy(self.schema, &piece.file, piece.row_groups.start))?;
        *self.checksum.lock() += Checksum::of_stored(group.rows(), hash);
        Ok(group)
    }

    pub fn read(
        &self,
        mut pieces: impl Iterator<Item = Piece>,
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        while let readers = self.fetch_some(&mut pieces)?
            && !readers.is_empty()
        {
            for mut reader in readers {
                while let Some(batch) = self.crew.wait(reader.next_batch())? {
                    self.crew.check()?;
                    let checksum = Checksum::of(&batch)?;
                    *self.checksum.lock() += checksum;
                    if batch.num_rows() > 0 {
                        take(batch)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes small pieces several at a time.
    fn fetch_some(&self, pieces: &mut impl Iterator<Item = Piece>) -> Result<Vec<FileReader>> {
        let open = async |piece: Piece| {
            let reader = self.schema.read(&piece.file, &self.format.arrow_schema, Some(piece.row_groups)).await?;
            let mut reader = reader.without(self.deleted.of(&piece.file));
            reader.fetch().await.map(|_| reader)
        };
        let (mut fetches, mut bytes) = (Vec::new(), 0);
        while fetches.len() < REQUESTS_AT_ONCE
            && bytes <= self.budget.run_bytes / 8
            && let Some(piece) = pieces.next()
        {
            bytes += piece.largest_row_group;
            fetches.push(open(piece));
        }
        self.crew.wait(try_join_all(fetches))
    }

    /// Hands the pieces' rows over a run's worth at a time.
    pub fn read_in_loads(
        &self,
        pieces: impl Iterator<Item = Piece>,
        mut take: impl FnMut(Vec<RecordBatch>) -> Result<()>,
    ) -> Result<()> {
        let (mut load, mut bytes) = (Vec::new(), 0);
        self.read(pieces, |batch| {
            bytes += weight(&batch);
            load.push(batch);
            if bytes < self.budget.run_bytes {
                return Ok(());
            }
            bytes = 0;
            take(std::mem::take(&mut load))
        })?;
        if load.is_empty() { Ok(()) } else { take(load) }
    }
}
