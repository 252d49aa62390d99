//! The keys of a Merge Join. See `bitcode/merge_join_called.c`.

use std::{iter, ptr};

use pgrx::pg_sys::{self, Datum, MergeJoinState, NodeTag, OpExpr};

use super::plan_state::Node;
use crate::pg::cell::Cell;
use crate::pg::tree;

unsafe extern "C" {
    fn jit_knows_merge_keys(join: *mut MergeJoinState) -> bool;
    fn jit_locate_outer_key(
        join: *mut MergeJoinState,
        index: i32,
        value: &mut *mut Datum,
        is_null: &mut *mut bool,
    );
}

/// A column of each side, which are equal in partners.
pub struct MergeKey {
    pub outer: usize,
    pub inner: usize,
    /// Where the node keeps the current outer row's value.
    pub cell: Cell,
}

/// `None` for any other node, and for a Merge Join that a loop cannot stand in for: one that returns
/// inner rows without a partner, or that computes a key itself.
pub fn keys(node: Node) -> Option<Vec<MergeKey>> {
    if node.tag() != NodeTag::T_MergeJoin || !has_ordered_source(node) {
        return None;
    }
    let join = node.pointer().cast::<MergeJoinState>();
    // SAFETY: the tag says what the node is. Each clause compares an outer with an inner expression,
    // and has a key in the node, whose layout is checked first.
    unsafe {
        if (*join).mj_FillInner || !jit_knows_merge_keys(join) {
            return None;
        }
        let clauses = tree::cells((*(*join).js.ps.plan.cast::<pg_sys::MergeJoin>()).mergeclauses);
        let keys = clauses.iter().zip(0..).map(|(clause, index)| {
            let sides = tree::cells((*clause.ptr_value.cast::<OpExpr>()).args);
            let column = |side: usize| {
                usize::try_from(tree::column_number(sides[side].ptr_value.cast())? - 1).ok()
            };
            let (mut value, mut is_null) = (ptr::null_mut(), ptr::null_mut());
            jit_locate_outer_key(join, index, &mut value, &mut is_null);
            Some(MergeKey { outer: column(0)?, inner: column(1)?, cell: Cell::new(value, is_null) })
        });
        keys.collect()
    }
}

/// The join can end before its outer rows do, which is not provided for among heap pages or batches.
/// Those have no order, and so are below it only if its keys are constants.
fn has_ordered_source(join: Node) -> bool {
    use NodeTag::*;
    let keeps_order =
        |node: &Node| matches!(node.tag(), T_SubqueryScan | T_Result | T_NestLoop | T_MergeJoin);
    iter::successors(join.outer(), |node| node.outer())
        .find(|node| !keeps_order(node))
        .is_none_or(|node| !matches!(node.tag(), T_HashJoin | T_SeqScan | T_BitmapHeapScan))
}
