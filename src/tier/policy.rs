//! When an expression or a pipeline is timed, and what its code is expected to cost.
//!
//! Counts only say when to look at the clock. What is bought follows from `jit_budget::earnings`.

use std::time::Duration;

use jit_cache::Price;

use crate::code::compiler;
use crate::pg::expr::Expr;
use crate::pg::server;
use crate::settings::{self, Mode};
use crate::stats::Fallback;

/// Between two measurements, rows just run for as long as PostgreSQL would take for this.
const STRETCH_TIME: Duration = Duration::from_millis(1);
const SHORTEST_STRETCH: u64 = 256;
pub(super) const LONGEST_STRETCH: u64 = 16_384;
/// In the modes that compile at once, the expressions that a pipeline stands in for wait for so many
/// calls. The transitions among them still see each group's first row.
const FEW_GROUPS: i32 = 32;
/// A plan that is expected to cost this much takes a hundred times as long as walking it, which is
/// then done as it starts to run. A cheaper one is walked at its first checkpoint.
const COST_OF_WALK: f64 = 300.0;

/// What it takes to count a call on its way to PostgreSQL's own function.
pub(super) const PRICE_OF_WATCHED_CALL: Duration = Duration::from_nanos(10);

/// What decoding and stitching take.
pub(super) fn price_of_stencils(steps: usize) -> Duration {
    Duration::from_micros(20 + 2 * steps as u64)
}

/// What LLVM takes for a Program of this size.
pub(super) fn price_of_llvm(size: usize) -> Price {
    let size = size as u64;
    Price {
        own: Duration::from_micros(3000 + 25 * size + size * size / 80),
        start: Duration::from_millis(30),
        idle_seconds: compiler::IDLE_TIME.as_secs(),
    }
}

/// Whether code could save its price on work that takes PostgreSQL so long.
pub(super) fn could_repay(price: Duration, work: Duration) -> bool {
    work >= price * 2
}

/// Whether to go on counting rows until the account can pay, if they take PostgreSQL so long.
pub(super) fn is_worth_waiting(work: Duration) -> bool {
    work > STRETCH_TIME
}

/// The rows up to the next measurement, given the time of the longest stretch and the rows so far.
pub(super) fn stretch(longest_time: Duration, rows: u64) -> i32 {
    let in_time = STRETCH_TIME.div_duration_f32(longest_time) * LONGEST_STRETCH as f32;
    (in_time as u64).min(rows).clamp(SHORTEST_STRETCH, LONGEST_STRETCH) as i32
}

/// What a meter can time.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Grain {
    /// Single calls of an expression.
    Call,
    /// The interval between two rows of a pipeline, with all that other nodes do meanwhile.
    Rows,
}

impl Grain {
    /// The period of one lap. One that compares two sides must see its share of turned pages.
    pub(super) fn lap(self, is_contested: bool) -> i32 {
        match self {
            Self::Call => 0,
            Self::Rows if is_contested => 127,
            Self::Rows => 15,
        }
    }
}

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

    /// The period between two checkpoints, in a mode that times nothing.
    pub(super) fn fixed_period(self) -> Option<i32> {
        match self {
            Self::Adaptive => None,
            Self::Forced(calls) => Some((calls as i32 - 1).max(0)),
            Self::Eager | Self::Baseline => Some(0),
        }
    }

    pub fn walks_at_start(self, estimated_cost: f64) -> bool {
        self != Self::Adaptive || estimated_cost >= COST_OF_WALK
    }

    /// For how many calls an expression puts its first checkpoint off if a pipeline may take its place.
    pub fn deferral(self) -> i32 {
        match self {
            Self::Adaptive | Self::Forced(_) => 1024,
            Self::Eager | Self::Baseline => FEW_GROUPS,
        }
    }

    /// Before this many rows, timing them would take a share that shows.
    pub(super) fn first_period(self, grain: Grain) -> i32 {
        match self {
            Self::Adaptive if grain == Grain::Call => 1024,
            Self::Adaptive => 128,
            Self::Eager | Self::Baseline => 0,
            Self::Forced(calls) => calls as i32,
        }
    }
}

pub fn is_stack_shallow() -> bool {
    server::stack_usage() <= MOST_STACK_USAGE
}
