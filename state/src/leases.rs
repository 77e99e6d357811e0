//! Leases on tables. They only avoid duplicate work: safety rests on commit validation.

use tidegate_model::{ErrorKind, Result};
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::{State, micros, stored};

/// Renewed in the background while it is held. One that is dropped without [`Lease::release`] runs out.
#[derive(Debug)]
pub struct Lease {
    state: State,
    token: String,
    renewal: JoinHandle<()>,
}

impl State {
    /// Takes the lease if it is free, has run out, or belongs to a process on this machine that is dead.
    pub async fn take_lease(&self, table: Uuid) -> Result<Lease> {
        let holder = sqlx::query_as("SELECT token, machine, process FROM leases WHERE table_uuid = $1");
        let holder: Option<(String, String, i64)> =
            stored(holder.bind(table.to_string()).fetch_optional(&self.pool).await)?;
        let abandoned = holder.as_ref().filter(|(_, machine, process)| *machine == this_machine() && is_dead(*process));
        let token = self.host.entropy.uuid().to_string();
        let take = "INSERT INTO leases VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (table_uuid) DO UPDATE SET
                token = excluded.token, machine = excluded.machine, process = excluded.process, expires_at = excluded.expires_at
            WHERE leases.expires_at < $6 OR leases.token = $7";
        let take = sqlx::query(take)
            .bind(table.to_string())
            .bind(&token)
            .bind(this_machine())
            .bind(i64::from(std::process::id()))
            .bind(self.now() + micros(self.settings.lease_term))
            .bind(self.now())
            .bind(abandoned.map_or("", |(token, ..)| token));
        if stored(take.execute(&self.pool).await)?.rows_affected() == 0 {
            let holder =
                holder.map_or("another process".into(), |(_, machine, id)| format!("process {id} on {machine}"));
            return Err(ErrorKind::Busy.error(format!("{holder} is maintaining it now")));
        }
        Ok(Lease { state: self.clone(), token: token.clone(), renewal: tokio::spawn(renew(self.clone(), token)) })
    }
}

async fn renew(state: State, token: String) {
    let term = state.settings.lease_term;
    loop {
        tokio::time::sleep(term / 3).await;
        let extend = sqlx::query("UPDATE leases SET expires_at = $1 WHERE token = $2");
        if let Err(error) = extend.bind(state.now() + micros(term)).bind(&token).execute(&state.pool).await {
            tracing::warn!("cannot renew a lease: {error}");
        }
    }
}

impl Lease {
    pub async fn release(self) {
        let delete = sqlx::query("DELETE FROM leases WHERE token = $1").bind(&self.token);
        if let Err(error) = delete.execute(&self.state.pool).await {
            tracing::warn!("cannot release a lease, which will run out instead: {error}");
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

fn this_machine() -> String {
    whoami::hostname().unwrap_or_default()
}

fn is_dead(process: i64) -> bool {
    let Some(pid) = i32::try_from(process).ok().and_then(rustix::process::Pid::from_raw) else { return true };
    // A killed process that its parent has not yet waited for still answers signals.
    let status = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let is_zombie = status.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('Z'));
    is_zombie || rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
}
