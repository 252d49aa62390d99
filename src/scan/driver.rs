//! Produces a Seq Scan's rows with its compiled loop.
//!
//! An ERROR in an expression jumps over these functions, so they own nothing.

use jit_program::{Cursor, Outcome};
use pgrx::pg_sys::{Datum, ExprContext, ExprState, PlanState, TupleTableSlot};

use super::plan::pays_to_filter;
use super::tally::Tally;
use super::{Consumer, Sink};
use crate::decode::scan::Pipeline;
use crate::pg::context::Context;
use crate::pg::expr::{Expr, Route, private};
use crate::pg::page::Page;
use crate::pg::scan::{self, SeqScan};
use crate::pg::server;
use crate::run::{Compiled, Run};
use crate::stats::{Path, PathRows};
use crate::tier::{self, Countdown};

/// The rows after which a scan that only filters looks at its selectivity again.
const FILTER_WINDOW: usize = 4096;

type Loop = unsafe extern "C-unwind" fn(*const usize, *mut ExprContext, *mut Cursor) -> usize;

pub struct Driver {
    pub scan: SeqScan,
    /// For a scan without a qual, whose calls are counted in the place of one.
    pub countdown: Option<(Countdown, scan::Produce)>,
    /// Counts the rows of a loop in the baseline tier.
    pub climbing: Option<Countdown>,
    code: Option<(Loop, *const usize)>,
    /// The qual, and how it was routed before it was made the bridge.
    bridged: Option<(Expr, Route)>,
    /// The same for the projection, while it is [`skip_projection`].
    skipped: Option<(Expr, Route)>,
    consumer: Option<Consumer>,
    /// Present if the loop only filters, and so may not pay.
    selectivity: Option<Tally>,
    is_pushing: bool,
    /// Whether the node above must be given the next row that passes.
    owes_row: bool,
    /// Not yet added to the cluster's counts, which a loop should not have to write to.
    rows: PathRows,
}

impl Driver {
    pub(super) fn new(scan: SeqScan) -> Self {
        Self {
            scan,
            countdown: None,
            climbing: None,
            code: None,
            bridged: None,
            skipped: None,
            consumer: None,
            selectivity: None,
            is_pushing: true,
            owes_row: false,
            rows: PathRows::default(),
        }
    }

    pub(super) fn prepare(&mut self, pipeline: &Pipeline, consumer: Option<Consumer>) {
        self.consumer =
            consumer.filter(|_| pipeline.aggregation.is_some() || pipeline.sifting.is_some());
        if pipeline.only_filters() {
            self.selectivity = Some(Tally::new(FILTER_WINDOW));
            self.is_pushing = pays_to_filter(self.scan.estimated_selectivity());
        }
    }

    /// The driver of a node that is routed to us.
    ///
    /// # Safety
    /// The node is a scan that its run has adopted.
    #[inline]
    pub unsafe fn of(node: *mut PlanState) -> *mut Self {
        // SAFETY: as the caller promises.
        unsafe {
            let scan = SeqScan::routed(node);
            Context::<Run>::of(scan.executor())
                .payload()
                .scans
                .driver(scan.number())
                .unwrap_unchecked()
        }
    }

    /// Takes the node over from its next call on. If it is in a call now, that is through `qual`,
    /// which becomes the [`bridge`].
    ///
    /// # Safety
    /// As for [`Self::switch_to`].
    pub unsafe fn start(&mut self, code: Compiled, countdown: Countdown, qual: Option<Expr>) {
        // SAFETY: as the caller promises.
        unsafe {
            self.switch_to(code, countdown);
            self.bridged = qual.map(|qual| (qual, qual.route((bridge, (&raw mut *self).cast()))));
            self.scan.route(produce);
        }
    }

    /// # Safety
    /// `code` is that of this scan's pipeline.
    pub unsafe fn switch_to(&mut self, code: Compiled, countdown: Countdown) {
        // SAFETY: as the caller promises.
        self.code =
            Some((unsafe { std::mem::transmute::<usize, Loop>(code.address) }, code.bindings));
        self.climbing = countdown.outlasts(code).then_some(countdown);
    }

    #[inline]
    unsafe fn catch_up(&mut self) {
        // SAFETY: the node is being asked for a row. The run keeps its sinks, and no loop that
        // uses this one is running.
        unsafe {
            match self.consumer.as_ref().map(|consumer| consumer.sink) {
                Some(Sink::Agg(node, grouping)) => {
                    self.is_pushing &= (*grouping).catch_up();
                    self.owes_row = node.is_due_to_grow();
                }
                Some(Sink::Join(_, sieve)) => {
                    (*sieve).catch_up();
                    self.is_pushing |= (*sieve).is_on();
                }
                None => {}
            }
        }
    }

    /// The page that the loop can run on now.
    #[inline]
    unsafe fn page(&self) -> Option<Page> {
        // SAFETY: the node is being asked for a row.
        (self.is_pushing && !self.owes_row).then(|| unsafe { self.scan.page() })?
    }

    /// Runs the loop from `cursor.row`, and leaves the scan on the row at which that stopped.
    #[inline]
    unsafe fn run(this: *mut Self, page: Page, mut cursor: Cursor) -> Outcome {
        // SAFETY: the loop may call back into the driver, so no reference to that is held across
        // it. The sink lasts as long as the run.
        unsafe {
            let (scan, first) = ((*this).scan, cursor.row);
            let (code, bindings) = (*this).code.unwrap_unchecked();
            let outcome = scan.in_row_memory(|| code(bindings, scan.context(), &mut cursor));
            let outcome = Outcome::from_repr(outcome).unwrap_or(Outcome::Undecided);
            let stopped = outcome != Outcome::Exhausted;
            page.skip_to(cursor.row - usize::from(!stopped));
            if stopped {
                page.store(cursor.row);
            }
            let filtered = cursor.row - first - cursor.absorbed;
            scan.count_filtered(filtered as isize);
            (*this).rows.add(Path::Filter, filtered);
            (*this).rows.add(Path::Return, (stopped && outcome != Outcome::Undecided).into());
            (*this).observe(filtered, outcome == Outcome::Passed);
            if let Some(consumer) = &(*this).consumer {
                consumer
                    .appends
                    .iter()
                    .chain([&scan.node()])
                    .for_each(|&node| scan::count_returned(node, cursor.absorbed));
                match consumer.sink {
                    Sink::Agg(_, grouping) => {
                        (*this).rows.add(Path::Aggregate, cursor.absorbed);
                        (*this).is_pushing &= (*grouping).observe(cursor.absorbed, outcome)
                    }
                    Sink::Join(_, sieve) => {
                        (*this).rows.add(Path::Sieve, cursor.absorbed);
                        (*sieve).count(cursor.absorbed, false);
                    }
                }
            }
            if let Some(countdown) = &mut (*this).climbing
                && countdown.tick_rows(cursor.row - first + usize::from(stopped))
            {
                tier::scans::promote(this, *countdown);
            }
            outcome
        }
    }

    #[inline]
    fn observe(&mut self, filtered: usize, passed: bool) {
        if let Some(share) =
            self.selectivity.as_mut().and_then(|tally| tally.count(filtered, passed))
        {
            self.is_pushing = pays_to_filter(share);
        }
    }
}

/// The node's `ExecProcNode`.
unsafe extern "C-unwind" fn produce(node: *mut PlanState) -> *mut TupleTableSlot {
    // SAFETY: `start` has routed the node here, and it is being asked for a row.
    unsafe {
        let driver = Driver::of(node);
        if let Some((qual, route)) = (*driver).bridged.take() {
            qual.route(route);
        }
        // Now, because this scan may be at its end, and the node's next row another scan's.
        (*driver).catch_up();
        let scan = (*driver).scan;
        let result = scan.cleared_result();
        loop {
            server::check_for_interrupts();
            scan.begin_row();
            let rest = (*driver)
                .page()
                .map(|page| (page, page.cursor()))
                .filter(|(_, cursor)| cursor.row + 1 < cursor.end);
            let outcome = match rest {
                Some((page, cursor)) => {
                    Driver::run(driver, page, Cursor { row: cursor.row + 1, ..cursor })
                }
                None if !scan.fetch() => return result,
                None => (*driver)
                    .page()
                    .map_or(Outcome::Undecided, |page| Driver::run(driver, page, page.cursor())),
            };
            if outcome == Outcome::Undecided {
                let passes = scan.passes();
                (*driver).observe(usize::from(!passes), passes);
                if !passes {
                    scan.count_filtered(1);
                    continue;
                }
            }
            if outcome != Outcome::Exhausted {
                return scan.project(result, outcome.is_projected());
            }
        }
    }
}

/// Stands in for the qual during the one call that PostgreSQL's own loop was in when the code
/// became ready. A selective scan may never make another. It moves the scan on within the page,
/// and answers for the row that it stops at.
pub unsafe extern "C-unwind" fn bridge(
    qual: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: `start` has routed the qual here, and PostgreSQL has just fetched a row.
    unsafe {
        let driver = private::<Driver>(qual);
        *null = false;
        (*driver).catch_up();
        match (*driver)
            .page()
            .map_or(Outcome::Undecided, |page| Driver::run(driver, page, page.cursor()))
        {
            Outcome::Undecided => {
                let passes =
                    ((*driver).bridged.unwrap_unchecked().0.interpreter())(qual, context, null);
                (*driver).observe(usize::from(passes.is_null()), !passes.is_null());
                passes
            }
            Outcome::Exhausted => {
                // Our caller is about to count one row as filtered, and the loop has counted all.
                (*driver).scan.count_filtered(-1);
                false.into()
            }
            outcome => {
                if let Some(projection) =
                    (*driver).scan.projection().filter(|_| outcome.is_projected())
                {
                    let route = projection.route((skip_projection, driver.cast()));
                    (*driver).skipped = Some((projection, route));
                }
                true.into()
            }
        }
    }
}

/// Stands in for the projection of the one row that the [`bridge`] lets through, whose columns the
/// loop has already put in the slot. Clearing a virtual slot leaves them there.
unsafe extern "C-unwind" fn skip_projection(
    projection: *mut ExprState,
    _: *mut ExprContext,
    _: *mut bool,
) -> Datum {
    // SAFETY: `bridge` has routed the projection here, and kept its own route.
    unsafe {
        let (projection, route) =
            (*private::<Driver>(projection)).skipped.take().unwrap_unchecked();
        projection.route(route);
    }
    Datum::null()
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_fill_slot(driver: *const Driver, row: usize) -> usize {
    // SAFETY: only the driver's loop calls this, for a row of the page that it is on.
    unsafe { (*driver).scan.page().inspect(|page| page.store(row)) };
    0
}
