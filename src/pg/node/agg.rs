//! An Agg node, as the pipelines below it see it.

use jit_program::Address;
use pgrx::pg_sys::AggStrategy::AGG_HASHED;
use pgrx::pg_sys::{self, AggState, AggStatePerTransData, ExprContext, NodeTag};

use super::plan_state::Node;
use super::sort::Sort;
use crate::pg::expr::Expr;
use crate::pg::watch::ResetWatch;
use crate::pg::{aggregate, function, raw, slot, tree};

#[derive(Clone, Copy, Debug)]
pub struct Agg(Node);

/// A grouping set that has a hash table.
pub struct HashedSet {
    /// The columns of the input that a group's tuple has. The first are its keys.
    pub columns: Vec<usize>,
    pub keys: usize,
}

/// The plan.
impl Agg {
    /// `None` for any other node.
    pub fn new(node: Node) -> Option<Self> {
        (node.tag() == NodeTag::T_Agg).then_some(Self(node))
    }

    pub fn node(self) -> Node {
        self.0
    }

    #[inline]
    fn state(&self) -> &AggState {
        // SAFETY: the tag says what the node is.
        unsafe { &*self.0.pointer().cast() }
    }

    fn plan(&self) -> &pg_sys::Agg {
        // SAFETY: a node's state points to its plan.
        unsafe { &*self.state().ss.ps.plan.cast() }
    }

    pub fn is_hashed(self) -> bool {
        self.state().aggstrategy == AGG_HASHED
    }

    /// Whether it hashes, and has no grouping sets.
    pub fn has_one_table(self) -> bool {
        self.is_hashed() && self.plan().groupingSets.is_null() && self.state().num_hashes == 1
    }

    /// The columns of its input that a spilled row keeps.
    pub fn spilled_columns(self) -> Vec<usize> {
        // SAFETY: a node that hashes has this set.
        let is_needed = |&column: &usize| unsafe {
            raw::bms_is_member(column as i32 + 1, self.state().colnos_needed)
        };
        (0..self.state().max_colno_needed as usize).filter(is_needed).collect()
    }

    /// Whether it keeps its input, to sort it again for further grouping sets.
    pub fn sorts_again(self) -> bool {
        self.state().numphases > 2
    }

    /// Whether it does anything with an input row.
    pub fn has_work(self) -> bool {
        self.state().numtrans > 0 || self.plan().numCols > 0
    }

    /// The context in which it evaluates its transitions.
    pub fn row_context(self) -> *mut ExprContext {
        self.state().tmpcontext
    }

    /// The phase that reads the input.
    fn first_phase(&self) -> &pg_sys::AggStatePerPhaseData {
        // SAFETY: phase zero is that of the hash tables, and any other node has a phase one.
        unsafe { &*self.state().phases.add(usize::from(!self.is_hashed())) }
    }

    /// The steps that advance the states of groups that are in memory.
    pub fn transitions(self) -> Option<Expr> {
        // SAFETY: the node's expressions are ready, and last as long as it does.
        unsafe { Expr::of_node(self.first_phase().evaltrans_cache[0][0]) }
    }

    /// The columns of the input in which a change ends a group. `None` if all groups are hashed.
    pub fn sorted_keys(self) -> Option<Vec<usize>> {
        // SAFETY: that phase has a plan, with so many columns.
        (!self.is_hashed()).then(|| unsafe {
            let plan = &*self.first_phase().aggnode;
            tree::indexes(plan.grpColIdx, plan.numCols)
        })
    }

    pub fn hashed_sets(self) -> Vec<HashedSet> {
        // SAFETY: there are so many sets, each with so many columns.
        let set = |number: usize| unsafe {
            let set = &*self.state().perhash.add(number);
            HashedSet {
                columns: tree::indexes(set.hashGrpColIdxInput, set.numhashGrpCols),
                keys: set.numCols as usize,
            }
        };
        (0..self.state().num_hashes as usize).map(set).collect()
    }

    /// How many grouping sets of the first phase are not hashed. Their states come first in
    /// `all_pergroups`, as far as the transitions are concerned.
    pub fn sorted_sets(self) -> usize {
        if self.is_hashed() { 0 } else { self.state().maxsets as usize }
    }

    pub fn input(self) -> Node {
        self.0.outer().expect("an Agg node has an input")
    }

    /// The slot that has the first row of the current sorted group.
    pub fn first_row(self) -> Address {
        self.state().ss.ss_ScanTupleSlot.into()
    }

    fn each_transition(&self) -> impl Iterator<Item = &AggStatePerTransData> {
        // SAFETY: the node has so many.
        (0..self.state().numtrans as usize)
            .map(|index| unsafe { &*self.state().pertrans.add(index) })
    }

    /// The input columns that its aggregates with DISTINCT take as they are.
    pub fn distinct_columns(self) -> Vec<usize> {
        // SAFETY: the node has been initialised.
        self.each_transition()
            .filter_map(|transition| unsafe { distinct_column(transition) })
            .collect()
    }

    /// The Sort that only brings the rows of each group together, if the node's result would be the
    /// same in any order of those.
    pub fn dispensable_sort(self) -> Option<Sort> {
        let (plan, sort) = (self.plan(), Sort::new(self.input())?);
        let keys = self.sorted_keys().filter(|_| plan.groupingSets.is_null())?;
        // SAFETY: the tags say what the nodes are, and the arrays have these lengths.
        let is_dispensable = unsafe {
            let input = tree::cells(sort.node().outer()?.first_partition().plan().targetlist);
            let is_identity = |column: usize| {
                tree::is_equal_only_if_identical(
                    (*input[column].ptr_value.cast::<pg_sys::TargetEntry>()).expr,
                )
            };
            let is_builtin = |operator| function::builtin(raw::get_opcode(operator)).is_some();
            let shown = tree::columns_outside_aggregates(&[plan.plan.targetlist, plan.plan.qual]);
            // Another column depends on a primary key, which is not unique across inheritance.
            (shown.iter().all(|column| keys.contains(column)) || !self.reads_inheritance_tree())
                && self
                    .each_transition()
                    .all(|it| ignores_order(it) || distinct_column(it).is_some())
                // A setting such as the time zone may change between two fetches from a cursor.
                && self.each_transition().all(|it| !tree::is_mutable(it.aggref.cast()))
                && (0..keys.len()).all(|key| is_builtin(*plan.grpOperators.add(key)))
                && sort.keys().all(|key| is_builtin(key.operator) && is_identity(key.column))
                && keys.into_iter().chain(shown).all(is_identity)
                && !tree::is_volatile(plan.plan.targetlist.cast())
                && !tree::is_volatile(plan.plan.qual.cast())
        };
        // Rows that are kept to be read again would not bring their group's states along.
        (is_dispensable && !sort.is_read_again()).then_some(sort)
    }

    fn reads_inheritance_tree(self) -> bool {
        // SAFETY: an executor has its range table, of these nodes.
        unsafe {
            tree::cells((*self.0.executor()).es_range_table).iter().any(|cell| {
                let table = &*cell.ptr_value.cast::<pg_sys::RangeTblEntry>();
                table.inh && table.relkind as u8 == pg_sys::RELKIND_RELATION
            })
        }
    }

    /// Whether nobody can tell if keys with the same bits are neither hashed nor compared.
    pub fn groups_by_c_functions(self) -> bool {
        unsafe extern "C-unwind" {
            fn jit_groups_by_c_functions(node: *mut pg_sys::PlanState) -> bool;
        }
        // SAFETY: the node is an Agg, and a function that has been dropped raises no ERROR.
        unsafe { jit_groups_by_c_functions(self.0.pointer()) }
    }
}

/// # Safety
/// It belongs to a node that has been initialised.
unsafe fn distinct_column(transition: &AggStatePerTransData) -> Option<usize> {
    // SAFETY: as the caller promises.
    unsafe {
        let (expr, _) = aggregate::distinct_input(transition)
            .filter(|_| (*transition.aggref).aggfilter.is_null())?;
        Some(tree::column_number(expr)? as usize - 1)
    }
}

/// Float sums round by their order, and of 1.0 and 1.00 the later is the maximum.
///
/// # Safety
/// It belongs to a node that has been initialised.
unsafe fn ignores_order(transition: &AggStatePerTransData) -> bool {
    const SUMS: [&str; 14] = [
        "int8inc",
        "int8inc_any",
        "int2_sum",
        "int4_sum",
        "int2_avg_accum",
        "int4_avg_accum",
        "int8_avg_accum",
        "int2_accum",
        "int4_accum",
        "int8_accum",
        "numeric_avg_accum",
        "numeric_accum",
        "booland_statefunc",
        "boolor_statefunc",
    ];
    // SAFETY: a transition has its aggregate's expression, whose arguments are target entries.
    unsafe {
        let call = &*transition.aggref;
        let name = function::builtin(transition.transfn_oid).map_or("", |(name, _)| name);
        let mut arguments = tree::cells(call.args)
            .iter()
            .map(|cell| (*cell.ptr_value.cast::<pg_sys::TargetEntry>()).expr);
        let is_extreme = (name.ends_with("larger") || name.ends_with("smaller"))
            && arguments.all(|it| tree::is_equal_only_if_identical(it));
        call.aggorder.is_null()
            && call.aggdistinct.is_null()
            && (SUMS.contains(&name) || is_extreme)
    }
}

/// Its groups.
impl Agg {
    /// Whether it has begun a sorted group, whose first row it then deforms so far. Can raise an ERROR.
    ///
    /// # Safety
    /// It is asking for an input row.
    #[inline]
    pub unsafe fn has_sorted_group(self, width: usize) -> bool {
        // SAFETY: the slot is empty before the first row, and else has all the input's columns.
        unsafe { slot::deform_unless_empty(self.state().ss.ss_ScanTupleSlot, width) }
    }

    /// For [`Self::has_dropped_groups`]. Can raise an ERROR.
    pub fn watch(self) -> ResetWatch {
        // SAFETY: the query's memory outlasts that of the states.
        unsafe { ResetWatch::new(self.state().ss.ps.state) }
    }

    /// True if the node has freed its hashed groups since the last call, and on the first call.
    /// Without any, that is said of its one sorted group.
    #[inline]
    pub fn has_dropped_groups(self, watch: &mut ResetWatch) -> bool {
        let (state, dropped) = (self.state(), !watch.is_watching());
        if dropped {
            // SAFETY: the states live in this context.
            unsafe {
                let context =
                    if state.num_hashes > 0 { state.hashcontext } else { *state.aggcontexts };
                watch.watch((*context).ecxt_per_tuple_memory);
            }
        }
        dropped
    }
}
