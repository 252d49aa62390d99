//! A Hash Join node, as the scans on its outer side see it.

use itertools::izip;
use pgrx::pg_sys::{self, HashJoinState, HashJoinTable, MemoryContext, NodeTag, Oid, PlanState};

use super::scan::Feed;
use super::text::Collation;
use super::watch::ResetWatch;
use super::{function, raw, tree};

// pgrx does not know the hash table's members. See `bitcode/join_called.c`.
unsafe extern "C-unwind" {
    fn jit_table_memory(table: HashJoinTable) -> MemoryContext;
    fn jit_table_rows(table: HashJoinTable) -> i64;
    fn jit_mark_hashes(table: HashJoinTable, words: *mut u64, mask: u32) -> bool;
}

#[derive(Clone, Copy, Debug)]
pub struct HashJoin(*mut HashJoinState);

/// A column of the outer side that goes into a row's hash.
pub struct Key {
    pub column: usize,
    /// The C name of its hash function.
    pub function: &'static str,
    pub collation: Collation,
}

impl HashJoin {
    /// The node, if it is a join that may have scans as its outer side, and has no use for an outer
    /// row without a partner.
    ///
    /// # Safety
    /// `node` has its children, and outlives the result.
    #[inline]
    pub(super) unsafe fn new(node: *mut PlanState) -> Option<Self> {
        // SAFETY: the tag says what the node is.
        unsafe {
            ((*node).type_ == NodeTag::T_HashJoinState).then_some(())?;
            let (join, outer) = (node.cast::<HashJoinState>(), (*(*node).lefttree).type_);
            let is_fed = matches!(outer, NodeTag::T_SeqScanState | NodeTag::T_AppendState);
            (is_fed && (*join).hj_NullInnerTupleSlot.is_null()).then_some(Self(join))
        }
    }

    fn state(&self) -> &HashJoinState {
        // SAFETY: as promised to `new`.
        unsafe { &*self.0 }
    }

    fn plan(&self) -> &pg_sys::HashJoin {
        // SAFETY: a node's state points to its plan.
        unsafe { &*self.state().js.ps.plan.cast() }
    }

    pub(super) fn hash_clauses(self) -> *mut pg_sys::List {
        self.plan().hashclauses
    }

    pub fn scans(self) -> Vec<Feed> {
        // SAFETY: as promised to `new`.
        unsafe { Feed::all_of(self.0.cast()) }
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
                raw::get_op_hash_functions(operator.oid_value, &mut outer, &mut inner)
                    .then_some(())?;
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

    /// Whether the last outer row had a partner.
    #[inline]
    pub fn has_matched(self) -> bool {
        self.state().hj_MatchedOuter
    }

    /// Whether it makes no difference to it how many more rows there are without a partner. Its
    /// next rescan goes another way if there was none at all, unless the table is shared.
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
        (!table.is_null()).then_some(())?;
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
