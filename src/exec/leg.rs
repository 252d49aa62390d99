//! One pipeline over some of a site's nodes: its meter, its code, and whose turn it is.

use std::cell::{Cell, OnceCell};
use std::time::Instant;

use jit_llvm::Options;
use jit_program::Outcome;
use pgrx::pg_sys::TupleTableSlot;

use super::machine::Machine;
use super::workshop::Workshop;
use crate::code::{Compiled, Decoded, Programs};
use crate::pg::context::Executor;
use crate::pg::raw::Produce;
use crate::pg::server;
use crate::plan::{Pipeline, Site, Source};
use crate::settings;
use crate::stats::{Counter, Fallback};
use crate::tier::{Grain, Meter, Policy, Subject};

/// In the code's turn, PostgreSQL still takes the calls that the code cannot, such as those for a
/// row's further partners. A leg is given up if they come to more than so many for each row
/// that its code has read or made.
const IDLE_CALLS_PER_ROW: usize = 4;
const IDLE_CALLS_PER_REVIEW: usize = 4096;
/// One row with very many partners says little about the next.
const LONGEST_IDLE_STREAK: usize = 1024;

#[derive(Clone, Copy)]
pub enum State {
    /// PostgreSQL runs the nodes, and we count their rows.
    Watching,
    /// The code takes the calls.
    Running(Compiled),
    /// There will be no code, or it has lost too often.
    Over,
}

/// How a call that the code has taken has ended.
pub enum Call {
    Returned(*mut TupleTableSlot),
    /// The source has no more rows.
    Ended,
    /// The source's next row is for PostgreSQL.
    Declined,
}

pub struct Leg {
    pub state: Cell<State>,
    /// The rows that are left of the meter's period.
    left: Cell<i32>,
    /// When the period began, if it is a lap and its rows are typical.
    lap_start: Cell<Option<Instant>>,
    /// The driver's count of calls at that time.
    calls_at_start: Cell<u32>,
    idle_calls: Cell<usize>,
    /// Those since the code was last offered a call.
    idle_streak: Cell<usize>,
    meter: Cell<Meter>,
    site: Site,
    machine: OnceCell<Machine>,
}

/// # Safety
/// The unsafe ones are called only while the leg's top node is being asked for a row, and each of
/// its joins needs an outer one. They can raise an ERROR.
impl Leg {
    /// One that `is_stopgap` mostly gets a row or two, and so waits for more in every mode.
    pub fn new(site: Site, policy: Policy, is_stopgap: bool) -> Self {
        let steps = site.expressions().map(|expr| expr.step_count()).sum();
        let mut meter = Meter::new(policy, Subject { grain: Grain::Rows, steps });
        if is_stopgap {
            meter.postpone(meter.period().max(policy.deferral()));
        }
        Self {
            state: Cell::new(State::Watching),
            left: Cell::new(meter.period()),
            lap_start: Cell::new(None),
            calls_at_start: Cell::new(0),
            idle_calls: Cell::new(0),
            idle_streak: Cell::new(0),
            meter: Cell::new(meter),
            site,
            machine: OnceCell::new(),
        }
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        matches!(self.state.get(), State::Running(_))
    }

    /// Its best code, and the rows that code has had: those that the source has read, that each node
    /// above has returned, and that the sink was given.
    #[cfg(since_pg18)]
    pub fn work(&self) -> Option<(Compiled, impl Iterator<Item = (crate::pg::node::Node, usize)>)> {
        let (machine, site) = (self.machine.get()?, &self.site);
        let rows = move |node| match site.nodes.iter().position(|&it| it == node) {
            Some(0) => machine.rows_taken(),
            Some(_) => machine.rows_of(node),
            None => machine.rows_of(site.top()),
        };
        Some((self.meter.get().best_code()?, site.members().map(move |node| (node, rows(node)))))
    }

    /// Whether its period ends with the next row.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.left.get() == 0
    }

    /// Counts a row that PostgreSQL is about to take. `calls` is how many the driver has had. True
    /// if that has changed the state.
    #[inline]
    pub unsafe fn count_watched(&self, calls: u32, workshop: &Workshop) -> bool {
        // SAFETY: as the caller promises.
        matches!(self.state.get(), State::Watching) && unsafe { self.count(1, calls, workshop) }
    }

    /// Counts a call that PostgreSQL is about to take. True if that has changed the state.
    #[inline]
    pub fn count_idle(&self) -> bool {
        if !self.is_running() || self.idle_streak.get() >= LONGEST_IDLE_STREAK {
            return false;
        }
        self.idle_streak.update(|calls| calls + 1);
        self.idle_calls.update(|calls| calls + 1);
        self.idle_calls.get().is_multiple_of(IDLE_CALLS_PER_REVIEW) && self.give_up_if_idle()
    }

    #[cold]
    fn give_up_if_idle(&self) -> bool {
        let work = |machine: &Machine| machine.rows_taken().max(machine.rows_of(self.site.top()));
        let is_idle =
            self.idle_calls.get() > IDLE_CALLS_PER_ROW * self.machine.get().map_or(0, work);
        if is_idle {
            self.state.set(State::Over);
        }
        is_idle
    }

    /// Whether the code is to take this call.
    #[inline]
    pub unsafe fn begin_call(&self) -> bool {
        let Some(machine) = self.machine.get().filter(|_| self.is_running()) else { return false };
        self.idle_streak.set(0);
        // SAFETY: as the caller promises.
        let takes_call = unsafe { machine.begin_call() };
        if !takes_call {
            self.lap_start.set(None);
        }
        takes_call
    }

    /// Runs the code until there is a row to return, once [`Self::begin_call`] has said so.
    /// `function` is the own one of the source's node.
    #[inline]
    pub unsafe fn stand_in(&self, function: Produce, workshop: &Workshop) -> Call {
        let below = &self.site.nodes[..self.site.nodes.len() - 1];
        // SAFETY: a leg that runs has its machine. These are the calls that the top node would make
        // of those below it.
        unsafe {
            let (machine, mut outcome) =
                (self.machine.get().unwrap_unchecked(), Outcome::Exhausted);
            below.iter().rev().for_each(|node| node.begin_call());
            while let (Outcome::Exhausted, State::Running(code)) = (outcome, self.state.get()) {
                server::check_for_interrupts();
                outcome = self.run(machine, code, function, workshop);
            }
            below.iter().for_each(|node| node.end_call());
            match outcome {
                Outcome::Ended => {
                    if !self.site.top().may_be_rescanned() {
                        self.note_end_of_rows();
                    }
                    if settings::wants_race_lost_at_end() {
                        self.state.set(State::Over);
                    }
                    Call::Ended
                }
                _ if outcome.has_row() => Call::Returned(machine.returned()),
                _ => Call::Declined,
            }
        }
    }

    #[inline]
    unsafe fn run(
        &self,
        machine: &Machine,
        code: Compiled,
        function: Produce,
        workshop: &Workshop,
    ) -> Outcome {
        // Nothing shows how many rows PostgreSQL reads from a batch, but only what the join returns.
        let pairs = || {
            matches!(self.site.source, Source::Batch(_))
                .then(|| machine.rows_of(self.site.nodes[0]))
        };
        let pairs_before = pairs();
        // SAFETY: as the caller promises.
        unsafe {
            let run = machine.run(code, function);
            let rows = pairs().zip(pairs_before).map_or(run.rows, |(after, before)| after - before);
            self.count(rows, self.calls_at_start.get(), workshop);
            run.outcome
        }
    }

    #[cold]
    fn note_end_of_rows(&self) {
        let mut meter = self.meter.get();
        meter.note_end_of_rows(self.rows_of_period(&meter));
        self.meter.set(meter);
    }

    fn rows_of_period(&self, meter: &Meter) -> u64 {
        (i64::from(meter.period()) - i64::from(self.left.get())) as u64
    }

    #[inline]
    unsafe fn count(&self, rows: usize, calls: u32, workshop: &Workshop) -> bool {
        self.left.update(|left| left - rows.min(i32::MAX as usize) as i32);
        // SAFETY: as the caller promises.
        self.left.get() < 0 && unsafe { self.end_period(calls, workshop) }
    }

    /// Moves on to the next state, if the meter says so. True if it is not the same.
    #[cold]
    #[inline(never)]
    unsafe fn end_period(&self, calls: u32, workshop: &Workshop) -> bool {
        let mut meter = self.meter.get();
        let rows = self.rows_of_period(&meter);
        let had_code = meter.best_code().is_some();
        let time = self.lap_start.get().map(|start| start.elapsed());
        let watched_calls = calls.wrapping_sub(self.calls_at_start.replace(calls));
        if meter.end_period(rows, time, watched_calls) {
            meter.expected_rows = self.site.known_rows();
            // SAFETY: the executor is running, and our callers own nothing.
            unsafe {
                let executor = Executor::new(self.site.top().executor());
                workshop.checkpoint(executor, &mut meter, |programs, options| {
                    self.decode(workshop, programs, options)
                });
            }
            Counter::CompiledScans.add((meter.best_code().is_some() && !had_code).into());
        }
        self.meter.set(meter);
        self.left.set(meter.period());
        self.lap_start.set(meter.is_lap().then(Instant::now));
        let idle = if meter.is_settled() { State::Over } else { State::Watching };
        let state = meter.code().map_or(idle, State::Running);
        std::mem::discriminant(&self.state.replace(state)) != std::mem::discriminant(&state)
    }

    fn decode(
        &self,
        workshop: &Workshop,
        programs: &mut Programs,
        options: Options,
    ) -> Result<Option<Decoded>, Fallback> {
        let mut pipeline = Pipeline::at(&self.site);
        let built = workshop.decode_pipeline(programs, &self.site, &mut pipeline, options);
        pipeline.left.iter().for_each(|(_, refusal)| refusal.count());
        Ok(built?.map(|(machine, decoded)| {
            self.machine.get_or_init(|| machine);
            decoded
        }))
    }
}
