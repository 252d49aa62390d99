//! When an expression or a pipeline is looked at, when it is hot, and when a loop has ceased to pay.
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
/// In baseline mode, the expressions that a pipeline stands in for wait for so many calls. The
/// transitions among them still see each group's first row.
const FEW_GROUPS: i32 = 32;
/// A row through a pipeline saves more than a call of a compiled expression does.
pub const ROW_WEIGHT: u64 = 2;
/// A plan that is expected to cost this much takes milliseconds, and is walked as it starts to run.
/// A cheaper one is walked at its first checkpoint.
const COST_OF_WALK: f64 = 1000.0;
/// By now a Program's queries have run about as long as compiling it takes.
const HOT: u64 = 100_000;
/// A parallel worker's compilation ends with its query, so it leaves short ones to the leader.
const HOT_IN_WORKER: u64 = 5 * HOT;

/// Compiled code has larger frames than the interpreter. It is taken up only within this share of
/// `max_stack_depth`, so that a recursion gets about as far as it does without us.
const MOST_STACK_USAGE: f64 = 1.0 / 32.0;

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

    /// The calls between two checkpoints in stencils, unless that is the last.
    pub(super) fn stencil_period(self) -> Option<i32> {
        match self {
            Self::Adaptive => Some(4 * CHECKPOINT_PERIOD),
            Self::Forced(calls) => Some(calls as i32 - 1),
            Self::Eager | Self::Baseline => None,
        }
    }

    pub fn walks_at_start(self, estimated_cost: f64) -> bool {
        self != Self::Adaptive || estimated_cost >= COST_OF_WALK
    }

    /// For how many calls an expression puts its first checkpoint off if a pipeline may take its place.
    pub fn deferral(self) -> Option<i32> {
        match self {
            Self::Adaptive => Some(CHECKPOINT_PERIOD),
            Self::Baseline => Some(FEW_GROUPS),
            Self::Eager | Self::Forced(_) => None,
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

pub fn is_stack_shallow() -> bool {
    server::stack_usage() <= MOST_STACK_USAGE
}

/// How a loop is judged: over windows of so many rows, by the share that it has to return.
#[derive(Clone, Copy)]
pub struct Trial {
    pub window: usize,
    pub most_returned: f64,
}

/// After its first failure, a loop sits out as many calls as so many of its windows have rows.
pub(super) const WINDOWS_OF_REST: usize = 8;

/// A row that passes a loop that only filters is deformed a second time by whoever reads its slot.
pub const FILTERING: Trial = Trial { window: 1024, most_returned: 0.8 };
/// A row that passes a sieve is hashed twice.
pub const SIEVING: Trial = Trial { window: 4096, most_returned: 0.6 };

/// A row that starts a group is looked for twice. Most do at first, however few groups there are,
/// so the window is long unless the planner expects that share of the rows to start one.
pub fn grouping_trial(estimated_novelty: f64) -> Trial {
    let most_returned = 0.7;
    Trial {
        window: if estimated_novelty > most_returned { 1 << 14 } else { 1 << 17 },
        most_returned,
    }
}

/// A small table is marked whatever the planner expects of the join's rows for each outer row.
pub fn is_sieve_promising(table_rows: usize, estimated_yield: f64) -> bool {
    table_rows <= 4096 || estimated_yield < SIEVING.most_returned
}

/// Marking eight rows of a join's table takes about as long as one row that is sieved out saves.
pub fn calls_before_sieving(table_rows: usize) -> usize {
    table_rows / 8
}
