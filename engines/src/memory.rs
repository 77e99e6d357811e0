//! The embedded engine's memory limit.
//!
//! With DataFusion's own pool, whichever sort runs first takes everything, and a step that cannot spill then fails for
//! want of a few megabytes. Here a large consumer that can spill does so at two thirds of the limit.

use std::fmt::{self, Display};
use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::common::{Result, resources_err};
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation, TrackConsumersPool,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use tidegate_model::ByteSize;

/// How many of the largest consumers an error names.
const CONSUMERS_NAMED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4);

pub(crate) fn limited_state(limit: usize, spill_limit: ByteSize) -> Result<SessionState> {
    let pool = TrackConsumersPool::new(SpillEarly { all: GreedyMemoryPool::new(limit), limit }, CONSUMERS_NAMED);
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool)).with_max_temp_directory_size(spill_limit.0);
    let mut state = tidegate_sql::session_state(runtime.build_arc()?);
    // Each partition of each sort sets this much aside.
    let execution = &mut state.config_mut().options_mut().execution;
    let share = limit / 16 / execution.target_partitions.max(1);
    execution.sort_spill_reservation_bytes = execution.sort_spill_reservation_bytes.min(share);
    Ok(state)
}

#[derive(Debug)]
struct SpillEarly {
    all: GreedyMemoryPool,
    limit: usize,
}

impl MemoryPool for SpillEarly {
    fn name(&self) -> &str {
        "tidegate"
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.all.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.all.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        // One that holds nothing has nothing to spill.
        let is_large = reservation.size() > 0 && reservation.size().saturating_add(additional) > self.limit / 32;
        let is_crowded = self.reserved().saturating_add(additional) > self.limit / 3 * 2;
        if reservation.consumer().can_spill() && is_large && is_crowded {
            return resources_err!("{self}");
        }
        self.all.try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.all.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl Display for SpillEarly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} are in use", ByteSize(self.reserved() as u64), ByteSize(self.limit as u64))
    }
}
