//! Counts interpreted work, and looks for compiled code at intervals.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use jit_llvm::Options;

use super::{Next, Policy, policy};
use crate::pg::context::Context;
use crate::pg::server;
use crate::run::{Decoded, Progress, Run};
use crate::stats::{Counter, Fallback};

/// Counts down the calls of all countdowns together. Only this thread uses it.
static UNTIL_SAMPLE: AtomicI32 = AtomicI32::new(policy::WARM_UP);
static IS_WARM: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub struct Countdown {
    /// The calls left before the next checkpoint.
    left: i32,
    /// What that started from.
    period: i32,
    /// Whether it has reported any heat.
    has_reported: bool,
    pub(super) policy: Policy,
    pub(super) decoded: Option<Decoded>,
}

impl Countdown {
    pub(super) fn new(policy: Policy) -> Self {
        let period = policy.first_checkpoint();
        Self { left: period, period, has_reported: false, policy, decoded: None }
    }

    /// Counts a call, and says whether this one is a checkpoint.
    #[inline]
    pub(super) fn tick(&mut self) -> bool {
        let until_sample = UNTIL_SAMPLE.load(Relaxed) - 1;
        UNTIL_SAMPLE.store(until_sample, Relaxed);
        self.left -= 1;
        (self.left | until_sample) < 0 && self.is_due()
    }

    #[cold]
    fn is_due(&mut self) -> bool {
        let is_adaptive = self.policy == Policy::Adaptive;
        if UNTIL_SAMPLE.load(Relaxed) < 0 {
            UNTIL_SAMPLE.store(policy::SAMPLE_PERIOD, Relaxed);
            let was_warm = IS_WARM.swap(true, Relaxed);
            // A sample stands for all the calls of short-lived expressions since the last.
            if is_adaptive && !self.has_reported {
                self.period =
                    self.left + if was_warm { policy::SAMPLE_PERIOD } else { policy::WARM_UP };
            }
        }
        if is_adaptive && !IS_WARM.load(Relaxed) {
            self.period += policy::CHECKPOINT_PERIOD - self.left;
            self.left = policy::CHECKPOINT_PERIOD;
            return false;
        }
        is_adaptive || self.left < 0
    }

    /// Counts on to the next checkpoint.
    pub(super) fn restart(&mut self) -> Next {
        (self.left, self.period) = (policy::CHECKPOINT_PERIOD, policy::CHECKPOINT_PERIOD);
        self.has_reported = true;
        Next::Count
    }

    pub(super) fn options(&self, context: &Context<Run>) -> Options {
        if self.policy == Policy::Eager {
            context.planned_options()
        } else {
            server::allowed_options()
        }
    }

    /// A checkpoint for what has been decoded. Each call since the last has this `weight`, and
    /// `is_new` says that EXPLAIN has not counted the function yet.
    pub(super) fn seek(
        &mut self,
        context: &mut Context<Run>,
        weight: u64,
        is_new: bool,
    ) -> Result<Next, Fallback> {
        let decoded = self.decoded.expect("it has been decoded");
        let (run, waits) = (context.payload(), self.policy != Policy::Adaptive);
        let calls = (self.period - self.left) as u64 * weight;
        match if waits { run.demand(decoded) } else { run.heat(decoded, calls, policy::is_hot) } {
            Progress::Pending if waits => Ok(Next::Wait),
            Progress::Pending => Ok(self.restart()),
            Progress::Failed(reason) => Err(reason),
            Progress::Ready(address, bindings) => {
                let (_, _, options) = run.program(decoded);
                if is_new {
                    context.count_function(options);
                }
                Counter::TierChanges.add(1);
                Ok(Next::Compiled(address, bindings))
            }
        }
    }
}
