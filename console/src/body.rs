//! Reading a request's body, within limits of size and time.

use std::time::Duration;

use axum::body::Body;
use futures::TryStreamExt;
use tidegate_config::Limits;
use tidegate_model::{Context, ErrorKind, Result};

/// Few requests are read at once, so each must be quick.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn read(body: Body, limits: &Limits) -> Result<Vec<u8>> {
    let read = async {
        let (mut chunks, mut body) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await.context(ErrorKind::Protocol, "cannot read the body")? {
            limits.check_body(body.len() + chunk.len())?;
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    };
    let patience = PATIENCE.min(limits.stall_timeout);
    let subject = format!("the body has not come within {patience:?}");
    tokio::time::timeout(patience, read).await.context(ErrorKind::Protocol, subject)?
}
