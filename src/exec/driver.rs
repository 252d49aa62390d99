//! Takes the nodes of one site over while they run, and hands them back.
//!
//! ```text
//!              code is ready                     better code is ready
//!   Watching ────────────────▶ Running ◀───────────────────┐
//!      │                        │   └──────────────────────┘
//!      │ there will be none     │ one call that the code cannot take, or would lose on:
//!      ▼                        ▼ the top node's own function makes that call
//!   HandedBack                  (still Running)
//! ```
//!
//! Only the top node is routed to the driver. Between two calls, all that says where the nodes are
//! is in PostgreSQL's own structs. So either side can make the next call, and nothing is converted.
//!
//! A selective scan may stay in one call to its end. So while a heap scan is watched, its qual is
//! routed to the [`bridge`], which counts its rows, and from within that call runs the code on the
//! rest of each page.

use std::cell::{Cell, OnceCell};
use std::ptr;
use std::rc::Rc;

use jit_program::Outcome;
use pgrx::pg_sys::{Datum, ExprContext, ExprState, TupleTableSlot};

use super::machine::{Caller, Machine};
use super::workshop::Workshop;
use crate::code::{Compiled, Programs};
use crate::pg::context::Executor;
use crate::pg::expr::{Expr, Route, private};
use crate::pg::raw::Produce;
use crate::pg::server;
use crate::plan::stage::Action;
use crate::plan::{Pipeline, Site};
use crate::stats::{Counter, Fallback};
use crate::tier::{Meter, Next, policy};

#[derive(Clone, Copy)]
enum State {
    /// PostgreSQL runs the nodes, and we count their rows.
    Watching,
    /// The code takes the calls. If it `may_improve`, we go on counting.
    Running { code: Compiled, may_improve: bool },
    /// The top node has its own function again, for good.
    HandedBack,
}

/// It must not move once it is watching.
pub struct Driver {
    site: Site,
    workshop: Rc<Workshop>,
    state: Cell<State>,
    meter: Cell<Meter>,
    machine: OnceCell<Machine>,
    /// The top node's own function.
    own: Cell<Produce>,
    /// The source's qual, if it can be made the bridge, and its own route while it is.
    qual: Option<Expr>,
    bridged: Cell<Option<Route>>,
    /// The expressions above that qual, each with its own route while it is made to [`skip`].
    above: Vec<(Expr, Cell<Option<Route>>)>,
}

/// # Safety
/// The unsafe ones are called only while the site's executor runs, and can raise an ERROR.
impl Driver {
    pub fn new(site: Site, workshop: Rc<Workshop>, meter: Meter) -> Self {
        let qual = site.nodes[0].qual().filter(|_| site.reads_pages());
        let actions = site
            .actions()
            .filter(|&(action, expr)| !matches!(action, Action::Recheck) && Some(expr) != qual);
        Self {
            workshop,
            state: Cell::new(State::Watching),
            meter: Cell::new(meter),
            machine: OnceCell::new(),
            own: Cell::new(site.top().function()),
            qual,
            bridged: Cell::new(None),
            above: actions.map(|(_, expr)| (expr, Cell::new(None))).collect(),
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
            if let State::Watching = self.state.get() {
                self.count_watched(self.qual.is_none());
            }
            if let (State::Running { .. }, Some(machine)) = (self.state.get(), self.machine.get()) {
                let takes_call = machine.begin_call(Caller::Driver);
                self.set_bridge(!takes_call && machine.waits_for_selective_rows());
                if takes_call && let Some(slot) = self.stand_in(machine) {
                    return slot;
                }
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
                outcome =
                    self.run(machine, Some(function), Caller::Driver).unwrap_or(Outcome::Ended);
            }
            below.iter().for_each(|node| node.end_call());
            match outcome {
                Outcome::Declined => None,
                _ if outcome.has_row() => Some(machine.returned()),
                _ => Some(ptr::null_mut()),
            }
        }
    }

    /// One run of the code, after which there may be better.
    #[inline]
    unsafe fn run(
        &self,
        machine: &Machine,
        function: Option<Produce>,
        caller: Caller,
    ) -> Option<Outcome> {
        let State::Running { code, may_improve } = self.state.get() else { return None };
        // SAFETY: as the caller promises.
        unsafe {
            let run = machine.run(code, function, caller)?;
            if may_improve && self.with_meter(|meter| meter.tick_rows(run.rows)) {
                self.checkpoint();
            }
            Some(run.outcome)
        }
    }

    /// A call that is not a row of the source only notices a checkpoint that is due already.
    #[inline]
    unsafe fn count_watched(&self, is_row: bool) {
        if self.with_meter(|meter| if is_row { meter.tick() } else { meter.is_spent() }) {
            // SAFETY: as the caller promises.
            unsafe { self.checkpoint() }
        }
    }

    #[inline]
    fn with_meter<T>(&self, work: impl FnOnce(&mut Meter) -> T) -> T {
        let mut meter = self.meter.get();
        let result = work(&mut meter);
        self.meter.set(meter);
        result
    }

    /// Moves on to the next state, if the meter says so.
    #[cold]
    #[inline(never)]
    unsafe fn checkpoint(&self) {
        // SAFETY: the executor is running, and our callers own nothing.
        let next = unsafe {
            let executor = Executor::new(self.site.top().executor());
            self.workshop.settle(executor, |programs| {
                self.with_meter(|meter| self.seek(meter, programs, executor))
            })
        };
        match (next, self.state.get()) {
            (Next::Count | Next::Wait, _) | (_, State::HandedBack) => {}
            (Next::Compiled(code), before) => {
                Counter::CompiledScans.add(matches!(before, State::Watching).into());
                self.state
                    .set(State::Running { code, may_improve: self.meter.get().outlasts(code) });
            }
            (Next::Stay, State::Running { code, .. }) => {
                self.state.set(State::Running { code, may_improve: false });
            }
            (Next::Stay, State::Watching) => {
                self.state.set(State::HandedBack);
                // SAFETY: the node and its qual get back what they had.
                unsafe {
                    self.site.top().route(self.own.get());
                    self.set_bridge(false);
                }
            }
        }
    }

    fn seek(
        &self,
        meter: &mut Meter,
        programs: &mut Programs,
        executor: Executor,
    ) -> Result<Next, Fallback> {
        if meter.decoded.is_none() {
            let mut pipeline = Pipeline::at(&self.site);
            let built = self.workshop.decode_pipeline(
                programs,
                &self.site,
                &mut pipeline,
                meter.options(executor),
            );
            pipeline.left.iter().for_each(|(_, refusal)| refusal.count());
            let Some((machine, decoded)) = built? else { return Ok(Next::Stay) };
            self.machine.get_or_init(|| machine);
            meter.decoded = Some(decoded);
        }
        meter.seek(programs, executor, policy::ROW_WEIGHT, true)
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
    unsafe fn find_row_on_page(&self) -> bool {
        let Some(machine) =
            self.machine.get().filter(|_| matches!(self.state.get(), State::Running { .. }))
        else {
            return false;
        };
        // SAFETY: the top node is being asked for a row. Each of the expressions above the qual is
        // evaluated once more before it returns one.
        unsafe {
            let has_row = machine.is_usable()
                && machine.begin_call(Caller::Bridge)
                && self.run(machine, None, Caller::Bridge).is_some_and(Outcome::has_row);
            if has_row {
                // The scan counts no row as filtered if we answer true.
                self.site.nodes[0].count_filtered(1);
                for (expr, own) in &self.above {
                    own.set(Some(expr.route((skip, self.as_private()))));
                }
            }
            has_row
        }
    }
}

/// Stands in for a heap scan's qual while PostgreSQL's own loop runs.
unsafe extern "C-unwind" fn bridge(
    qual: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: `set_bridge` has routed the qual here. The qual has its own route for the whole of
    // this call, because its function looks there, and may change it.
    unsafe {
        let driver = &*private::<Driver>(qual);
        driver.set_bridge(false);
        if let State::Watching = driver.state.get() {
            driver.count_watched(true);
        }
        let evaluate = (*qual).evalfunc.unwrap_unchecked();
        let passes = !evaluate(qual, context, null).is_null() || driver.find_row_on_page();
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
        let driver = &*private::<Driver>(state);
        let is_it = |(expr, _): &&(Expr, _)| expr.address() == state.into();
        let (expr, own) = driver.above.iter().find(is_it).unwrap_unchecked();
        expr.route(own.take().unwrap_unchecked());
        null.as_mut().map(|null| *null = false);
    }
    true.into()
}
