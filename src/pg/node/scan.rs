//! A node that is run by `ExecScan`: it fetches a row, and then applies its qual and its projection.

use std::ptr;

use pgrx::pg_sys::{self, NodeTag, ScanState, TupleTableSlot};

use super::plan_state::Node;
use crate::pg::expr::Expr;
use crate::pg::slot::SlotType;

#[derive(Clone, Copy, Debug)]
pub struct Scan(Node);

impl Scan {
    /// `None` for any other node, and for a scan that does not read its qual and its projection
    /// afresh in each call.
    pub fn new(node: Node) -> Option<Self> {
        use NodeTag::*;
        let is_scan = match node.tag() {
            T_IndexScan
            | T_IndexOnlyScan
            | T_BitmapHeapScan
            | T_TidScan
            | T_TidRangeScan
            | T_SampleScan
            | T_SubqueryScan
            | T_FunctionScan
            | T_TableFuncScan
            | T_CteScan
            | T_NamedTuplestoreScan => true,
            // SAFETY: the tag says what the plan is.
            T_ForeignScan => unsafe {
                let plan = (*node.pointer()).plan.cast::<pg_sys::ForeignScan>();
                (*plan).operation == pg_sys::CmdType::CMD_SELECT
            },
            _ => false,
        };
        is_scan.then_some(Self(node))
    }

    /// For a Seq Scan, whose function from 18 on takes its qual and its projection for granted.
    pub(super) fn unchecked(node: Node) -> Self {
        Self(node)
    }

    #[inline]
    pub fn node(self) -> Node {
        self.0
    }

    #[inline]
    pub(super) fn state(self) -> *mut ScanState {
        self.0.pointer().cast()
    }

    #[inline]
    pub fn slot(self) -> *mut TupleTableSlot {
        // SAFETY: the node is a scan.
        unsafe { (*self.state()).ss_ScanTupleSlot }
    }

    /// What the plan promises about the rows before its projection.
    pub fn row_type(self) -> SlotType {
        // SAFETY: the node is a scan, which keeps its slot and its descriptor alive.
        unsafe {
            let state = &(*self.state()).ps;
            let ops = (state.scanopsfixed && !state.scanops.is_null()).then_some(state.scanops);
            SlotType::new((*self.slot()).tts_tupleDescriptor, ops)
        }
    }

    /// The condition of a Bitmap Heap Scan's index, for the pages on which that is not exact.
    pub fn recheck(self) -> Option<Expr> {
        // SAFETY: the node's expressions are ready, and last as long as it does.
        unsafe { Expr::of_node(*self.recheck_field()?) }
    }

    #[inline]
    fn recheck_field(self) -> Option<*mut *mut pg_sys::ExprState> {
        let node = self.state().cast::<pg_sys::BitmapHeapScanState>();
        // SAFETY: the tag says what the node is.
        (self.0.tag() == NodeTag::T_BitmapHeapScan)
            .then(|| unsafe { &raw mut (*node).bitmapqualorig })
    }

    /// Runs `work` while the node's own function returns each row as it has fetched it. After an
    /// ERROR the node stays that way, and its executor never runs again.
    ///
    /// # Safety
    /// The node is being asked for a row.
    #[inline]
    pub unsafe fn without_qual_and_projection<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: `ExecScan` takes null for none.
        unsafe {
            let state = self.0.pointer();
            let qual = (&raw mut (*state).qual).replace(ptr::null_mut());
            let projection = (&raw mut (*state).ps_ProjInfo).replace(ptr::null_mut());
            let result = work();
            ((*state).qual, (*state).ps_ProjInfo) = (qual, projection);
            result
        }
    }

    /// Likewise without a Bitmap Heap Scan's recheck.
    #[inline]
    pub(super) unsafe fn without_any_expression<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: as the caller promises. `ExecQual` takes null for true.
        unsafe {
            let recheck = self.recheck_field().map(|field| (field, field.replace(ptr::null_mut())));
            let result = self.without_qual_and_projection(work);
            recheck.inspect(|&(field, recheck)| *field = recheck);
            result
        }
    }
}
