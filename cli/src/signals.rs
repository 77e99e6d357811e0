//! Ctrl-C and SIGTERM.

use tidegate_model::{Context, ErrorKind, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::output;

/// The first signal cancels the token, so that work can end cleanly. The second ends the process at once.
pub fn stop_token() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).context(ErrorKind::Io, "cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let token = CancellationToken::new();
    let stop = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if stop.is_cancelled() {
                output::remark("error: stopped by a second signal");
                std::process::exit(1);
            }
            stop.cancel();
        }
    });
    Ok(token)
}
