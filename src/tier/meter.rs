//! Counts interpreted work, and looks for compiled code at intervals.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use jit_llvm::Options;

use super::policy::{self, Policy};
use crate::code::{Compiled, Decoded, Programs, Progress};
use crate::pg::context::Executor;
use crate::pg::server;
use crate::stats::{Counter, Fallback};

/// What a checkpoint has decided.
#[derive(Clone, Copy)]
pub enum Next {
    /// Stay in this tier, and go on counting.
    Count,
    /// Ask again once the compiler has moved on.
    Wait,
    Compiled(Compiled),
    /// Stay in this tier for good.
    Stay,
}

/// Counts down the calls of all meters together. Only this thread uses it.
static UNTIL_SAMPLE: AtomicI32 = AtomicI32::new(policy::WARM_UP);
static IS_WARM: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Eq, PartialEq)]
enum Stencils {
    Untried,
    Running,
    Refused,
}

/// The work of one expression or pipeline.
#[derive(Clone, Copy)]
pub struct Meter {
    /// The calls left before the next checkpoint.
    left: i32,
    /// What that started from.
    period: i32,
    /// Whether it has reported any heat.
    has_reported: bool,
    stencils: Stencils,
    pub policy: Policy,
    pub decoded: Option<Decoded>,
}

impl Meter {
    pub fn new(policy: Policy) -> Self {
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
    pub fn tick(&mut self) -> bool {
        let until_sample = UNTIL_SAMPLE.load(Relaxed) - 1;
        UNTIL_SAMPLE.store(until_sample, Relaxed);
        self.left -= 1;
        (self.left | until_sample) < 0 && self.is_due()
    }

    /// Whether its next call will be a checkpoint, whatever other meters do.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.left <= 0 && (self.policy != Policy::Adaptive || self.left < 0)
    }

    /// Counts the rows of a compiled loop, and says whether it is time for a checkpoint.
    #[inline]
    pub fn tick_rows(&mut self, rows: usize) -> bool {
        self.left -= rows as i32;
        self.left < 0
    }

    /// Whether it goes on counting once this code runs.
    pub fn outlasts(&self, code: Compiled) -> bool {
        code.is_stitched && self.policy.stencil_period().is_some()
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
    fn restart(&mut self) -> Next {
        let in_stencils =
            self.policy.stencil_period().filter(|_| self.stencils == Stencils::Running);
        let calls = in_stencils.unwrap_or(policy::CHECKPOINT_PERIOD);
        (self.left, self.period, self.has_reported) = (calls, calls, true);
        Next::Count
    }

    /// Moves the checkpoint that is due to so many calls later.
    pub fn postpone(&mut self, calls: i32) {
        (self.left, self.period) = (calls, self.period - self.left + calls);
    }

    pub fn options(&self, executor: Executor) -> Options {
        match self.policy {
            Policy::Eager => executor.planned_options(),
            Policy::Baseline => Options::default(),
            Policy::Adaptive | Policy::Forced(_) => server::allowed_options(),
        }
    }

    /// A checkpoint for what has been decoded. Each call since the last has this `weight`, and
    /// `is_new` says that EXPLAIN has not counted the function yet.
    pub fn seek(
        &mut self,
        programs: &mut Programs,
        executor: Executor,
        weight: u64,
        is_new: bool,
    ) -> Result<Next, Fallback> {
        let decoded = self.decoded.expect("it has been decoded");
        let is_first = self.is_interpreted();
        let calls = (self.period - self.left) as u64 * weight;
        if programs.is_too_large_for_llvm(decoded) && self.policy != Policy::Adaptive {
            self.policy = Policy::Baseline;
        }
        let progress = match self.policy {
            Policy::Baseline => Progress::Ready(programs.stitch(decoded)?),
            Policy::Eager | Policy::Forced(0) => programs.demand(decoded),
            Policy::Forced(_) => {
                self.try_stencils(programs, decoded).unwrap_or_else(|| programs.demand(decoded))
            }
            Policy::Adaptive => match programs.heat(decoded, calls, policy::is_hot) {
                Progress::Pending if programs.calls(decoded) >= policy::WARM => {
                    self.try_stencils(programs, decoded).unwrap_or(Progress::Pending)
                }
                progress => progress,
            },
        };
        match progress {
            Progress::Pending if self.policy == Policy::Adaptive => Ok(self.restart()),
            Progress::Pending => Ok(Next::Wait),
            Progress::Failed(reason) => Err(reason),
            Progress::Ready(code) => {
                let options = if code.is_stitched {
                    Options::default()
                } else {
                    programs.keyed(decoded).options
                };
                executor.count_functions((is_new && is_first).into(), options);
                Counter::TierChanges.add(1);
                Counter::BaselineChanges.add(code.is_stitched.into());
                self.restart();
                Ok(Next::Compiled(code))
            }
        }
    }

    /// Where they are refused, the interpreter goes on until LLVM has done its work.
    fn try_stencils(&mut self, programs: &mut Programs, decoded: Decoded) -> Option<Progress> {
        if self.stencils != Stencils::Untried {
            return None;
        }
        let code = programs.stitch(decoded).map_err(Fallback::count).ok();
        self.stencils = if code.is_some() { Stencils::Running } else { Stencils::Refused };
        code.map(Progress::Ready)
    }

    /// Whether it has not reached any compiled code yet.
    pub fn is_interpreted(&self) -> bool {
        self.stencils != Stencils::Running
    }
}
