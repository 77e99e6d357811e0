//! Writing a file in parts.

use std::fs::File;
use std::path::PathBuf;

use bytes::Bytes;
use object_store::buffered::BufWriter;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::io::AsyncWriteExt;

use super::Object;

/// Above the 5 MiB that S3 demands of a part.
const PART_SIZE: usize = 8 << 20;

/// The file appears only when [`Upload::finish`] succeeds.
#[derive(Debug)]
pub struct Upload {
    object: Object,
    writer: BufWriter,
}

impl Upload {
    pub(super) fn new(object: Object) -> Self {
        let writer =
            BufWriter::with_capacity(object.store.clone(), object.path.clone(), PART_SIZE).with_max_concurrency(2);
        Self { object, writer }
    }

    pub async fn put(&mut self, bytes: Bytes) -> Result<()> {
        self.writer.put(bytes).await.map_err(|error| self.object.error("write", error))
    }

    pub async fn finish(mut self) -> Result<()> {
        let subject = format!("cannot write {}", self.object.location);
        if let Err(error) = self.writer.shutdown().await {
            return Err(match error.downcast::<object_store::Error>() {
                Ok(error) => self.object.error("write", error),
                Err(error) => ErrorKind::Io.error(format!("{subject}: {error}")),
            });
        }
        let Some(path) = self.object.location.strip_prefix("file://").map(PathBuf::from) else { return Ok(()) };
        // The local store does not sync, and a commit must not outlive its files in a power cut.
        let sync = move || path.ancestors().take(2).try_for_each(|path| File::open(path)?.sync_all());
        tokio::task::spawn_blocking(sync).await.context(ErrorKind::Internal, &subject)?.context(ErrorKind::Io, &subject)
    }
}
