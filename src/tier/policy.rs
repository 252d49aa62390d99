//! When an expression is looked at, and when it is hot.
//!
//! Heat is counted in calls. Decoding and compiling an expression both cost in proportion to its
//! steps, and so does what each compiled call saves, so its size cancels out.

use crate::pg::server;
use crate::settings::{self, Mode};

/// A backend's first decoding takes a millisecond, in page faults. It has no checkpoint before it
/// has interpreted so many calls.
pub const WARM_UP: i32 = 30_000;
/// An expression is decoded, and looked for in the cache, after so many calls of its own.
const FIRST_CHECKPOINT: i32 = 1024;
/// From then on it reports its heat, and looks for code, this often.
pub const CHECKPOINT_PERIOD: i32 = 2048;
/// One in so many interpreted calls has its expression decoded however young that is, so that
/// executions too short to reach a checkpoint still add up. A prime keeps it out of step with loops.
pub const SAMPLE_PERIOD: i32 = 16_381;
/// By now a Program's queries have run about as long as compiling it takes.
const HOT: u64 = 100_000;
/// A parallel worker's compilation ends with its query, so it leaves short ones to the leader.
const HOT_IN_WORKER: u64 = 5 * HOT;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Policy {
    Adaptive,
    Eager,
    /// Waits for code after so many calls.
    Forced(u32),
}

impl Policy {
    pub fn current() -> Self {
        match settings::mode() {
            Mode::Eager => Self::Eager,
            Mode::Adaptive => settings::switch_after().map_or(Self::Adaptive, Self::Forced),
        }
    }

    pub(super) fn first_checkpoint(self) -> i32 {
        match self {
            Self::Adaptive => FIRST_CHECKPOINT,
            Self::Eager => 0,
            Self::Forced(calls) => calls as i32,
        }
    }
}

/// Given a Program's calls in all, and those of this executor run.
pub(super) fn is_hot(all: u64, own: u64) -> bool {
    all >= HOT && (own >= HOT_IN_WORKER || !server::is_parallel_worker())
}
