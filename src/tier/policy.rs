//! When an expression is looked at, and when it is hot.
//!
//! Heat is counted in calls. Decoding and compiling an expression both cost in proportion to its
//! steps, and so does what each compiled call saves, so its size cancels out.

use crate::pg::expr::Expr;
use crate::pg::server;
use crate::settings::{self, Mode};
use crate::stats::Fallback;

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
/// Stencils for a typical expression take about 50 µs, and are assumed to save 25 ns a call.
pub const WARM: u64 = 2048;
/// In baseline mode, the transitions above a compiled scan wait for so many calls.
pub const FEW_GROUPS: i32 = 32;
/// By now a Program's queries have run about as long as compiling it takes.
const HOT: u64 = 100_000;
/// A parallel worker's compilation ends with its query, so it leaves short ones to the leader.
const HOT_IN_WORKER: u64 = 5 * HOT;

/// Compiled code has larger frames than the interpreter. It is taken up only within this share of
/// `max_stack_depth`, so that a recursion gets about as far as it does without us.
pub const MOST_STACK_USAGE: f64 = 1.0 / 32.0;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Policy {
    Adaptive,
    Eager,
    Baseline,
    /// Moves to stencils after so many calls, and waits for LLVM after as many more.
    Forced(u32),
}

impl Policy {
    pub fn current() -> Self {
        match settings::mode() {
            Mode::Eager => Self::Eager,
            Mode::Baseline => Self::Baseline,
            Mode::Adaptive => settings::switch_after().map_or(Self::Adaptive, Self::Forced),
        }
    }

    /// Whether an expression is left to the interpreter. A mode that promises code says why there is none.
    #[inline]
    pub fn passes_over(self, expr: Expr) -> bool {
        let passes = matches!(self, Self::Adaptive | Self::Baseline) && expr.is_trivial();
        if passes && self == Self::Baseline {
            Fallback::NoGain.count();
        }
        passes
    }

    /// The calls between two checkpoints in the baseline tier, unless that is the last.
    pub(super) fn baseline_period(self) -> Option<i32> {
        match self {
            Self::Adaptive => Some(4 * CHECKPOINT_PERIOD),
            Self::Forced(calls) => Some(calls as i32 - 1),
            Self::Eager | Self::Baseline => None,
        }
    }

    pub(super) fn first_checkpoint(self) -> i32 {
        match self {
            Self::Adaptive => FIRST_CHECKPOINT,
            Self::Eager | Self::Baseline => 0,
            Self::Forced(calls) => calls as i32,
        }
    }
}

/// Given a Program's calls in all, and those of this executor run.
pub(super) fn is_hot(all: u64, own: u64) -> bool {
    all >= HOT && (own >= HOT_IN_WORKER || !server::is_parallel_worker())
}
