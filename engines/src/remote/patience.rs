//! Pauses between the attempts at one request, and when to give up.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Patience {
    failing_since: Option<Instant>,
    pause: Duration,
}

impl Patience {
    /// Where nothing listens the server has most likely ended, and its statements with it. This long lets a proxy
    /// restart.
    pub const WITHOUT_A_LISTENER: Duration = Duration::from_secs(1);

    /// Waits for the next attempt, at least as long as the server `asked`. False if that would come more than `limit`
    /// after the first failure.
    pub async fn wait(&mut self, limit: Duration, asked: Option<Duration>) -> bool {
        let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let pause = self.pause.max(asked.unwrap_or_default());
        let is_in_time = failing_for.saturating_add(pause) <= limit;
        if is_in_time {
            sleep(pause).await;
        }
        is_in_time
    }
}
