//! A Seq Scan node over a heap table.

use pgrx::pg_sys::{
    self, EState, ExprContext, ExprState, HeapScanDescData, NodeTag, PlanState, ScanState,
    TupleTableSlot,
};

use super::expr::Expr;
use super::page::Page;
use super::{raw, server, tree, tupdesc};

/// `ExecProcNodeMtd`.
pub type Produce = unsafe extern "C-unwind" fn(*mut PlanState) -> *mut TupleTableSlot;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct SeqScan(*mut ScanState);

/// The plan.
impl SeqScan {
    /// `None` for any other node, and for a table that is not a heap.
    ///
    /// # Safety
    /// `node` is initialised, and outlives the result.
    pub(super) unsafe fn new(node: *mut PlanState) -> Option<Self> {
        // SAFETY: the tag says what the node is, and a scan keeps its relation open.
        unsafe {
            // Such a server checks the snapshot's age on each fetch.
            #[cfg(not(since_pg17))]
            (pg_sys::old_snapshot_threshold < 0).then_some(())?;
            ((*node).type_ == NodeTag::T_SeqScanState).then_some(())?;
            let scan = node.cast::<ScanState>();
            ((*(*scan).ss_currentRelation).rd_tableam == raw::GetHeapamTableAmRoutine())
                .then_some(Self(scan))
        }
    }

    /// # Safety
    /// `node` is the argument of a function that was given to [`Self::route`].
    #[inline]
    pub unsafe fn routed(node: *mut PlanState) -> Self {
        Self(node.cast())
    }

    fn state(&self) -> &ScanState {
        // SAFETY: as promised to `new`.
        unsafe { &*self.0 }
    }

    pub fn node(self) -> *mut PlanState {
        self.0.cast()
    }

    pub fn is_stock(self) -> bool {
        // SAFETY: as promised to `new`.
        unsafe { is_stock(self.node()) }
    }

    /// Its `plan_node_id`.
    pub fn number(self) -> usize {
        // SAFETY: a node's state points to its plan.
        unsafe { (*self.state().ps.plan).plan_node_id as usize }
    }

    pub fn executor(self) -> *mut EState {
        self.state().ps.state
    }

    pub fn context(self) -> *mut ExprContext {
        self.state().ps.ps_ExprContext
    }

    pub fn qual(self) -> Option<Expr> {
        // SAFETY: the node's expressions are ready, and last as long as it does.
        unsafe { Expr::of_node(self.state().ps.qual) }
    }

    pub fn projection(self) -> Option<Expr> {
        // SAFETY: likewise.
        unsafe { Expr::of_node(&raw mut self.state().ps.ps_ProjInfo.as_mut()?.pi_state) }
    }

    /// The table's column behind each of its own, or `None` for a system column. Absent if it
    /// computes anything.
    pub fn plain_columns(self) -> Option<Vec<Option<usize>>> {
        // SAFETY: the target list has a `TargetEntry` for each column.
        unsafe {
            let column = |cell: &pg_sys::ListCell| {
                tree::column_number((*cell.ptr_value.cast::<pg_sys::TargetEntry>()).expr)
                    .filter(|&number| number != 0)
                    .map(|number| usize::try_from(number - 1).ok())
            };
            tree::cells((*self.state().ps.plan).targetlist).iter().map(column).collect()
        }
    }

    pub fn layout(self) -> tupdesc::Layout {
        // SAFETY: the slot has the relation's descriptor, which it keeps alive.
        unsafe { tupdesc::layout((*self.state().ss_ScanTupleSlot).tts_tupleDescriptor) }
    }

    /// The share of the rows that the planner expects to pass, where it knows the table's size.
    pub fn estimated_selectivity(self) -> f64 {
        // SAFETY: the relation is open.
        let (all, passing) = unsafe {
            (
                (*(*self.state().ss_currentRelation).rd_rel).reltuples,
                (*self.state().ps.plan).plan_rows,
            )
        };
        if all > 0.0 { passing / f64::from(all) } else { 0.0 }
    }

    /// Has `function` produce the node's rows from its next call on, and gives the one that did.
    ///
    /// # Safety
    /// `function` does what a Seq Scan does.
    pub unsafe fn route(self, function: Produce) -> Option<Produce> {
        let before = self.state().ps.ExecProcNodeReal;
        // SAFETY: this keeps EXPLAIN's instrumentation in front.
        unsafe { raw::ExecSetExecProcNode(self.node(), function) };
        before
    }
}

/// The rows. These are the steps of the executor's own loop, and any of them can raise an ERROR.
///
/// # Safety
/// They are called only while the node is being asked for a row.
impl SeqScan {
    /// The descriptor, while it is on a page and moving forward a page at a time.
    #[inline]
    pub unsafe fn page(self) -> Option<Page> {
        // SAFETY: a heap's scans have this descriptor.
        unsafe {
            let descriptor = self.state().ss_currentScanDesc.cast::<HeapScanDescData>();
            let scan = descriptor.as_ref()?;
            let by_page = scan.rs_base.rs_flags & pg_sys::ScanOptions::SO_ALLOW_PAGEMODE != 0;
            let forward =
                (*self.executor()).es_direction == pg_sys::ScanDirection::ForwardScanDirection;
            (scan.rs_inited && by_page && forward)
                .then_some(Page { descriptor, slot: self.state().ss_ScanTupleSlot })
        }
    }

    /// Has PostgreSQL put the next row in the scan's slot. False at the end.
    #[inline]
    pub unsafe fn fetch(self) -> bool {
        let state = self.state();
        // SAFETY: we take over only scans that have begun, and they keep their descriptor.
        unsafe {
            raw::heap_getnextslot(
                state.ss_currentScanDesc,
                (*self.executor()).es_direction,
                state.ss_ScanTupleSlot,
            )
        }
    }

    pub fn has_begun(self) -> bool {
        !self.state().ss_currentScanDesc.is_null()
    }

    /// Frees what the last row allocated, and makes the scan's slot the one that is evaluated.
    #[inline]
    pub unsafe fn begin_row(self) {
        // SAFETY: the node owns its context.
        unsafe {
            (*self.context()).ecxt_scantuple = self.state().ss_ScanTupleSlot;
            let memory = (*self.context()).ecxt_per_tuple_memory;
            if !(*memory).isReset || !(*memory).firstchild.is_null() {
                raw::MemoryContextReset(memory);
            }
        }
    }

    /// Runs `work` in the memory of the current row.
    #[inline]
    pub unsafe fn in_row_memory<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: after an ERROR, the server chooses a context itself.
        unsafe {
            let outer = (&raw mut pg_sys::CurrentMemoryContext)
                .replace((*self.context()).ecxt_per_tuple_memory);
            let result = work();
            pg_sys::CurrentMemoryContext = outer;
            result
        }
    }

    /// `ExecQual`.
    #[inline]
    pub unsafe fn passes(self) -> bool {
        let qual = self.state().ps.qual;
        // SAFETY: the slot holds a row.
        qual.is_null() || unsafe { self.evaluate(qual, &mut false) } != 0
    }

    unsafe fn evaluate(self, expression: *mut ExprState, null: *mut bool) -> usize {
        // SAFETY: a ready expression has its function.
        unsafe {
            self.in_row_memory(|| {
                (*expression).evalfunc.unwrap_unchecked()(expression, self.context(), null).value()
            })
        }
    }

    /// The slot that the node returns, emptied if it is the projection's.
    #[inline]
    pub unsafe fn cleared_result(self) -> *mut TupleTableSlot {
        // SAFETY: every kind of slot can be cleared.
        unsafe {
            let Some(projection) = self.state().ps.ps_ProjInfo.as_ref() else {
                return self.state().ss_ScanTupleSlot;
            };
            let slot = projection.pi_state.resultslot;
            (*(*slot).tts_ops).clear.unwrap_unchecked()(slot);
            slot
        }
    }

    /// Completes the slot that [`Self::cleared_result`] gave, for the row in the scan's slot.
    #[inline]
    pub unsafe fn project(self, slot: *mut TupleTableSlot, is_filled: bool) -> *mut TupleTableSlot {
        let projection = self.state().ps.ps_ProjInfo;
        // SAFETY: a projection fills every column of its virtual slot.
        unsafe {
            if !projection.is_null() {
                if !is_filled {
                    // From 18 on, a projection gives no result and must be given no flag for one.
                    let mut unused = false;
                    let null =
                        if cfg!(since_pg18) { std::ptr::null_mut() } else { &raw mut unused };
                    self.evaluate(&raw mut (*projection).pi_state, null);
                }
                (*slot).tts_flags &= !(pg_sys::TTS_FLAG_EMPTY as u16);
                (*slot).tts_nvalid = (*(*slot).tts_tupleDescriptor).natts as i16;
            }
        }
        slot
    }

    /// Adds to EXPLAIN's "Rows Removed by Filter".
    #[inline]
    pub unsafe fn count_filtered(self, rows: isize) {
        // SAFETY: the instrumentation, if any, is the node's own.
        if let Some(counts) = unsafe { self.state().ps.instrument.as_mut() } {
            counts.nfiltered1 += rows as f64;
        }
    }
}

/// A scan whose rows come to some node unchanged.
pub struct Feed {
    pub scan: SeqScan,
    /// The Append nodes on the way.
    pub appends: Vec<*mut PlanState>,
}

impl Feed {
    /// Those that make up the outer side of `parent`, or some of it.
    ///
    /// # Safety
    /// As for [`SeqScan::new`].
    pub(super) unsafe fn all_of(parent: *mut PlanState) -> Vec<Self> {
        // SAFETY: as the caller promises.
        let outer = unsafe { is_stock(parent).then(|| ((*parent).lefttree, Vec::new())) };
        let (mut feeds, mut pending) = (Vec::new(), Vec::from_iter(outer));
        while let Some((node, mut appends)) = pending.pop() {
            // SAFETY: a node's children are initialised before it is.
            unsafe {
                if let Some(scan) = SeqScan::new(node) {
                    feeds.push(Self { scan, appends });
                } else if (*node).type_ == NodeTag::T_AppendState && is_stock(node) {
                    let append = &*node.cast::<pg_sys::AppendState>();
                    let children =
                        (0..append.as_nplans as usize).map(|n| *append.appendplans.add(n));
                    appends.push(node);
                    pending.extend(children.map(|child| (child, appends.clone())));
                }
            }
        }
        feeds
    }
}

/// Whether PostgreSQL's own functions run a node. An extension's wrapper must see every row.
///
/// # Safety
/// The node is initialised.
unsafe fn is_stock(node: *mut PlanState) -> bool {
    // SAFETY: as the caller promises.
    let functions = unsafe { [(*node).ExecProcNode, (*node).ExecProcNodeReal] };
    functions.into_iter().flatten().all(|function| server::is_own_code(function as usize))
}

/// Adds to a node's rows in EXPLAIN, for rows that it did not have to return.
///
/// # Safety
/// The node is running.
pub unsafe fn count_returned(node: *mut PlanState, rows: usize) {
    // SAFETY: the instrumentation, if any, is the node's own.
    if let Some(counts) = unsafe { (*node).instrument.as_mut() } {
        counts.tuplecount += rows as f64;
    }
}
