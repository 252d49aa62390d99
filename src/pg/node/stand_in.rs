//! A function of ours that takes the place of a node's own, and needs no compiling. It calls that
//! own function for whatever it does not cover, and so keeps its position in the node's structs.

use std::iter;

use jit_program::Address;
use pgrx::pg_sys::{NodeTag, PlanState, TupleTableSlot};

use super::agg::Agg;
use super::heap_scan::HeapScan;
use super::plan_state::Node;
use crate::pg::raw::Produce;

type Next = unsafe extern "C-unwind" fn(*mut StandIn) -> *mut TupleTableSlot;

#[expect(improper_ctypes, reason = "the C side sees only the members before `next`")]
unsafe extern "C-unwind" {
    fn jit_next_group(stand_in: *mut StandIn) -> *mut TupleTableSlot;
    fn jit_next_sorted_row(stand_in: *mut StandIn) -> *mut TupleTableSlot;
    fn jit_next_incrementally_sorted_row(stand_in: *mut StandIn) -> *mut TupleTableSlot;
    fn jit_next_index_scan_row(stand_in: *mut StandIn) -> *mut TupleTableSlot;
    fn jit_next_index_only_row(stand_in: *mut StandIn) -> *mut TupleTableSlot;
    fn jit_next_bitmap_row(stand_in: *mut StandIn) -> *mut TupleTableSlot;
    fn jit_next_function_row(stand_in: *mut StandIn) -> *mut TupleTableSlot;
    fn jit_next_window_row(stand_in: *mut StandIn) -> *mut TupleTableSlot;
}

/// What it does for its node, as the end of a sentence.
#[derive(Clone, Copy, Debug, strum::Display, Eq, PartialEq)]
pub enum Role {
    #[strum(to_string = "finishes its groups, and reads spilled rows back")]
    Groups,
    #[strum(to_string = "returns its rows if they are in memory")]
    SortedRows,
    #[strum(to_string = "sorts by packed keys")]
    IncrementalSort,
    #[strum(to_string = "evaluates the common window functions")]
    Window,
    #[strum(to_string = "searches a B-tree and prefetches rows")]
    IndexScan,
    #[strum(to_string = "searches a B-tree")]
    IndexOnlyScan,
    #[strum(to_string = "prefetches its pages")]
    BitmapScan,
    #[strum(to_string = "gives the rows of unnest and generate_series without storing them")]
    FunctionScan,
}

impl Role {
    /// `None` for a node that has no stand-in.
    pub fn of(node: Node) -> Option<Self> {
        let reads_sort = || {
            iter::successors(node.outer(), |below| below.outer())
                .take_while(|below| below.is_stock())
                .find(|below| below.tag() != NodeTag::T_WindowAgg)
                .is_some_and(|below| below.tag() == NodeTag::T_Sort)
        };
        match node.tag() {
            NodeTag::T_Agg if Agg::new(node)?.has_one_table() => Some(Self::Groups),
            NodeTag::T_Sort => Some(Self::SortedRows),
            NodeTag::T_IncrementalSort => Some(Self::IncrementalSort),
            NodeTag::T_WindowAgg if reads_sort() => Some(Self::Window),
            NodeTag::T_IndexScan => Some(Self::IndexScan),
            NodeTag::T_IndexOnlyScan => Some(Self::IndexOnlyScan),
            NodeTag::T_BitmapHeapScan
                if HeapScan::new(node).is_some() && !node.plan().parallel_aware =>
            {
                Some(Self::BitmapScan)
            }
            NodeTag::T_FunctionScan => Some(Self::FunctionScan),
            _ => None,
        }
    }
}

/// That of `bitcode/stand_in.h`.
#[repr(C)]
pub struct StandIn {
    node: *mut PlanState,
    own: Produce,
    state: Address,
    /// Those that it has dealt with itself.
    pub rows: u64,
    pub searches: u64,
    calls: u64,
    has_node_run: bool,
    next: Next,
    pub role: Role,
}

impl StandIn {
    pub fn new(node: Node, role: Role) -> Self {
        let next: Next = match role {
            Role::Groups => jit_next_group,
            Role::SortedRows => jit_next_sorted_row,
            Role::IncrementalSort => jit_next_incrementally_sorted_row,
            Role::Window => jit_next_window_row,
            Role::IndexScan => jit_next_index_scan_row,
            Role::IndexOnlyScan => jit_next_index_only_row,
            Role::BitmapScan => jit_next_bitmap_row,
            Role::FunctionScan => jit_next_function_row,
        };
        Self {
            node: node.pointer(),
            own: node.function(),
            state: Address::NULL,
            rows: 0,
            searches: 0,
            calls: 0,
            has_node_run: node.may_have_run(),
            next,
            role,
        }
    }

    /// Can raise an ERROR.
    ///
    /// # Safety
    /// Its node is being asked for a row.
    #[inline]
    pub unsafe fn next_row(this: *mut Self) -> *mut TupleTableSlot {
        // SAFETY: as the caller promises.
        unsafe { ((*this).next)(this) }
    }
}
