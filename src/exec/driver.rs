//! Takes the nodes of one site over while they run, and hands them back.
//!
//! ```text
//!              code has been earned, or gets another turn
//!   Watching ─────────────────────────────────────────────▶ Running ──┐ better code
//!      │  ▲                                                   │  ▲    │ is ready
//!      │  └──── PostgreSQL is to be timed, or has won ────────┘  └────┘
//!      │ there will be no code, or it has lost too often
//!      ▼
//!   HandedBack
//! ```
//!
//! Only the top node is routed to the driver. Between two calls, all that says where the nodes are
//! is in PostgreSQL's own structs. So either side can make the next call, and nothing is converted.
//! While it is Running, the top node's own function still makes each call that the code cannot.
//!
//! A selective scan may stay in one call to its end. So while a site is watched, its first qual is
//! routed to the [`bridge`], which counts the source's rows. From within that call it can also run
//! the code on the rest of each heap page.

use std::cell::{Cell, OnceCell};
use std::ptr;
use std::rc::Rc;
use std::time::Instant;

use jit_llvm::Options;
use jit_program::Outcome;
use pgrx::pg_sys::{Datum, ExprContext, ExprState, TupleTableSlot};

use super::machine::{Caller, Machine};
use super::workshop::Workshop;
use crate::code::{Compiled, Decoded, Programs};
use crate::pg::context::Executor;
use crate::pg::expr::{Expr, Route, private};
use crate::pg::raw::Produce;
use crate::pg::server;
use crate::plan::stage::Action;
use crate::plan::{Pipeline, Site};
use crate::stats::{Counter, Fallback};
use crate::tier::{Grain, Meter, Policy, Subject};

#[derive(Clone, Copy)]
enum State {
    /// PostgreSQL runs the nodes, and we count their rows.
    Watching,
    /// The code takes the calls.
    Running(Compiled),
    /// The top node has its own function again, for good.
    HandedBack,
}

/// It must not move once it is watching.
pub struct Driver {
    state: Cell<State>,
    /// The source's rows that are left of the meter's period.
    left: Cell<i32>,
    /// When the period began, if it is a lap and its rows are typical.
    lap_start: Cell<Option<Instant>>,
    meter: Cell<Meter>,
    site: Site,
    workshop: Rc<Workshop>,
    machine: OnceCell<Machine>,
    /// The top node's own function.
    own: Cell<Produce>,
    /// The first qual, and its own route while it is the bridge.
    qual: Option<Expr>,
    bridged: Cell<Option<Route>>,
    /// If that is a heap scan's: the expressions above it, each with its own route while it is made
    /// to [`skip`].
    above: Option<Vec<(Expr, Cell<Option<Route>>)>>,
}

/// # Safety
/// The unsafe ones are called only while the site's executor runs, and can raise an ERROR.
impl Driver {
    pub fn new(site: Site, workshop: Rc<Workshop>, policy: Policy) -> Self {
        let mut actions =
            site.actions().skip_while(|(action, _)| !matches!(action, Action::Filter));
        let qual = actions.next().map(|(_, qual)| qual);
        let is_on_pages = site.reads_pages() && site.nodes[0].qual().is_some();
        let above = is_on_pages.then(|| actions.map(|(_, expr)| (expr, Cell::new(None))).collect());
        let steps = site.expressions().map(|expr| expr.step_count()).sum();
        let meter = Meter::new(policy, Subject { grain: Grain::Rows, steps });
        Self {
            state: Cell::new(State::Watching),
            left: Cell::new(meter.period()),
            lap_start: Cell::new(None),
            meter: Cell::new(meter),
            workshop,
            machine: OnceCell::new(),
            own: Cell::new(site.top().function()),
            qual,
            bridged: Cell::new(None),
            above,
            site,
        }
    }

    /// Routes the top node to `entry`, which must call [`Self::next_row`]. The server gives a
    /// parallel-aware node another function as its workers start, and this can then be repeated.
    pub unsafe fn watch(&self, entry: Produce) {
        let top = self.site.top();
        if top.is_stock() && !matches!(self.state.get(), State::HandedBack) {
            self.own.set(top.function());
            // SAFETY: as the caller promises.
            unsafe {
                top.route(entry);
                self.set_bridge(true);
            }
        }
    }

    /// The top node's `ExecProcNode`.
    #[inline]
    pub unsafe fn next_row(&self) -> *mut TupleTableSlot {
        // SAFETY: the top node is being asked for a row.
        unsafe {
            // If the bridge counts the rows, a call only ends a period that has none left.
            if matches!(self.state.get(), State::Watching)
                && (self.qual.is_none() || self.left.get() == 0)
            {
                self.count(1);
            }
            if let (State::Running(_), Some(machine)) = (self.state.get(), self.machine.get()) {
                self.set_bridge(false);
                if machine.begin_call()
                    && let Some(slot) = self.stand_in(machine)
                {
                    return slot;
                }
                self.lap_start.set(None);
            }
            self.own.get()(self.site.top().pointer())
        }
    }

    /// Runs the code until there is a row to return, or null at the end. `None` leaves the rest of
    /// the call to the top node's own function.
    #[inline]
    unsafe fn stand_in(&self, machine: &Machine) -> Option<*mut TupleTableSlot> {
        let below = &self.site.nodes[..self.site.nodes.len() - 1];
        // SAFETY: these are the calls that the top node would make of those below it.
        unsafe {
            below.iter().rev().for_each(|node| node.begin_call());
            let function = below.first().map_or(self.own.get(), |source| source.function());
            let mut outcome =
                if machine.is_usable() { Outcome::Exhausted } else { Outcome::Declined };
            while outcome == Outcome::Exhausted {
                server::check_for_interrupts();
                outcome = self.run(machine, Some(function), Caller::Driver);
            }
            below.iter().for_each(|node| node.end_call());
            match outcome {
                Outcome::Declined => None,
                _ if outcome.has_row() => Some(machine.returned()),
                _ => Some(ptr::null_mut()),
            }
        }
    }

    /// One run of the code, if it is still its turn.
    #[inline]
    unsafe fn run(&self, machine: &Machine, function: Option<Produce>, caller: Caller) -> Outcome {
        let State::Running(code) = self.state.get() else { return Outcome::Declined };
        // SAFETY: as the caller promises.
        unsafe {
            let Some(run) = machine.run(code, function, caller) else { return Outcome::Ended };
            // The cache of groups gains only once it has learnt them.
            if run.outcome == Outcome::NewGroup {
                self.lap_start.set(None);
            }
            self.count(run.rows);
            run.outcome
        }
    }

    #[inline]
    unsafe fn count(&self, rows: usize) {
        self.left.update(|left| left - rows as i32);
        if self.left.get() < 0 {
            // SAFETY: as the caller promises.
            unsafe { self.end_period() }
        }
    }

    /// Moves on to the next state, if the meter says so.
    #[cold]
    #[inline(never)]
    unsafe fn end_period(&self) {
        let mut meter = self.meter.get();
        let rows = i64::from(meter.period()) - i64::from(self.left.get());
        let had_code = meter.has_code();
        // SAFETY: the executor is running, and our callers own nothing.
        unsafe {
            if meter.end_period(rows as u64, self.lap_start.get().map(|start| start.elapsed())) {
                meter.expected_rows = self.site.known_rows();
                let executor = Executor::new(self.site.top().executor());
                self.workshop.checkpoint(executor, &mut meter, |programs, options| {
                    self.decode(programs, options)
                });
                Counter::CompiledScans.add((meter.has_code() && !had_code).into());
            }
            self.meter.set(meter);
            self.left.set(meter.period());
            match meter.code() {
                Some(code) => self.state.set(State::Running(code)),
                None if meter.is_settled() => {
                    self.state.set(State::HandedBack);
                    self.site.top().route(self.own.get());
                    self.set_bridge(false);
                }
                None => {
                    self.state.set(State::Watching);
                    self.set_bridge(true);
                }
            }
        }
        self.lap_start.set(meter.is_lap().then(Instant::now));
    }

    fn decode(
        &self,
        programs: &mut Programs,
        options: Options,
    ) -> Result<Option<Decoded>, Fallback> {
        let mut pipeline = Pipeline::at(&self.site);
        let built = self.workshop.decode_pipeline(programs, &self.site, &mut pipeline, options);
        pipeline.left.iter().for_each(|(_, refusal)| refusal.count());
        Ok(built?.map(|(machine, decoded)| {
            self.machine.get_or_init(|| machine);
            decoded
        }))
    }

    /// Routes the qual to the [`bridge`], or back. The qual is not being evaluated.
    #[inline]
    unsafe fn set_bridge(&self, is_wanted: bool) {
        let Some(qual) = self.qual else { return };
        // SAFETY: the driver outlasts the executor's run, and does not move.
        unsafe {
            match (is_wanted, self.bridged.get()) {
                (true, None) => self.bridged.set(Some(qual.route((bridge, self.as_private())))),
                (false, Some(own)) => {
                    qual.route(own);
                    self.bridged.set(None);
                }
                _ => {}
            }
        }
    }

    fn as_private(&self) -> *mut std::ffi::c_void {
        ptr::from_ref(self).cast_mut().cast()
    }

    /// The row that PostgreSQL has fetched has failed the qual. True if the code has put a later
    /// one of the page in its place, which has been through all stages.
    #[inline(never)]
    unsafe fn find_row_on_page(&self) -> bool {
        let (Some(machine), Some(above)) = (self.machine.get(), &self.above) else { return false };
        // SAFETY: the top node is being asked for a row. Each of the expressions above the qual is
        // evaluated once more before it returns one.
        unsafe {
            let has_row = machine.is_usable()
                && machine.begin_call()
                && self.run(machine, None, Caller::Bridge).has_row();
            if has_row {
                // The scan counts no row as filtered if we answer true.
                self.site.nodes[0].count_filtered(1);
                for (expr, own) in above {
                    own.set(Some(expr.route((skip, self.as_private()))));
                }
            }
            has_row
        }
    }
}

/// Stands in for a site's first qual while PostgreSQL's own loop runs.
unsafe extern "C-unwind" fn bridge(
    qual: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: `set_bridge` has routed the qual here. The qual has its own route while it is
    // evaluated, because its function looks there, and may change it.
    unsafe {
        let driver = &*private::<Driver>(qual);
        if let State::Watching = driver.state.get() {
            driver.count(1);
        }
        driver.set_bridge(false);
        let evaluate = (*qual).evalfunc.unwrap_unchecked();
        let passes = !evaluate(qual, context, null).is_null()
            || (matches!(driver.state.get(), State::Running(_)) && driver.find_row_on_page());
        driver.set_bridge(!matches!(driver.state.get(), State::HandedBack));
        passes.into()
    }
}

/// Stands in, once, for a qual or a projection that the code has already evaluated for the row
/// which the bridge lets through. Clearing a virtual slot leaves its columns where they are.
unsafe extern "C-unwind" fn skip(
    state: *mut ExprState,
    _: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: `find_row_on_page` has routed the expression here, and kept its own route.
    unsafe {
        let is_it = |(expr, _): &&(Expr, _)| expr.address() == state.into();
        let (expr, own) =
            (*private::<Driver>(state)).above.iter().flatten().find(is_it).unwrap_unchecked();
        expr.route(own.take().unwrap_unchecked());
        if let Some(null) = null.as_mut() {
            *null = false;
        }
    }
    true.into()
}
