//! Counts and times the work of one expression or pipeline, and comes by code when that has earned it.

use std::time::Duration;

use jit_budget::{Lap, Race, Side, earnings};
use jit_llvm::Options;

use super::policy::{self, Grain, Policy};
use crate::budget;
use crate::code::{Compiled, Decoded, Programs, Progress};
use crate::pg::context::Executor;
use crate::pg::server;
use crate::stats::{Counter, Fallback};

/// What a checkpoint has come to.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Checkpoint {
    Over,
    /// It is to be repeated once the compiler has moved on.
    Waiting,
}

/// What a meter is told of the thing that it measures.
#[derive(Clone, Copy)]
pub struct Subject {
    pub grain: Grain,
    /// Those of all its expressions.
    pub steps: usize,
}

/// Its owner counts the rows down, and asks for [`Meter::period`] each time that they have run out.
#[derive(Clone, Copy)]
pub struct Meter {
    pub policy: Policy,
    subject: Subject,
    period: i32,
    /// Whether the current period is a lap of the race.
    is_lap: bool,
    race: Race,
    rows: u64,
    /// How many there will be in all, if that is known.
    pub expected_rows: Option<u64>,
    /// The rows of each [`Side`] that have not earned anything yet.
    unpaid_rows: [u64; 2],
    /// Those of the code's whose saving the backend's account has been told of already.
    noted_rows: u64,
    pub decoded: Option<Decoded>,
    code: Option<Compiled>,
    has_tried_stencils: bool,
    /// Whether there will be no better code.
    is_final: bool,
}

impl Meter {
    pub fn new(policy: Policy, subject: Subject) -> Self {
        Self {
            policy,
            subject,
            period: policy.first_period(subject.grain),
            is_lap: false,
            race: Race::default(),
            rows: 0,
            expected_rows: None,
            unpaid_rows: [0; 2],
            noted_rows: 0,
            decoded: None,
            code: None,
            has_tried_stencils: false,
            is_final: false,
        }
    }

    /// How many rows may pass before the one at which [`Self::end_period`] is called.
    pub fn period(&self) -> i32 {
        self.period
    }

    /// The code that is to take the next rows, unless it is PostgreSQL's turn.
    pub fn code(&self) -> Option<Compiled> {
        self.code.filter(|_| self.race.side() == Side::Compiled)
    }

    /// The code that has been found, be it running or not.
    pub fn best_code(&self) -> Option<Compiled> {
        self.code
    }

    /// True if [`Self::code`] is as good as it will get.
    pub fn is_settled(&self) -> bool {
        let is_decided =
            self.policy != Policy::Adaptive || self.code.is_none() || self.race.is_won();
        self.race.is_lost() || (self.is_final && is_decided)
    }

    /// Whether the time that is given to [`Self::end_period`] will be used.
    pub fn is_lap(&self) -> bool {
        self.is_lap
    }

    /// Takes in the rows of a period, their time unless it is not typical, and how many calls of
    /// PostgreSQL's were routed to us only to count them. True if a checkpoint is due.
    pub fn end_period(&mut self, rows: u64, time: Option<Duration>, watched_calls: u32) -> bool {
        if self.policy != Policy::Adaptive {
            self.period = i32::MAX;
            return !self.is_final;
        }
        self.rows += rows;
        self.unpaid_rows[self.race.side() as usize] += rows;
        if !std::mem::replace(&mut self.is_lap, true) {
            self.race.begin_laps();
            self.period = self.subject.grain.lap(self.code.is_some());
            return false;
        }
        let watching = policy::PRICE_OF_WATCHED_CALL * watched_calls;
        time.is_some_and(|time| self.race.lap(Lap { rows, time, watching }))
    }

    /// Credits what the code has saved up to these rows of its period, since there may be no more.
    /// The next partition's code is bought with that.
    pub fn note_end_of_rows(&mut self, rows: u64) {
        self.note_saving_up_to(self.unpaid_rows[Side::Compiled as usize] + rows);
    }

    /// Credits the code's first rows of this round, but none twice.
    fn note_saving_up_to(&mut self, ours: u64) {
        let unnoted = ours.saturating_sub(std::mem::replace(&mut self.noted_rows, ours));
        budget::note_saving(self.race.saving(unnoted));
    }

    /// Moves the checkpoint that is due to so many rows later.
    pub fn postpone(&mut self, rows: i32) {
        (self.period, self.is_lap) = (rows, false);
    }

    /// Has it stay with the code that it has, if any.
    pub fn stop_seeking(&mut self) {
        self.is_final = true;
    }

    pub fn options(&self, executor: Executor) -> Options {
        match self.policy {
            Policy::Eager => executor.planned_options(),
            Policy::Baseline => Options::default(),
            Policy::Adaptive | Policy::Forced(_) => server::allowed_options(),
        }
    }

    /// Looks for better code. `decode` gives `None` if there is nothing to compile.
    pub fn checkpoint(
        &mut self,
        programs: &mut Programs,
        executor: Executor,
        decode: impl FnOnce(&mut Programs, Options) -> Result<Option<Decoded>, Fallback>,
    ) -> Result<Checkpoint, Fallback> {
        let earned = self.end_round();
        let seek = |meter: &mut Self| {
            if meter.decoded.is_none() {
                meter.decoded = decode(programs, meter.options(executor))?;
                meter.is_final = meter.decoded.is_none();
            }
            meter
                .decoded
                .map_or(Ok(Checkpoint::Over), |it| meter.seek(programs, it, earned, executor))
        };
        match self.policy {
            _ if self.is_final => Ok(Checkpoint::Over),
            Policy::Adaptive if self.decoded.is_none() => match self.has_earned_decoding() {
                true => budget::pay_for(|| seek(self)),
                false => Ok(Checkpoint::Over),
            },
            _ => seek(self),
        }
    }

    /// Judges the race, and sets the next period. Gives what the rows since the last have earned.
    fn end_round(&mut self) -> Duration {
        if let Some(period) = self.policy.fixed_period() {
            self.period = period;
            return Duration::ZERO;
        }
        let [theirs, ours] = std::mem::take(&mut self.unpaid_rows);
        self.note_saving_up_to(ours);
        self.noted_rows = 0;
        let stretch = policy::stretch(self.race.postgres_time(policy::LONGEST_STRETCH), self.rows);
        let stretch = stretch * self.race.judge() as i32;
        let rows_by_then = self.rows + stretch as u64;
        self.race.end_unless_paid(rows_by_then, rows_by_then.max(self.expected_rows.unwrap_or(0)));
        self.postpone(stretch);
        earnings(self.race.postgres_time(theirs + ours), self.race.saving(ours))
    }

    /// Where the number of rows is not known, as many are expected as there have been.
    fn has_earned_decoding(&mut self) -> bool {
        let price = policy::price_of_stencils(self.subject.steps);
        let known = self.expected_rows.and_then(|rows| rows.checked_sub(self.rows));
        let ahead = self.race.postgres_time(known.unwrap_or(self.rows));
        if !policy::could_repay(price, ahead) {
            self.is_final = known.is_some() && !policy::could_repay(price, ahead * 2);
            return false;
        }
        let is_covered = budget::covers(price, ahead);
        self.is_final = !is_covered && known.is_some() && !policy::is_worth_waiting(ahead);
        is_covered
    }

    fn seek(
        &mut self,
        programs: &mut Programs,
        decoded: Decoded,
        earned: Duration,
        executor: Executor,
    ) -> Result<Checkpoint, Fallback> {
        let price = policy::price_of_llvm(programs.keyed(decoded).program.size());
        let progress = match self.policy {
            _ if programs.is_too_large_for_llvm(decoded) => None,
            Policy::Baseline => None,
            Policy::Adaptive => Some(programs.earn(decoded, earned, price)),
            Policy::Forced(1..) if !self.has_tried_stencils => Some(Progress::Pending),
            Policy::Eager | Policy::Forced(_) => match programs.demand(decoded) {
                Progress::Pending => return Ok(Checkpoint::Waiting),
                progress => Some(progress),
            },
        };
        self.is_final = !matches!(progress, Some(Progress::Pending));
        if let Some(Progress::Failed(reason)) = progress {
            reason.count();
        }
        let code = match progress {
            Some(Progress::Ready(code)) => Some(code),
            _ if std::mem::replace(&mut self.has_tried_stencils, true) => None,
            _ => programs.stitch(decoded).map_err(Fallback::count).ok(),
        };
        if let Some(code) = code {
            self.take_up(code, programs.keyed(decoded).options, executor);
        }
        Ok(Checkpoint::Over)
    }

    fn take_up(&mut self, code: Compiled, options: Options, executor: Executor) {
        // In eager mode, EXPLAIN has counted an expression when it was offered.
        let is_counted = self.policy == Policy::Eager && self.subject.grain == Grain::Call;
        let functions = usize::from(self.code.replace(code).is_none() && !is_counted);
        executor.count_functions(
            functions,
            if code.is_stitched { Options::default() } else { options },
        );
        Counter::TierChanges.add(1);
        Counter::BaselineChanges.add(code.is_stitched.into());
        self.race.enter_code();
        if self.policy == Policy::Adaptive {
            self.postpone(self.subject.grain.lap(true));
        }
    }
}
