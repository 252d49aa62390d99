//! A join of any method: what they have in common, and where each stands between two calls.

use jit_program::Address;
use pgrx::pg_sys::JoinType::*;
use pgrx::pg_sys::{self, HashJoinState, JoinState, MergeJoinState, NestLoopState, NodeTag};

use super::plan_state::Node;
use crate::pg::expr::Expr;
use crate::pg::tree;

unsafe extern "C" {
    fn jit_hash_join_phase(join: *mut HashJoinState) -> Phase;
    fn jit_merge_needs_outer_row(join: *mut MergeJoinState) -> bool;
}

#[derive(Clone, Copy, Debug)]
pub struct Join(Node);

/// Where a join's next outer row comes from, if it needs one.
#[derive(Clone, Copy, Eq, PartialEq)]
#[repr(C)]
pub enum Phase {
    /// It has no table yet, or is writing all its outer rows to batches.
    Building,
    /// It is in the middle of an outer row, or past the last.
    Busy,
    /// From its outer child.
    Streaming,
    /// From the file of its current batch.
    InBatch,
}

/// What a join does with the pairs that it finds, and with the rows that are in none.
#[derive(Clone, Copy)]
pub struct Rules {
    /// An outer row without a partner goes on, with NULLs for the inner columns.
    pub fills_outer: bool,
    /// An inner row is marked once it has had a partner.
    pub marks_inner: bool,
    /// A marked row is no partner any more.
    pub skips_marked: bool,
    /// A pair goes on to the node's qual and projection.
    pub returns_pairs: bool,
    /// An outer row is done with after its first partner.
    pub is_single: bool,
}

impl Join {
    /// `None` for any other node.
    pub fn new(node: Node) -> Option<Self> {
        use NodeTag::*;
        matches!(node.tag(), T_HashJoin | T_NestLoop | T_MergeJoin).then_some(Self(node))
    }

    pub fn node(self) -> Node {
        self.0
    }

    fn state(&self) -> &JoinState {
        // SAFETY: the tag says what the node is.
        unsafe { &*self.0.pointer().cast() }
    }

    pub fn inner(self) -> Node {
        // SAFETY: a join has an inner child, which lasts as long as it does.
        unsafe { Node::new(self.state().ps.righttree) }
    }

    /// The "Join Filter", which decides whether two rows are partners.
    pub fn qual(self) -> Option<Expr> {
        // SAFETY: the node's expressions are ready, and last as long as it does.
        unsafe { Expr::of_node(self.state().joinqual) }
    }

    pub fn rules(self) -> Rules {
        let JoinState { jointype: kind, single_match, .. } = *self.state();
        #[cfg(since_pg16)]
        let is_right_anti = kind == JOIN_RIGHT_ANTI;
        #[cfg(not(since_pg16))]
        let is_right_anti = false;
        #[cfg(since_pg18)]
        let is_right_semi = kind == JOIN_RIGHT_SEMI;
        #[cfg(not(since_pg18))]
        let is_right_semi = false;
        Rules {
            fills_outer: matches!(kind, JOIN_LEFT | JOIN_FULL | JOIN_ANTI),
            marks_inner: matches!(kind, JOIN_RIGHT | JOIN_FULL) || is_right_anti || is_right_semi,
            skips_marked: is_right_semi,
            returns_pairs: kind != JOIN_ANTI && !is_right_anti,
            is_single: single_match || kind == JOIN_ANTI,
        }
    }

    /// A Hash Join also leaves a bucket here in which it would find nothing more.
    ///
    /// # Safety
    /// Its own function is not running, or is asking for an outer row.
    #[inline]
    pub unsafe fn phase(self) -> Phase {
        let state = self.0.pointer();
        // SAFETY: the tag says what the node is.
        let needs_outer_row = unsafe {
            match (*state).type_ {
                NodeTag::T_HashJoinState => return jit_hash_join_phase(state.cast()),
                NodeTag::T_MergeJoinState => jit_merge_needs_outer_row(state.cast()),
                _ => (*state.cast::<NestLoopState>()).nl_NeedNewOuter,
            }
        };
        if needs_outer_row { Phase::Streaming } else { Phase::Busy }
    }

    fn nested_loop(&self) -> Option<&NestLoopState> {
        // SAFETY: the tag says what the node is.
        (self.state().ps.type_ == NodeTag::T_NestLoopState)
            .then(|| unsafe { &*self.0.pointer().cast() })
    }

    /// For a Nested Loop: each parameter of its inner side, with the outer column that sets it.
    pub fn parameters(self) -> Vec<(usize, usize)> {
        // SAFETY: the plan is that of a Nested Loop, whose parameters are outer columns.
        self.nested_loop().map_or_else(Vec::new, |state| unsafe {
            let cells =
                tree::cells((*state.js.ps.plan.cast::<pg_sys::NestLoop>()).nestParams).iter();
            let each = cells.map(|cell| &*cell.ptr_value.cast::<pg_sys::NestLoopParam>());
            each.map(|it| (it.paramno as usize, (*it.paramval).varattno as usize - 1)).collect()
        })
    }

    /// If it fills its outer rows: the slot with NULL in each inner column.
    pub fn null_inner_slot(self) -> Address {
        let state = self.0.pointer();
        // SAFETY: the tag says what the node is.
        Address::from(unsafe {
            match (*state).type_ {
                NodeTag::T_HashJoinState => (*state.cast::<HashJoinState>()).hj_NullInnerTupleSlot,
                NodeTag::T_MergeJoinState => {
                    (*state.cast::<MergeJoinState>()).mj_NullInnerTupleSlot
                }
                _ => (*state.cast::<NestLoopState>()).nl_NullInnerTupleSlot,
            }
        })
    }
}
