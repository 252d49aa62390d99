//! Counts interpreted work, and looks for compiled code at intervals.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use jit_llvm::Options;

use super::{Next, Policy, policy};
use crate::pg::context::Context;
use crate::pg::server;
use crate::run::{Compiled, Decoded, Progress, Run};
use crate::stats::{Counter, Fallback};

/// Counts down the calls of all countdowns together. Only this thread uses it.
static UNTIL_SAMPLE: AtomicI32 = AtomicI32::new(policy::WARM_UP);
static IS_WARM: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Eq, PartialEq)]
enum Stencils {
    Untried,
    Running,
    Refused,
}

#[derive(Clone, Copy)]
pub struct Countdown {
    /// The calls left before the next checkpoint.
    left: i32,
    /// What that started from.
    period: i32,
    /// Whether it has reported any heat.
    has_reported: bool,
    stencils: Stencils,
    pub(super) policy: Policy,
    pub(super) decoded: Option<Decoded>,
}

impl Countdown {
    pub(super) fn new(policy: Policy) -> Self {
        let period = policy.first_checkpoint();
        Self {
            left: period,
            period,
            has_reported: false,
            stencils: Stencils::Untried,
            policy,
            decoded: None,
        }
    }

    /// Counts a call, and says whether this one is a checkpoint.
    #[inline]
    pub(super) fn tick(&mut self) -> bool {
        let until_sample = UNTIL_SAMPLE.load(Relaxed) - 1;
        UNTIL_SAMPLE.store(until_sample, Relaxed);
        self.left -= 1;
        (self.left | until_sample) < 0 && self.is_due()
    }

    /// Likewise for the rows of a loop, whose heat is never sampled.
    #[inline]
    pub fn tick_rows(&mut self, rows: usize) -> bool {
        self.left -= rows as i32;
        self.left < 0
    }

    /// Whether it goes on counting once this code runs.
    pub fn outlasts(&self, code: Compiled) -> bool {
        code.is_baseline && self.policy.baseline_period().is_some()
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
        let in_baseline =
            self.policy.baseline_period().filter(|_| self.stencils == Stencils::Running);
        self.postpone(in_baseline.unwrap_or(policy::CHECKPOINT_PERIOD))
    }

    pub(super) fn postpone(&mut self, calls: i32) -> Next {
        (self.left, self.period) = (calls, calls);
        self.has_reported = true;
        Next::Count
    }

    pub(super) fn options(&self, context: &Context<Run>) -> Options {
        match self.policy {
            Policy::Eager => context.planned_options(),
            Policy::Baseline => Options::default(),
            Policy::Adaptive | Policy::Forced(_) => server::allowed_options(),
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
        let (run, is_first) = (context.payload(), self.is_interpreted());
        let calls = (self.period - self.left) as u64 * weight;
        if run.is_too_large_for_llvm(decoded) && self.policy != Policy::Adaptive {
            self.policy = Policy::Baseline;
        }
        let progress = match self.policy {
            Policy::Baseline => Progress::Ready(run.stitch(decoded)?),
            Policy::Eager | Policy::Forced(0) => run.demand(decoded),
            Policy::Forced(_) => {
                self.try_stencils(run, decoded).unwrap_or_else(|| run.demand(decoded))
            }
            Policy::Adaptive => match run.heat(decoded, calls, policy::is_hot) {
                Progress::Pending if run.calls(decoded) >= policy::WARM => {
                    self.try_stencils(run, decoded).unwrap_or(Progress::Pending)
                }
                progress => progress,
            },
        };
        match progress {
            Progress::Pending if self.policy == Policy::Adaptive => Ok(self.restart()),
            Progress::Pending => Ok(Next::Wait),
            Progress::Failed(reason) => Err(reason),
            Progress::Ready(code) => {
                let options = if code.is_baseline {
                    Options::default()
                } else {
                    run.subject(decoded).options
                };
                context.count_functions((is_new && is_first).into(), options);
                Counter::TierChanges.add(1);
                Counter::BaselineChanges.add(code.is_baseline.into());
                self.restart();
                Ok(Next::Compiled(code))
            }
        }
    }

    /// Where they are refused, the interpreter goes on until LLVM has done its work.
    fn try_stencils(&mut self, run: &mut Run, decoded: Decoded) -> Option<Progress> {
        (self.stencils == Stencils::Untried).then_some(())?;
        let code = run.stitch(decoded).map_err(Fallback::count).ok();
        self.stencils = if code.is_some() { Stencils::Running } else { Stencils::Refused };
        code.map(Progress::Ready)
    }

    /// Whether it has not reached any compiled code yet.
    pub(super) fn is_interpreted(&self) -> bool {
        self.stencils != Stencils::Running
    }
}
