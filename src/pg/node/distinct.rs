//! The nodes that only tell equal rows from others: Unique, and a hashed SetOp.

use jit_program::Address;
use pgrx::pg_sys::{self, NodeTag};

use super::plan_state::Node;
use crate::pg::{function, slot, tree};

#[derive(Clone, Copy, Debug)]
pub struct Unique(Node);

impl Unique {
    /// `None` for any other node.
    pub fn new(node: Node) -> Option<Self> {
        (node.tag() == NodeTag::T_Unique).then_some(Self(node))
    }

    pub fn node(self) -> Node {
        self.0
    }

    /// The columns in which a row must differ from the last. `None` if somebody could tell that
    /// those with the same bits are not compared.
    pub fn keys(self) -> Option<Vec<usize>> {
        // SAFETY: the tag says what the plan is, whose arrays have this length.
        unsafe {
            let plan = &*std::ptr::from_ref(self.0.plan()).cast::<pg_sys::Unique>();
            let keys = tree::indexes(plan.uniqColIdx, plan.numCols);
            let columns = tree::cells(plan.plan.targetlist);
            let is_unseen = |(key, &column): (usize, &usize)| {
                let entry = &*columns[column].ptr_value.cast::<pg_sys::TargetEntry>();
                function::operator_runs_only_c(*plan.uniqOperators.add(key), entry.expr)
            };
            keys.iter().enumerate().all(is_unseen).then_some(keys)
        }
    }

    fn slot(self) -> *mut pg_sys::TupleTableSlot {
        // SAFETY: the node is live.
        unsafe { (*self.0.pointer()).ps_ResultTupleSlot }
    }

    /// The slot that has the row which it returned last.
    pub fn last_row(self) -> Address {
        self.slot().into()
    }

    /// Whether there is one, which it then deforms so far. Can raise an ERROR.
    ///
    /// # Safety
    /// It is asking for an input row.
    #[inline]
    pub unsafe fn has_last_row(self, width: usize) -> bool {
        // SAFETY: the slot has all the input's columns.
        unsafe { slot::deform_unless_empty(self.slot(), width) }
    }
}

/// One input of a hashed SetOp node. Before 18 it has only one, with a column that tells the sides apart.
#[derive(Clone, Copy, Debug)]
pub struct SetInput {
    node: Node,
    pub input: Node,
}

/// How to tell which side of the operation a row is from.
#[derive(Clone, Copy)]
pub enum Side {
    #[cfg_attr(since_pg18, expect(dead_code))]
    InColumn(usize),
    #[cfg_attr(not(since_pg18), expect(dead_code))]
    Always(i32),
}

impl SetInput {
    /// None for any other node.
    pub fn all(node: Node) -> impl Iterator<Item = Self> {
        // SAFETY: the tag says what the plan is.
        let is_hashed = node.tag() == NodeTag::T_SetOp
            && unsafe { (*std::ptr::from_ref(node.plan()).cast::<pg_sys::SetOp>()).strategy }
                == pg_sys::SetOpStrategy::SETOP_HASHED;
        let inputs = [node.outer(), node.inner()].into_iter().flatten();
        inputs.filter(move |_| is_hashed).map(move |input| Self { node, input })
    }

    pub fn node(self) -> Node {
        self.node
    }

    fn plan(&self) -> &pg_sys::SetOp {
        // SAFETY: the tag says what the plan is.
        unsafe { &*std::ptr::from_ref(self.node.plan()).cast() }
    }

    /// The first so many columns are compared.
    pub fn keys(self) -> usize {
        self.plan().numCols as usize
    }

    pub fn estimated_groups(self) -> usize {
        self.plan().numGroups as usize
    }

    /// That of a row, and the number of the one that is read first.
    pub fn sides(self) -> (Side, i32) {
        #[cfg(since_pg18)]
        return (Side::Always((self.node.outer() != Some(self.input)).into()), 0);
        #[cfg(not(since_pg18))]
        (Side::InColumn(self.plan().flagColIdx as usize - 1), self.plan().firstFlag)
    }
}
