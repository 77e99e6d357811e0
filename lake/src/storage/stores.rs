//! Which store serves a location.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use tidegate_model::{Context, Error, ErrorKind, Result};

#[derive(Debug, Clone)]
pub struct Stores {
    local: Arc<dyn ObjectStore>,
}

impl Default for Stores {
    fn default() -> Self {
        Self::with_local(Arc::new(LocalFileSystem::new()))
    }
}

impl Stores {
    /// Serves `file://` locations from `local`, such as a store that injects faults.
    pub fn with_local(local: Arc<dyn ObjectStore>) -> Self {
        Self { local }
    }

    pub(super) fn locate(&self, location: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let Some(path) = location.strip_prefix("file://") else {
            let error = Error::unsupported(format_args!("the storage of {location}"));
            return Err(error.with_hint("If the files have moved, map their prefix in the catalog's `mounts`."));
        };
        // Iceberg's locations are not percent-encoded, so the path is taken as it is.
        Ok((self.local.clone(), Path::parse(path).context(ErrorKind::Unsupported, location)?))
    }
}
