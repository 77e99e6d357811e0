//! Writing a file in parts.

use std::fs::File;
use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload, PutPayloadMut, PutResult, UploadPart, WriteMultipart};
use tidegate_model::{Context, Error, ErrorKind, Result};
use tokio::runtime::Handle;

use super::object::{Action, Object};

/// Above the 5 MiB that S3 demands of a part.
const PART_SIZE: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 2;

/// The file appears only when [`Upload::finish`] succeeds. Dropping it discards what was sent.
#[derive(Debug)]
pub struct Upload {
    object: Object,
    /// A file smaller than a part waits here, to be sent in one request.
    start: PutPayloadMut,
    parts: Option<WriteMultipart>,
}

impl Upload {
    pub(super) fn new(object: Object) -> Self {
        Self { object, start: PutPayloadMut::new(), parts: None }
    }

    pub async fn put(&mut self, bytes: Bytes) -> Result<()> {
        if let Some(parts) = &mut self.parts {
            parts.wait_for_capacity(PARTS_AT_ONCE).await.map_err(|error| self.object.error(Action::Write, error))?;
            parts.put(bytes);
            return Ok(());
        }
        self.start.push(bytes);
        if self.start.content_length() >= PART_SIZE {
            let begun = self.object.store().await?.put_multipart(&self.object.address.path).await;
            let mut upload = begun.map_err(|error| self.failure(error))?;
            // The local store cleans up by itself.
            if self.object.address.bucket.is_some() {
                upload = Box::new(AbortOnDrop { open: Some(upload), runtime: Handle::current() });
            }
            let parts = self.parts.insert(WriteMultipart::new_with_chunk_size(upload, PART_SIZE));
            std::mem::take(&mut self.start).freeze().into_iter().for_each(|chunk| parts.put(chunk));
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        let written = match self.parts.take() {
            Some(parts) => parts.finish().await,
            None => {
                let whole = std::mem::take(&mut self.start).freeze();
                self.object.store().await?.put(&self.object.address.path, whole).await
            }
        };
        written.map_err(|error| self.failure(error))?;
        let Some(path) = self.object.location.strip_prefix("file://").map(PathBuf::from) else { return Ok(()) };
        // The local store does not sync, and a commit must not outlive its files in a power cut.
        let sync = move || path.ancestors().take(2).try_for_each(|path| File::open(path)?.sync_all());
        let subject = format!("cannot write {}", self.object.location);
        tokio::task::spawn_blocking(sync).await.context(ErrorKind::Internal, &subject)?.context(ErrorKind::Io, &subject)
    }

    fn failure(&self, error: object_store::Error) -> Error {
        self.object.error(Action::Write, error)
    }
}

/// A store keeps the parts of an unfinished upload, and bills for them, though no listing of files shows them.
#[derive(Debug)]
struct AbortOnDrop {
    open: Option<Box<dyn MultipartUpload>>,
    runtime: Handle,
}

fn closed() -> object_store::Error {
    object_store::Error::Generic { store: "upload", source: "it has ended".into() }
}

#[async_trait]
impl MultipartUpload for AbortOnDrop {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.open.as_mut().map_or_else(|| Box::pin(async { Err(closed()) }) as _, |upload| upload.put_part(part))
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        let completed = self.open.as_mut().ok_or_else(closed)?.complete().await?;
        self.open = None;
        Ok(completed)
    }

    /// Never fails, as its error would hide the one that led to it.
    async fn abort(&mut self) -> object_store::Result<()> {
        if let Some(upload) = self.open.take() {
            abort(upload).await;
        }
        Ok(())
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let Some(upload) = self.open.take() {
            self.runtime.spawn(abort(upload));
        }
    }
}

async fn abort(mut upload: Box<dyn MultipartUpload>) {
    if upload.abort().await.is_err() {
        tracing::warn!("left the parts of an unfinished upload behind");
    }
}
