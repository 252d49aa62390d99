//! Takes the nodes of one site over while they run, and hands them back.
//!
//! Between two calls, all that says where the nodes are is in PostgreSQL's own structs. So either
//! side can make the next call, and nothing is converted.
//!
//! The driver gets the calls of its *ports*: the top node, and the outer child of each join. A port
//! *leads* its call if nothing above could go into one loop with it: it is the top, or the join
//! above has no table yet. It then looks down for the [`Leg`] that fits the joins as they stand.
//!
//! ```text
//!                     a leg is Running, and each of its joins needs an outer row
//!   a port leads ───────────────────────────────────────────────────────────────▶ the code runs
//!     ▲    │ otherwise                                                               │    │
//!     │    ▼                               the source has ended, or declines a row   │    │ a row
//!     │  the node's own function runs ◀──────────────────────────────────────────────┘    ▼
//!     │    │                       └──────────────────── a row ──────────────────────▶ return
//!     └────┘ it comes down to a leg that could run, and we escape from its call
//! ```
//!
//! PostgreSQL's functions do all that is rare: they build tables, finish a bucket after a returned
//! row, change batches, and return unmatched inner rows. But a selective scan or join may then stay
//! in one call to its end. So the lower ports and the first qual count its rows, and abandon the
//! call when code is ready. At those points no frame above has anything to lose.

use std::cell::{Cell, OnceCell};
use std::ptr;
use std::rc::Rc;

use pgrx::pg_sys::{Datum, ExprContext, ExprState, TupleTableSlot};

use super::leg::{Call, Leg, State};
use super::workshop::Workshop;
use crate::pg::escape::Escape;
use crate::pg::expr::{Expr, Route, private};
use crate::pg::node::Node;
use crate::pg::node::join::{Join, Phase};
use crate::pg::raw::Produce;
use crate::plan::Site;
use crate::tier::Policy;

/// A node of the site. Its position counts from the source up.
struct Level {
    node: Node,
    /// Present if it is a join that the code can stand in for.
    join: Option<Join>,
    /// The position of the nearest such join at or below it, or else zero.
    base: usize,
    /// If it is a port: its own function.
    own: Cell<Option<Produce>>,
    /// The legs that end here, by the position at which they start.
    legs: Box<[OnceCell<Box<Leg>>]>,
}

/// What PostgreSQL's functions must do before the code may run again.
#[derive(Clone, Copy)]
struct Duty {
    /// Come down to the port above this position.
    base: usize,
    /// And be told there that there are no more rows. An exhausted scan would start again.
    ends: bool,
}

/// It must not move once it is watching.
pub struct Driver {
    levels: Box<[Level]>,
    /// The port whose own function is running under [`Self::escape`], and the innermost such.
    leader: Cell<Option<usize>>,
    escape: Escape,
    duty: Cell<Option<Duty>>,
    /// Whether any leg has ever been Running.
    has_code: Cell<bool>,
    /// Where the leg starts and ends that was the last to get its turn or to return a row.
    latest: Cell<Option<(usize, usize)>>,
    /// Those of the ports and of the counted qual. It wraps around.
    calls: Cell<u32>,
    is_handed_back: Cell<bool>,
    /// The first qual below all joins with its position, and its own route while it is the [`counted_qual`].
    qual: Option<(Expr, usize)>,
    qual_route: Cell<Option<Route>>,
    entry: Produce,
    site: Site,
    policy: Policy,
    workshop: Rc<Workshop>,
}

/// # Safety
/// The unsafe ones are called only while the site's executor runs, and can raise an ERROR.
impl Driver {
    /// `entry` must call [`Self::next_row`].
    pub fn new(site: Site, workshop: Rc<Workshop>, policy: Policy, entry: Produce) -> Self {
        let mut base = 0;
        let levels = Box::from_iter(site.nodes.iter().enumerate().map(|(position, &node)| {
            let join = Join::new(node).filter(|_| position > 0);
            base = if join.is_some() { position } else { base };
            let legs = (0..=base).map(|_| OnceCell::new()).collect();
            Level { node, join, base, own: Cell::new(None), legs }
        }));
        let streaming = levels.iter().enumerate().skip(site.source.scan().is_none().into());
        let qual = streaming
            .take_while(|(_, level)| level.base == 0)
            .find_map(|(at, level)| Some((level.node.qual()?, at)));
        let (leader, duty, has_code, latest, calls, is_handed_back, qual_route) =
            Default::default();
        let escape = Escape::new();
        Self {
            levels,
            leader,
            escape,
            duty,
            has_code,
            latest,
            calls,
            is_handed_back,
            qual,
            qual_route,
            entry,
            site,
            policy,
            workshop,
        }
    }

    #[cfg(since_pg18)]
    pub fn site(&self) -> &Site {
        &self.site
    }

    #[cfg(since_pg18)]
    pub fn legs(&self) -> impl Iterator<Item = &Leg> {
        self.levels.iter().flat_map(|level| &level.legs).filter_map(|leg| Some(&**leg.get()?))
    }

    pub fn ports(&self) -> impl Iterator<Item = (usize, Node)> {
        let is_port = |&position: &usize| {
            self.levels.get(position + 1).is_none_or(|above| above.join.is_some())
        };
        (0..self.levels.len())
            .filter(is_port)
            .map(|position| (position, self.levels[position].node))
    }

    /// Routes the ports to us. The server gives a parallel-aware join another function as its
    /// workers start, and this is then repeated.
    #[cold]
    pub unsafe fn watch(&self) {
        for (position, node) in
            self.ports().filter(|(_, node)| node.is_stock() && !self.is_handed_back.get())
        {
            self.levels[position].own.set(Some(node.function()));
            // SAFETY: as the caller promises.
            unsafe { node.route(self.entry) };
        }
    }

    #[inline]
    fn is_routed(&self, node: Node) -> bool {
        ptr::fn_addr_eq(node.function(), self.entry)
    }

    #[cold]
    unsafe fn hand_back(&self) {
        self.is_handed_back.set(true);
        // A port has yet to say that the rows have ended, and comes back here then.
        if self.duty.get().is_some_and(|duty| duty.ends) {
            return;
        }
        // SAFETY: each gets back what it had, unless the server has replaced us since.
        unsafe {
            self.count_qual(false);
            for Level { node, own, .. } in
                self.levels.iter().filter(|level| self.is_routed(level.node))
            {
                own.get().inspect(|&own| node.route(own));
            }
        }
    }

    /// The `ExecProcNode` of the port at this position.
    #[inline]
    pub unsafe fn next_row(&self, port: usize) -> *mut TupleTableSlot {
        self.calls.update(|calls| calls.wrapping_add(1));
        // SAFETY: the join above, if there is one, is asking for an outer row.
        unsafe {
            let above = self.levels.get(port + 1).and_then(|above| above.join);
            match (above.is_some_and(|join| join.phase() != Phase::Building), self.leader.get()) {
                (true, Some(leader)) if leader > port => self.follow(port, leader),
                (true, _) => {
                    // The call has come down from a join that is not routed, or was not when it began.
                    if !self.is_routed(self.site.top()) {
                        self.watch();
                    }
                    self.lead(port)
                }
                (false, _) => self.lead(port),
            }
        }
    }

    #[inline]
    unsafe fn lead(&self, port: usize) -> *mut TupleTableSlot {
        let level = &self.levels[port];
        // SAFETY: the port is being asked for a row, and has been routed by `watch`.
        unsafe {
            let own = level.own.get().unwrap_unchecked();
            self.count_call(port, port);
            loop {
                if let Some((first, leg)) = self.leg_to_run(port) {
                    self.count_qual(false);
                    let source = &self.levels[0];
                    let call = leg.stand_in(
                        source.own.get().unwrap_or(source.node.function()),
                        &self.workshop,
                    );
                    let result = match call {
                        Call::Returned(slot) => Some(slot),
                        Call::Ended if level.base == 0 => Some(ptr::null_mut()),
                        Call::Ended | Call::Declined => {
                            let ends = matches!(call, Call::Ended) && first == 0;
                            self.duty.set(Some(Duty { base: first, ends }));
                            None
                        }
                    };
                    self.latest.set(matches!(call, Call::Returned(_)).then_some((first, port)));
                    if !leg.is_running() {
                        self.note_change(leg, first, port);
                    }
                    if let Some(slot) = result {
                        return slot;
                    }
                } else if let Some((first, _)) = self.latest.get().filter(|it| it.1 == port)
                    && self.leg(first, port).count_idle()
                {
                    self.note_change(self.leg(first, port), first, port);
                }
                if level.base == 0 && self.qual.is_none() {
                    self.duty.set(None);
                    return own(level.node.pointer());
                }
                self.duty.update(|duty| duty.filter(|duty| duty.base != level.base));
                self.count_qual(!self.is_handed_back.get());
                let outer_leader = self.leader.replace(Some(port));
                let returned = self.escape.call(own, level.node.pointer());
                self.leader.set(outer_leader);
                if let Some(slot) = returned {
                    return slot;
                }
            }
        }
    }

    /// A call that the own function of a port above has come down to.
    #[inline]
    unsafe fn follow(&self, port: usize, leader: usize) -> *mut TupleTableSlot {
        let level = &self.levels[port];
        // SAFETY: every node up to the leader is asking for a row, and the port has been routed.
        unsafe {
            match self.duty.get() {
                Some(Duty { base, ends }) if base == level.base => {
                    self.duty.set(None);
                    if ends {
                        if self.is_handed_back.get() {
                            self.hand_back();
                        }
                        return ptr::null_mut();
                    }
                }
                Some(_) => {}
                None if self.count_call(port, leader) => self.escape_to(leader, port, || {}),
                None => {}
            }
            level.own.get().unwrap_unchecked()(level.node.pointer())
        }
    }

    /// Counts the call as a row, if a leg starts right below the port. True if that leg is Running.
    #[inline(always)]
    unsafe fn count_call(&self, port: usize, leader: usize) -> bool {
        let first = self.levels[port].base;
        // SAFETY: that join's own function is not running.
        unsafe {
            // Until it has been rescanned, it may point into a shared table that is gone.
            let is_stale = || self.levels[first..port].iter().any(|it| it.node.is_due_for_rescan());
            if self.levels[first]
                .join
                .is_some_and(|join| is_stale() || join.phase() != Phase::InBatch)
            {
                return false;
            }
            let leg = self.leg(first, leader);
            // Where the qual counts the rows, a call only ends a period that has none left.
            if (first > 0 || self.qual.is_none() || leg.is_due())
                && leg.count_watched(self.calls_for(first, leader), &self.workshop)
            {
                self.note_change(leg, first, leader);
            }
            leg.is_running()
        }
    }

    /// Whether it is the leg over all nodes, without which they are handed back.
    #[inline]
    fn is_whole(&self, first: usize, last: usize) -> bool {
        (first, last) == (0, self.levels.len() - 1)
    }

    /// The calls that would not have come to us if this leg had been given up.
    #[inline]
    fn calls_for(&self, first: usize, last: usize) -> u32 {
        if self.is_whole(first, last) { self.calls.get() } else { 0 }
    }

    #[inline]
    fn leg(&self, first: usize, last: usize) -> &Leg {
        self.levels[last].legs[first].get_or_init(|| {
            let is_stopgap = last + 1 < self.levels.len();
            Box::new(Leg::new(self.site.part(first, last), self.policy, is_stopgap))
        })
    }

    #[cold]
    unsafe fn note_change(&self, leg: &Leg, first: usize, last: usize) {
        // SAFETY: as the caller promises.
        unsafe {
            match leg.state.get() {
                State::Running(_) => {
                    self.has_code.set(true);
                    self.latest.set(Some((first, last)));
                }
                State::Over if self.is_whole(first, last) => return self.hand_back(),
                State::Over | State::Watching => {}
            }
            self.watch();
        }
    }

    /// The leg that is to take a call of this port, with the position at which it starts.
    #[inline(always)]
    unsafe fn leg_to_run(&self, last: usize) -> Option<(usize, &Leg)> {
        if !self.has_code.get() || self.is_handed_back.get() {
            return None;
        }
        let mut first = 0;
        // SAFETY: each of these joins is between two calls, or asking for an outer row.
        unsafe {
            for (position, level) in self.levels[..=last].iter().enumerate().rev() {
                if level.node.is_due_for_rescan() && position < last {
                    return None;
                }
                match level.join.map(|join| join.phase()) {
                    Some(Phase::Building | Phase::Busy) => return None,
                    Some(Phase::InBatch) => {
                        first = position;
                        break;
                    }
                    Some(Phase::Streaming) | None => {}
                }
            }
            let leg = self.levels[last].legs[first].get()?;
            leg.begin_call().then_some((first, leg))
        }
    }

    /// Abandons the calls from this position up to the leader, if code is to take their place.
    #[inline(never)]
    unsafe fn escape_to(&self, leader: usize, from: usize, before: impl FnOnce()) {
        // SAFETY: those are PostgreSQL's own functions, each waiting for its next row, and ours,
        // which own nothing.
        unsafe {
            if self.leg_to_run(leader).is_some() {
                before();
                self.levels[from..leader].iter().for_each(|level| level.node.abandon_call());
                self.escape.leave();
            }
        }
    }

    /// Routes the qual to [`counted_qual`], or back. The qual is not being evaluated.
    #[inline]
    unsafe fn count_qual(&self, is_wanted: bool) {
        let Some((qual, _)) = self.qual else { return };
        // SAFETY: the driver outlasts the executor's run, and does not move.
        unsafe {
            match (is_wanted, self.qual_route.get()) {
                (true, None) => {
                    let counted: Route = (counted_qual, ptr::from_ref(self).cast_mut().cast());
                    self.qual_route.set(Some(qual.route(counted)));
                }
                (false, Some(own)) => {
                    qual.route(own);
                    self.qual_route.set(None);
                }
                _ => {}
            }
        }
    }
}

/// Stands in for a site's first qual while PostgreSQL's own loop runs.
unsafe extern "C-unwind" fn counted_qual(
    qual: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: `count_qual` has routed the qual here. It has its own route while it is evaluated,
    // because its function looks there, and may change it.
    unsafe {
        let driver = &*private::<Driver>(qual);
        driver.count_qual(false);
        let passes = (*qual).evalfunc.unwrap_unchecked()(qual, context, null);
        if let (Some(leader), Some((_, position))) = (driver.leader.get(), driver.qual) {
            let leg = driver.leg(0, leader);
            driver.calls.update(|calls| calls.wrapping_add(1));
            if leg.count_watched(driver.calls_for(0, leader), &driver.workshop) {
                driver.note_change(leg, 0, leader);
            }
            if passes.is_null() && leg.is_running() {
                driver
                    .escape_to(leader, position, || driver.levels[position].node.count_filtered(1));
            }
        }
        driver.count_qual(!driver.is_handed_back.get());
        passes
    }
}
