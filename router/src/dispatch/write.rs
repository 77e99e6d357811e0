//! Running a statement that may change something. Once it has been sent to an engine, it is never sent again.

use futures::{StreamExt, TryStreamExt, stream};
use tidegate_engines::{Answer, Caller, Prepared, Work};
use tidegate_model::{ByteSize, Error, ErrorKind, Result};

use super::{Deadline, Dispatch};
use crate::native::client_schema;
use crate::rows::{Flow, conform};

/// The rows of a procedure are held until it has ended, since until then it is not known to have worked.
const LARGEST_REPORT: ByteSize = ByteSize::mib(64);

pub(crate) enum Effect {
    /// The rows written, if that is known.
    Written(Option<u64>),
    /// What a native statement had to say.
    Report(Flow),
}

impl Dispatch<'_> {
    /// Must be polled to its end. It watches for a cancel itself, since only it can tell what that has stopped.
    pub async fn write(&mut self, work: &Work) -> Result<Effect> {
        let request = self.request;
        let (_, turn, prepared) = request.unless_cancelled(self.admit(work)).await?;
        let caller = self.trace.caller();
        let mut run = Box::pin(async { turn.hear(turn.meter.time(run_to_end(prepared, &caller)).await) });
        let watched = turn.deadline.bound(request.unless_cancelled(async { Ok(run.as_mut().await) })).await;
        let outcome = match (watched, work) {
            (Ok(outcome), _) => outcome,
            (Err(stop), Work::Write(write)) if !turn.member.settings.kind.is_cluster() => match write.forbid_commit() {
                true => Err(stop),
                false => run.as_mut().await,
            },
            (Err(stop), _) => Err(turn.member.blame(outcome_unknown(&stop))),
        };
        drop(run);

        let lake = &request.router.lake;
        match (work, &outcome) {
            (Work::Write(write), Err(error)) if error.kind == ErrorKind::CommitUnknown => {
                lake.note_unsettled_change(write.table())
            }
            (Work::Write(write), _) => lake.note_change(write.table()),
            _ => lake.note_change_anywhere(),
        }
        let effect = match (outcome?, work) {
            (Effect::Written(None), Work::Write(write)) => {
                Effect::Written(request.count_written(write, &*turn.member.engine, &caller).await)
            }
            (effect, _) => effect,
        };
        if let Effect::Written(Some(rows)) = effect {
            self.trace.note_rows(rows as usize);
        }
        turn.complete();
        Ok(effect)
    }
}

fn outcome_unknown(cause: &Error) -> Error {
    let problem = format!("the outcome of the statement is unknown, as it had reached the engine: {}", cause.message);
    ErrorKind::CommitUnknown.error(problem).with_hint("Check the table before you run it again.")
}

async fn run_to_end(prepared: Box<dyn Prepared>, caller: &Caller) -> Result<Effect> {
    let (schema, mut batches) = match prepared.run(caller).await? {
        Answer::Written { rows } => return Ok(Effect::Written(rows)),
        Answer::Rows { schema, batches } => (client_schema(&schema), batches),
    };
    let was_lost = |error: Error| if error.kind == ErrorKind::Unavailable { outcome_unknown(&error) } else { error };
    let (mut report, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = batches.try_next().await.map_err(was_lost)? {
        bytes += batch.get_array_memory_size();
        report.extend((bytes <= LARGEST_REPORT.as_usize()).then(|| conform(&batch, &schema)));
    }
    if bytes > LARGEST_REPORT.as_usize() {
        return Err(
            ErrorKind::TooLarge.error(format!("the statement is done, but its result is over {LARGEST_REPORT}"))
        );
    }
    Ok(match schema.fields().is_empty() {
        true => Effect::Written(None),
        false => Effect::Report(Flow { schema, batches: stream::iter(report).boxed(), deadline: Deadline::default() }),
    })
}
