//! Appending row groups to a job's files, and choosing where one file ends and the next starts.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tidegate_lake::manifest::FileEntry;
use tidegate_lake::partition::Partition;
use tidegate_lake::write::{DataFileWriter, FileFormat};
use tidegate_model::Result;

use super::row_group::{FileSlot, RowGroup};
use crate::crew::Crew;
use crate::layout::cells::LONGEST_FILE;

/// What a job's files have in common.
pub(super) struct Destination<'a> {
    pub format: &'a Arc<FileFormat>,
    pub partition: &'a Partition,
    pub run_name: String,
    pub target_file_size: u64,
    pub sort_order_id: Option<i32>,
    /// Every file that was started, to delete after a failure.
    pub locations: &'a Mutex<Vec<String>>,
}

pub(super) struct Output<'a> {
    crew: &'a Crew,
    destination: Destination<'a>,
    open: Option<DataFileWriter>,
    open_bytes: u64,
    last_value: Option<Box<[u8]>>,
    last_slot: Option<FileSlot>,
    finished: Vec<Arc<FileEntry>>,
    copies: Copies,
}

/// By the path of a new file, its row groups that were copied.
pub(super) type Copies = HashMap<String, Vec<usize>>;

impl<'a> Output<'a> {
    pub fn new(crew: &'a Crew, destination: Destination<'a>) -> Self {
        let (open, open_bytes, last_value, last_slot, finished, copies) = Default::default();
        Self { crew, destination, open, open_bytes, last_value, last_slot, finished, copies }
    }

    pub fn append(&mut self, groups: Vec<RowGroup>) -> Result<()> {
        for group in groups {
            if self.ends_before(&group) {
                self.close()?;
            }
            let mut file = self.open.take().map_or_else(|| self.create(), Ok)?;
            if group.is_copied {
                self.copies.entry(file.location().to_owned()).or_default().push(file.row_groups());
            }
            self.crew.wait(file.append(group.encoded))?;
            self.open = Some(file);
            self.open_bytes += group.bytes;
            (self.last_value, self.last_slot) = (group.ends.map(|[_, last]| last), group.file);
        }
        Ok(())
    }

    /// A file ends as near to the target as it can, but splits one value's rows only to stay below 1.75 times that.
    /// One that a tree planned ends there, unless it would be oversized.
    fn ends_before(&self, group: &RowGroup) -> bool {
        let target = self.destination.target_file_size;
        match (&group.ends, group.file) {
            (_, planned) if planned != self.last_slot => true,
            (_, Some(FileSlot { is_large: false, .. })) => (self.open_bytes + group.bytes) / 19 > target / 10,
            (Some([first, _]), None) if Some(first) == self.last_value.as_ref() => {
                (self.open_bytes + group.bytes) as f64 > target as f64 * LONGEST_FILE
            }
            _ => self.open_bytes + group.bytes / 2 > target,
        }
    }

    fn create(&self) -> Result<DataFileWriter> {
        let Destination { format, partition, run_name, locations, .. } = &self.destination;
        let file = format.create_file(partition, &format!("{run_name}-{:05}", self.finished.len()))?;
        locations.lock().push(file.location().to_owned());
        Ok(file)
    }

    fn close(&mut self) -> Result<()> {
        if let Some(file) = self.open.take() {
            let sort_order_id = self.destination.sort_order_id;
            self.finished.push(Arc::new(FileEntry { sort_order_id, ..self.crew.wait(file.finish())? }));
        }
        self.open_bytes = 0;
        Ok(())
    }

    pub fn finish(mut self) -> Result<(Vec<Arc<FileEntry>>, Copies)> {
        self.close()?;
        Ok((self.finished, self.copies))
    }
}
