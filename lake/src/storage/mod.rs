//! Files by their Iceberg locations, on `object_store`.

mod stores;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tidegate_model::{Error, ErrorKind, Result};

pub use stores::Stores;
pub use upload::Upload;

/// The files of one table, or of one catalog. Locations are as metadata has them; mounts apply here and nowhere else.
#[derive(Debug, Clone)]
pub struct Storage {
    stores: Stores,
    /// Longest prefix first.
    mounts: Arc<[(String, String)]>,
}

/// A file in a store.
#[derive(Debug, Clone)]
pub(crate) struct Object {
    store: Arc<dyn ObjectStore>,
    path: Path,
    /// After mounts.
    location: String,
}

impl Storage {
    pub fn new(stores: Stores, mounts: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut mounts: Vec<_> = mounts.into_iter().map(|(prefix, target)| (canonical(&prefix), target)).collect();
        mounts.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        Self { stores, mounts: mounts.into() }
    }

    /// Where the file really is, in one spelling.
    pub fn resolve(&self, location: &str) -> String {
        let location = canonical(location);
        let mounted = self.mounts.iter().find_map(|(prefix, target)| {
            let rest = location.strip_prefix(prefix)?;
            (prefix.ends_with('/') || rest.is_empty() || rest.starts_with('/'))
                .then(|| canonical(&format!("{target}{rest}")))
        });
        mounted.unwrap_or(location)
    }

    /// The file's path, if it is on this machine.
    pub fn local_path(&self, location: &str) -> Option<String> {
        self.resolve(location).strip_prefix("file://").map(str::to_owned)
    }

    pub fn is_under(&self, location: &str, folder: &str) -> bool {
        self.resolve(location).starts_with(&self.resolve(&format!("{}/", folder.trim_end_matches('/'))))
    }

    pub(crate) fn object(&self, location: &str) -> Result<Object> {
        let location = self.resolve(location);
        let (store, path) = self.stores.locate(&location)?;
        Ok(Object { store, path, location })
    }

    pub async fn read(&self, location: &str) -> Result<Bytes> {
        let object = self.object(location)?;
        let read = async { object.store.get(&object.path).await?.bytes().await };
        read.await.map_err(|error| object.error("read", error))
    }

    /// Writes a whole file, durably.
    pub async fn write(&self, location: &str, bytes: Bytes) -> Result<()> {
        let mut upload = self.upload(location)?;
        upload.put(bytes).await?;
        upload.finish().await
    }

    pub fn upload(&self, location: &str) -> Result<Upload> {
        self.object(location).map(Upload::new)
    }

    /// A file that is already gone counts as deleted.
    pub async fn delete(&self, location: &str) -> Result<()> {
        let object = self.object(location)?;
        match object.store.delete(&object.path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(object.error("delete", error)),
        }
    }

    /// Deletes files that no commit refers to. One that stays behind is only an orphan.
    pub async fn discard(&self, locations: &[String]) {
        for location in locations {
            if let Err(error) = self.delete(location).await {
                tracing::warn!("left an unused file behind: {error}");
            }
        }
    }
}

impl Object {
    /// Nearby ranges are fetched in one request.
    pub(crate) async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let parts = self.store.get_ranges(&self.path, ranges).await.map_err(|error| self.error("read", error))?;
        if parts.iter().zip(ranges).any(|(part, range)| part.len() as u64 != range.end - range.start) {
            return Err(ErrorKind::Corrupt.error(format!("{} is shorter than its metadata says", self.location)));
        }
        Ok(parts)
    }

    pub(crate) fn location(&self) -> &str {
        &self.location
    }

    fn error(&self, action: &str, error: object_store::Error) -> Error {
        use object_store::Error::*;
        let location = &self.location;
        match error {
            NotFound { .. } if action == "read" => {
                ErrorKind::MissingFile.error(format!("the file {location} is missing"))
            }
            PermissionDenied { .. } | Unauthenticated { .. } => {
                ErrorKind::PermissionDenied.error(format!("no permission to {action} {location}: {error}"))
            }
            _ => ErrorKind::Io.error(format!("cannot {action} {location}: {error}")),
        }
    }
}

/// `s3`, `s3a` and `s3n` are one scheme, as are `file:/`, `file:///` and a bare path.
fn canonical(location: &str) -> String {
    if let Some(rest) = location.strip_prefix("s3a://").or_else(|| location.strip_prefix("s3n://")) {
        return format!("s3://{rest}");
    }
    let path = location.strip_prefix("file://localhost").or_else(|| location.strip_prefix("file:")).unwrap_or(location);
    if !path.starts_with('/') {
        return location.to_owned();
    }
    let mut path = path.to_owned();
    while path.contains("//") {
        path = path.replace("//", "/");
    }
    format!("file://{path}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_mount_applies_at_a_folder_boundary() {
        let mounts =
            [("hdfs://h/", "file:///a/"), ("hdfs://h/x", "file:///b"), ("/old/", "s3://c/"), ("data/", "file:///d/")];
        let storage = Storage::new(Stores::default(), mounts.map(|(from, to)| (from.to_owned(), to.to_owned())));
        assert_eq!(storage.resolve("hdfs://h/x/f"), "file:///b/f");
        assert_eq!(storage.resolve("hdfs://h/xy/f"), "file:///a/xy/f");
        assert_eq!(storage.resolve("file:/old/f"), "s3://c/f");
        assert_eq!(storage.resolve("data/t//f"), "file:///d/t/f");
        assert!(storage.is_under("s3a://b/t/f", "s3://b/t") && !storage.is_under("s3://b/t-backup/f", "s3://b/t"));
    }
}
