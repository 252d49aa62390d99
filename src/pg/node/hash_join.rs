//! A Hash Join node, as the pipelines on its outer side see it.

use itertools::izip;
use pgrx::pg_sys::{self, HashJoinState, HashJoinTable, MemoryContext, NodeTag, Oid};

use super::plan_state::Node;
use crate::pg::text::Collation;
use crate::pg::watch::ResetWatch;
use crate::pg::{function, raw, tree};

// pgrx does not know the hash table's members. See `bitcode/join_called.c`.
unsafe extern "C-unwind" {
    fn jit_table_memory(table: HashJoinTable) -> MemoryContext;
    fn jit_table_rows(table: HashJoinTable) -> i64;
    fn jit_mark_hashes(table: HashJoinTable, words: *mut u64, mask: u32) -> bool;
}

#[derive(Clone, Copy, Debug)]
pub struct HashJoin(Node);

/// A column of the outer side that goes into a row's hash.
pub struct Key {
    pub column: usize,
    /// The C name of its hash function.
    pub function: &'static str,
    pub collation: Collation,
}

impl HashJoin {
    /// `None` for any other node.
    pub fn new(node: Node) -> Option<Self> {
        (node.tag() == NodeTag::T_HashJoin).then_some(Self(node))
    }

    pub fn node(self) -> Node {
        self.0
    }

    #[inline]
    fn state(&self) -> &HashJoinState {
        // SAFETY: the tag says what the node is.
        unsafe { &*self.0.pointer().cast() }
    }

    fn plan(&self) -> &pg_sys::HashJoin {
        // SAFETY: a node's state points to its plan.
        unsafe { &*self.state().js.ps.plan.cast() }
    }

    pub fn keeps_unmatched_outer_rows(self) -> bool {
        !self.state().hj_NullInnerTupleSlot.is_null()
    }

    /// `None` unless each is a plain column with a built-in hash function.
    pub fn keys(self) -> Option<Vec<Key>> {
        let plan = self.plan();
        // SAFETY: the lists have an expression, an operator and a collation for each key, and the
        // executor has looked the same operators up.
        unsafe {
            let [keys, operators, collations] =
                [plan.hashkeys, plan.hashoperators, plan.hashcollations]
                    .map(|list| tree::cells(list));
            let keys = izip!(keys, operators, collations).map(|(key, operator, collation)| {
                let (mut outer, mut inner) = (Oid::INVALID, Oid::INVALID);
                if !raw::get_op_hash_functions(operator.oid_value, &mut outer, &mut inner) {
                    return None;
                }
                Some(Key {
                    column: usize::try_from(tree::column_number(key.ptr_value.cast())? - 1).ok()?,
                    function: function::builtin(outer)?.0,
                    collation: Collation(collation.oid_value),
                })
            });
            keys.collect()
        }
    }

    /// The planner's guess at its rows for each outer row.
    pub fn estimated_yield(self) -> f64 {
        let plan = &self.plan().join.plan;
        // SAFETY: the plan has an outer child.
        plan.plan_rows / unsafe { (*plan.lefttree).plan_rows }.max(1.0)
    }

    /// True once `hj_OuterNotEmpty` is set, or if the table is shared. Dropping rows earlier would
    /// change whether a rescan builds its table first.
    #[inline]
    pub fn has_had_a_row(self) -> bool {
        // SAFETY: the inner child is a Hash node.
        let hash = unsafe { &*self.state().js.ps.righttree.cast::<pg_sys::HashState>() };
        self.state().hj_OuterNotEmpty || !hash.parallel_state.is_null()
    }

    /// For [`Self::watch_table`]. Can raise an ERROR.
    pub fn watch(self) -> ResetWatch {
        // SAFETY: the query's memory outlasts the hash table's.
        unsafe { ResetWatch::new(self.state().js.ps.state) }
    }
}

/// The hash table, which is complete whenever it exists and the outer side is asked for a row.
///
/// # Safety
/// These are called only then.
impl HashJoin {
    /// Has an idle `watch` tell when the table is gone. Gives its rows, if it exists and has all.
    pub unsafe fn watch_table(self, watch: &mut ResetWatch) -> Option<usize> {
        let table = self.state().hj_HashTable;
        if table.is_null() {
            return None;
        }
        // SAFETY: a table is destroyed with its memory context.
        unsafe {
            watch.watch(jit_table_memory(table));
            jit_table_rows(table).try_into().ok()
        }
    }

    /// Sets the bit that each row's hash selects, of a power of two of them. The table must have
    /// all rows. Can raise an ERROR.
    pub unsafe fn mark_hashes(self, words: &mut [u64]) -> bool {
        let mask = (words.len() * u64::BITS as usize - 1) as u32;
        // SAFETY: the mask keeps it within the words.
        unsafe { jit_mark_hashes(self.state().hj_HashTable, words.as_mut_ptr(), mask) }
    }
}
