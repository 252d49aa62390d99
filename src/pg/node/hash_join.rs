//! A Hash Join, with the Hash node below it and their table.

use itertools::izip;
use jit_program::Address;
use jit_program::builtins::Builtin;
use pgrx::pg_sys::{self, HashJoinState, HashJoinTable, HashState, NodeTag, Oid};

use super::join::Join;
use super::plan_state::Node;
use crate::pg::expr::Expr;
use crate::pg::text::Collation;
use crate::pg::{function, raw, tree};

// pgrx does not know the table's members. See `bitcode/join_called.c` and `build_called.c`.
unsafe extern "C-unwind" {
    fn jit_describe_table(table: HashJoinTable, shape: &mut TableShape);
    fn jit_table_has_skew(table: HashJoinTable) -> bool;
    fn jit_null_inner_row() -> Address;
    fn jit_new_table_builder(node: *mut HashState, former: Address) -> Address;
    fn jit_link_all_rows(builder: Address);
}

#[derive(Clone, Copy, Debug)]
pub struct HashJoin(Join);

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Side {
    Outer,
    Inner,
}

/// What code that probes a table has to be made for.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TableShape {
    pub is_shared: bool,
    pub has_batches: bool,
    /// About what the current batch takes.
    pub bytes: usize,
}

/// One of the values that make up a row's hash.
pub struct Key {
    /// The column of the row, if it is nothing more.
    pub column: Option<usize>,
    pub function: Oid,
    pub lowering: Option<&'static Builtin>,
    pub collation: Collation,
    /// Whether a row in which it is NULL is dropped.
    pub drops_null: bool,
}

impl HashJoin {
    /// `None` for any other node.
    pub fn new(node: Node) -> Option<Self> {
        Join::new(node).filter(|_| node.tag() == NodeTag::T_HashJoin).map(Self)
    }

    pub fn join(self) -> Join {
        self.0
    }

    #[inline]
    fn state(&self) -> &HashJoinState {
        // SAFETY: the tag says what the node is.
        unsafe { &*self.0.node().pointer().cast() }
    }

    #[inline]
    fn hash_state(self) -> *mut HashState {
        self.0.inner().pointer().cast()
    }

    /// The node whose rows are hashed on this side.
    pub fn input(self, side: Side) -> Node {
        let node = if side == Side::Outer { self.0.node() } else { self.0.inner() };
        node.outer().expect("a join and a Hash node have an outer child")
    }

    /// The equalities that are tested once two hashes agree.
    pub fn clauses(self) -> Option<Expr> {
        // SAFETY: the node's expressions are ready, and last as long as it does.
        unsafe { Expr::of_node(self.state().hashclauses) }
    }

    /// From 18 on, one expression that gives the hash, or NULL for a row that is dropped. Before,
    /// one for each key.
    pub fn hashing(self, side: Side) -> Vec<Expr> {
        // SAFETY: the nodes' expressions are ready, and last as long as they do.
        unsafe {
            let (outer, inner) = (self.state(), &*self.hash_state());
            #[cfg(since_pg18)]
            let states = [if side == Side::Outer { outer.hj_OuterHash } else { inner.hash_expr }];
            #[cfg(not(since_pg18))]
            let states = tree::cells(if side == Side::Outer {
                outer.hj_OuterHashKeys
            } else {
                inner.hashkeys
            })
            .iter()
            .map(|cell| cell.ptr_value.cast());
            states.into_iter().filter_map(|state| Expr::of_node(state)).collect()
        }
    }

    /// Whether the expressions of [`Self::hashing`] give the hash itself, and not its keys.
    pub const HASHES_IN_EXPRESSION: bool = cfg!(since_pg18);

    /// `None` if an operator has lost its hash function since the statement was planned.
    pub fn keys(self, side: Side) -> Option<Vec<Key>> {
        let state = self.state();
        let null_row = if side == Side::Outer {
            state.hj_NullInnerTupleSlot
        } else {
            state.hj_NullOuterTupleSlot
        };
        // SAFETY: the lists have an expression, an operator and a collation for each key. The look-ups
        // are those that the executor makes.
        unsafe {
            let plan = &*state.js.ps.plan.cast::<pg_sys::HashJoin>();
            let inner_keys = (*(*self.hash_state()).ps.plan.cast::<pg_sys::Hash>()).hashkeys;
            let keys = if side == Side::Outer { plan.hashkeys } else { inner_keys };
            let [keys, operators, collations] =
                [keys, plan.hashoperators, plan.hashcollations].map(|list| tree::cells(list));
            let keys = izip!(keys, operators, collations).map(|(key, operator, collation)| {
                let (mut outer, mut inner) = (Oid::INVALID, Oid::INVALID);
                if !raw::get_op_hash_functions(operator.oid_value, &mut outer, &mut inner) {
                    return None;
                }
                let (function, collation) = (
                    if side == Side::Outer { outer } else { inner },
                    Collation(collation.oid_value),
                );
                Some(Key {
                    column: tree::column_number(key.ptr_value.cast())
                        .and_then(|it| usize::try_from(it - 1).ok()),
                    function,
                    lowering: function::builtin(function)
                        .and_then(|(name, _)| function::lowering(name, collation)),
                    collation,
                    drops_null: null_row.is_null() && raw::op_strict(operator.oid_value),
                })
            });
            keys.collect()
        }
    }

    /// That of a small private table, if there is none yet.
    #[inline]
    pub fn table_shape(self) -> TableShape {
        let (table, mut shape) = (self.state().hj_HashTable, TableShape::default());
        if !table.is_null() {
            // SAFETY: the node owns its table.
            unsafe { jit_describe_table(table, &mut shape) };
        }
        shape
    }

    /// The slot in which its own function puts a row that it has read from its table or a batch.
    pub fn slot(self, side: Side) -> Address {
        if side == Side::Outer {
            self.state().hj_OuterTupleSlot
        } else {
            self.state().hj_HashTupleSlot
        }
        .into()
    }

    /// A `HashJoinTuple` in which every column is NULL.
    pub fn null_inner_row() -> Address {
        // SAFETY: it fills a static, always alike.
        unsafe { jit_null_inner_row() }
    }
}

/// The `TableBuilder` of `bitcode/build_called.c`, which lies in the query's memory.
#[derive(Clone, Copy)]
pub struct TableBuilder {
    join: HashJoin,
    pub address: Address,
}

/// # Safety
/// The unsafe ones are called only while the Hash node is asking for a row.
impl TableBuilder {
    /// Can raise an ERROR.
    pub fn new(join: HashJoin) -> Self {
        // SAFETY: the former lies in the query's memory too.
        let address = unsafe {
            jit_new_table_builder(join.hash_state(), join.input(Side::Inner).new_former())
        };
        Self { join, address }
    }

    /// Whether some rows go into skew buckets, which only the Hash node itself can fill.
    #[inline]
    pub unsafe fn has_skew(self) -> bool {
        // SAFETY: the node has its table by now.
        unsafe { jit_table_has_skew((*self.join.hash_state()).hashtable) }
    }

    /// Completes the insertions that the code has begun.
    #[inline]
    pub unsafe fn link_rows(self) {
        // SAFETY: as the caller promises.
        unsafe { jit_link_all_rows(self.address) }
    }
}
