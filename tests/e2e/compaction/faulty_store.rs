//! The local file system, with a hook on each data file that is written.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::*;
use tidegate_lake::Lake;
use tidegate_lake::storage::Stores;
use tidegate_maintenance::Maintainer;
use tidegate_model::Host;

use super::fixture::Fixture;

type Hook = Box<dyn Fn(Bytes) -> BoxFuture<'static, Result<Bytes>> + Send + Sync>;

struct FaultyStore {
    files: LocalFileSystem,
    hook: Hook,
}

impl Fixture {
    /// A maintainer that stores what `hook` makes of each new data file.
    pub fn maintainer_with<F>(&self, hook: impl Fn(Bytes) -> F + Send + Sync + 'static) -> Maintainer
    where
        F: Future<Output = Result<Bytes>> + Send + 'static,
    {
        let store = FaultyStore { files: LocalFileSystem::new(), hook: Box::new(move |bytes| Box::pin(hook(bytes))) };
        let lake = Lake::open_on(&self.site.config(), Host::system(), Stores::with_local(Arc::new(store))).unwrap();
        Maintainer::new(&self.site.config(), Arc::new(lake), self.state.clone())
    }
}

impl Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FaultyStore")
    }
}

impl Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(self, f)
    }
}

#[async_trait::async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, mut payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        if path.extension() == Some("parquet") {
            payload = (self.hook)(payload.into()).await?.into();
        }
        self.files.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.files.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, options).await
    }
}
