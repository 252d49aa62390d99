//! A `PlanState` of any kind.

use std::ffi::c_void;

use jit_program::Address;
use pgrx::pg_sys::{self, EState, ExprContext, MemoryContext, NodeTag, PlanState, ProjectionInfo};
use rustc_hash::FxHashSet;

use crate::pg::expr::Expr;
use crate::pg::raw::{self, Produce};
use crate::pg::slot::SlotType;
use crate::pg::{server, tree};

/// A node that has been initialised. It is valid until its executor ends.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Node(*mut PlanState);

/// The plan.
impl Node {
    /// # Safety
    /// `node` is initialised, and outlives the result.
    #[inline]
    pub unsafe fn new(node: *mut PlanState) -> Self {
        Self(node)
    }

    #[inline]
    pub fn pointer(self) -> *mut PlanState {
        self.0
    }

    pub fn address(self) -> Address {
        self.0.into()
    }

    #[inline]
    fn state(&self) -> &PlanState {
        // SAFETY: as promised to `new`.
        unsafe { &*self.0 }
    }

    #[inline]
    pub(super) fn plan(&self) -> &pg_sys::Plan {
        // SAFETY: a node's state points to its plan.
        unsafe { &*self.state().plan }
    }

    /// Its `plan_node_id`, which no other node of the statement has.
    #[inline]
    pub fn number(self) -> usize {
        self.plan().plan_node_id as usize
    }

    /// The tag of its plan, such as `T_SeqScan`.
    pub fn tag(self) -> NodeTag {
        self.plan().type_
    }

    /// Its kind, such as `SeqScan`.
    pub fn title(self) -> String {
        format!("{:?}", self.tag()).trim_start_matches("T_").into()
    }

    #[inline]
    pub fn executor(self) -> *mut EState {
        self.state().state
    }

    /// Null for a node that evaluates no expression.
    pub fn context(self) -> *mut ExprContext {
        self.state().ps_ExprContext
    }

    /// The memory that the node frees between two rows. It must have an `ExprContext`.
    pub fn row_memory(self) -> MemoryContext {
        assert!(!self.context().is_null());
        // SAFETY: the node owns its context.
        unsafe { (*self.context()).ecxt_per_tuple_memory }
    }

    pub fn estimated_rows(self) -> f64 {
        self.plan().plan_rows
    }

    pub fn estimated_cost(self) -> f64 {
        self.plan().total_cost
    }

    /// Whether its rows depend on a parameter that an outer node or an InitPlan sets.
    pub fn may_be_rescanned(self) -> bool {
        !self.plan().extParam.is_null() && !self.is_parallel_aware()
    }

    pub fn is_parallel_aware(self) -> bool {
        self.plan().parallel_aware
    }

    /// Whether an Append may ask it for rows without waiting for them.
    pub fn is_asynchronous(self) -> bool {
        self.state().async_capable
    }

    /// The node from which it takes its rows, or for a join the outer ones.
    pub fn outer(self) -> Option<Self> {
        let outer = match self.tag() {
            // SAFETY: the tag says what the node is.
            NodeTag::T_SubqueryScan => unsafe {
                (*self.0.cast::<pg_sys::SubqueryScanState>()).subplan
            },
            _ => self.state().lefttree,
        };
        (!outer.is_null()).then_some(Self(outer))
    }

    /// Its second child, if it has one.
    pub fn inner(self) -> Option<Self> {
        (!self.state().righttree.is_null()).then_some(Self(self.state().righttree))
    }

    /// The nodes right below it, which include those of its InitPlans and SubPlans.
    pub fn children(self) -> Vec<Self> {
        unsafe extern "C-unwind" fn collect(child: *mut PlanState, children: *mut c_void) -> bool {
            // SAFETY: the walker passes on what it was given below.
            unsafe { (*children.cast::<Vec<Node>>()).push(Node(child)) };
            false
        }
        let mut children = Vec::new();
        // SAFETY: the callback does not descend, so the walker goes only one level down.
        unsafe { raw::planstate_tree_walker(self.0, collect, (&raw mut children).cast()) };
        children
    }

    /// The nodes whose rows an Append returns. Empty for any other node.
    pub fn members(self) -> Vec<Self> {
        if self.tag() != NodeTag::T_Append {
            return Vec::new();
        }
        // SAFETY: the tag says what the node is, and it has so many members.
        unsafe {
            let append = &*self.0.cast::<pg_sys::AppendState>();
            (0..append.as_nplans as usize).map(|n| Self(*append.appendplans.add(n))).collect()
        }
    }

    /// Whether it is a Result with a one-time filter.
    pub fn is_gate(self) -> bool {
        // SAFETY: the tag says what the node is.
        self.tag() == NodeTag::T_Result
            && unsafe { !(*self.0.cast::<pg_sys::ResultState>()).resconstantqual.is_null() }
    }

    pub fn qual(self) -> Option<Expr> {
        // SAFETY: the node's expressions are ready, and last as long as it does.
        unsafe { Expr::of_node(self.state().qual) }
    }

    pub fn projection(self) -> Option<Projection> {
        let projection = self.state().ps_ProjInfo;
        (!projection.is_null()).then_some(Projection(projection))
    }

    /// What the plan promises about the slots that it returns.
    pub fn result_type(self) -> SlotType {
        let mut is_fixed = false;
        // SAFETY: every node has a result type, which lasts as long as it does.
        unsafe {
            let ops = raw::ExecGetResultSlotOps(self.0, &mut is_fixed);
            SlotType::new(self.state().ps_ResultTupleDesc, is_fixed.then_some(ops))
        }
    }

    /// A `Former` of `bitcode/form.h` for its rows, in the query's memory. Can raise an ERROR.
    pub fn new_former(self) -> Address {
        unsafe extern "C-unwind" {
            fn jit_new_former(row_type: pg_sys::TupleDesc, memory: MemoryContext) -> Address;
        }
        // SAFETY: every node has a result type.
        unsafe { jit_new_former(self.state().ps_ResultTupleDesc, (*self.executor()).es_query_cxt) }
    }

    /// An `FmgrInfo` in the query's memory, for a function that the node calls. Can raise an ERROR.
    pub fn look_up_function(self, function: pg_sys::Oid) -> Address {
        // SAFETY: the server fills the struct.
        unsafe {
            let memory = (*self.executor()).es_query_cxt;
            let info = raw::MemoryContextAllocZero(memory, size_of::<pg_sys::FmgrInfo>());
            raw::fmgr_info_cxt(function, info.cast(), memory);
            info.into()
        }
    }

    /// Whether PostgreSQL's own functions run it, or a stand-in. An extension's wrapper must see every row.
    pub fn is_stock(self) -> bool {
        let functions = [self.state().ExecProcNode, self.state().ExecProcNodeReal];
        functions.into_iter().flatten().all(|function| {
            server::is_own_code(function as usize)
                || function as usize == raw::address!(jit_stand_in_row).word()
        })
    }
}

impl Node {
    pub fn has_immutable_qual(self) -> bool {
        // SAFETY: it is null or a live list of expressions.
        unsafe { !tree::is_mutable(self.plan().qual.cast()) }
    }

    /// For an Append of a table's partitions, one of those, whose columns are computed as in all
    /// the others. Any other node gives itself.
    pub fn first_partition(self) -> Self {
        unsafe extern "C" {
            fn jit_appends_partitions(node: *mut PlanState) -> bool;
        }
        // SAFETY: the node is initialised.
        let partitions = unsafe { jit_appends_partitions(self.0) }.then(|| self.members());
        partitions.and_then(|all| all.first().copied()).map_or(self, Self::first_partition)
    }

    /// Itself, and every node that it can reach.
    pub fn all_below(self) -> FxHashSet<Self> {
        let (mut all, mut pending) = (FxHashSet::default(), vec![self]);
        while let Some(node) = pending.pop() {
            if all.insert(node) {
                pending.extend(node.children());
            }
        }
        all
    }
}

/// Running it. Any of these can raise an ERROR.
impl Node {
    /// The function that produces its rows, without EXPLAIN's instrumentation.
    #[inline]
    pub fn function(self) -> Produce {
        // SAFETY: an initialised node has one.
        unsafe { self.state().ExecProcNodeReal.unwrap_unchecked() }
    }

    /// The start of its first call replaces the function that it is entered by.
    pub fn may_have_run(self) -> bool {
        let mut fresh = PlanState::default();
        // SAFETY: it only sets two members.
        unsafe { raw::ExecSetExecProcNode(&raw mut fresh, self.function()) };
        let entry = |state: &PlanState| state.ExecProcNode.map(|function| function as usize);
        entry(self.state()) != entry(&fresh)
    }

    /// Has `function` produce the node's rows from its next call on.
    ///
    /// # Safety
    /// `function` does what the node does, for as long as the executor lasts.
    pub unsafe fn route(self, function: Produce) {
        // SAFETY: this keeps EXPLAIN's instrumentation in front.
        unsafe { raw::ExecSetExecProcNode(self.0, function) }
    }

    /// Whether its next call starts with a rescan, because a parameter has changed.
    #[inline]
    pub fn is_due_for_rescan(self) -> bool {
        !self.state().chgParam.is_null()
    }

    /// Does what `ExecProcNode` does before it calls a node that is not due for a rescan.
    ///
    /// # Safety
    /// Its parent is being asked for a row, and [`Self::end_call`] follows.
    #[inline]
    pub unsafe fn begin_call(self) {
        if self.is_instrumented() {
            // SAFETY: as the caller promises.
            unsafe { raw::InstrStartNode(self.state().instrument) }
        }
    }

    /// Does what `ExecProcNode` does afterwards, but counts no row.
    ///
    /// # Safety
    /// It follows [`Self::begin_call`].
    #[inline]
    pub unsafe fn end_call(self) {
        if self.is_instrumented() {
            // SAFETY: as the caller promises.
            unsafe { raw::InstrStopNode(self.state().instrument, 0.0) }
        }
    }

    /// Like [`Self::end_call`], for a call that is to be made again. It starts no loop for EXPLAIN,
    /// since an index scan with parameters would end that with the rescan in its first call.
    ///
    /// # Safety
    /// `ExecProcNode` has begun the call.
    pub unsafe fn abandon_call(self) {
        // SAFETY: as the caller promises. The instrumentation, if any, is the node's own.
        self.instrument(|counts| unsafe {
            let was_running = counts.running;
            raw::InstrStopNode(counts, 0.0);
            counts.running = was_running;
        });
    }

    #[inline]
    pub fn is_instrumented(self) -> bool {
        !self.state().instrument.is_null()
    }

    /// Adds to its rows in EXPLAIN.
    pub fn count_returned(self, rows: usize) {
        self.instrument(|counts| counts.tuplecount += rows as f64);
    }

    /// Adds to its "Rows Removed by Filter", or to a join's "Rows Removed by Join Filter".
    pub fn count_filtered(self, rows: usize) {
        self.instrument(|counts| counts.nfiltered1 += rows as f64);
    }

    /// Adds to its "Rows Removed by Index Recheck", or to a join's "Rows Removed by Filter".
    pub fn count_filtered_second(self, rows: usize) {
        self.instrument(|counts| counts.nfiltered2 += rows as f64);
    }

    fn instrument(self, update: impl FnOnce(&mut pg_sys::Instrumentation)) {
        // SAFETY: the instrumentation, if any, is the node's own.
        unsafe { self.state().instrument.as_mut() }.map(update);
    }
}

/// A node's `ProjectionInfo`.
#[derive(Clone, Copy, Debug)]
pub struct Projection(*mut ProjectionInfo);

impl Projection {
    pub fn address(self) -> Address {
        self.0.into()
    }

    pub fn expr(self) -> Expr {
        // SAFETY: the expression is ready, and lasts as long as its node.
        unsafe { Expr::of_node(&raw mut (*self.0).pi_state).unwrap_unchecked() }
    }

    /// The virtual slot that it fills.
    #[inline]
    pub fn slot(self) -> *mut pg_sys::TupleTableSlot {
        // SAFETY: it lasts as long as its node.
        unsafe { (*self.0).pi_state.resultslot }
    }

    pub fn result_type(self) -> SlotType {
        // SAFETY: the slot lasts as long as its node.
        unsafe { SlotType::of(self.slot()) }
    }

    /// Frees the copy of the last row that a node above may have made.
    ///
    /// # Safety
    /// Its node is being asked for another row.
    #[inline]
    pub unsafe fn free_copy(self) {
        // SAFETY: every kind of slot can be cleared.
        unsafe {
            if u32::from((*self.slot()).tts_flags) & pg_sys::TTS_FLAG_SHOULDFREE != 0 {
                (*(*self.slot()).tts_ops).clear.unwrap_unchecked()(self.slot());
            }
        }
    }
}
