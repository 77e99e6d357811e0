//! The runtime that plans and runs queries, apart from the one that serves sockets.
//!
//! Work starts at once, and is boxed: these futures are large, and each one that held another would copy it.

use futures::FutureExt;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

/// Passes over the deepest expression that the parser admits recurse this far. Untouched stack costs no memory.
pub const STACK_SIZE: usize = 256 << 20;

#[derive(Debug)]
pub(crate) struct Compute {
    pub handle: Handle,
    runtime: Option<Runtime>,
}

impl Compute {
    pub fn new() -> Result<Self> {
        let runtime =
            Builder::new_multi_thread().thread_name("query").thread_stack_size(STACK_SIZE).enable_all().build();
        let runtime = runtime.context(ErrorKind::Internal, "cannot start the query threads")?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// Stops the work if the caller goes away. A panic in it fails only this call.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        AbortOnDropHandle::new(self.handle.spawn(work.boxed())).map(outcome)
    }

    /// For work that must end cleanly, whatever its caller does.
    pub fn run_to_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.handle.spawn(work.boxed()).map(outcome)
    }
}

fn outcome<T>(ended: Result<Result<T>, JoinError>) -> Result<T> {
    ended.context(ErrorKind::Internal, "the statement failed")?
}

impl Drop for Compute {
    fn drop(&mut self) {
        // Waiting for its threads is not allowed inside another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
