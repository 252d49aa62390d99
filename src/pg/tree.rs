//! The lists and expression trees of a plan.

use pgrx::pg_sys::{AttrNumber, Expr, List, ListCell, NodeTag, RelabelType, Var};

/// # Safety
/// The list is null or outlives the result.
pub(super) unsafe fn cells<'a>(list: *const List) -> &'a [ListCell] {
    // SAFETY: a list has so many elements.
    unsafe {
        list.as_ref()
            .map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize))
    }
}

/// The attribute number, if the expression is only a column, perhaps under another type's name.
///
/// # Safety
/// It is a live node.
pub(super) unsafe fn column_number(expr: *const Expr) -> Option<AttrNumber> {
    // SAFETY: the tag says what a node is.
    unsafe {
        match (*expr).type_ {
            NodeTag::T_Var => Some((*expr.cast::<Var>()).varattno),
            NodeTag::T_RelabelType => column_number((*expr.cast::<RelabelType>()).arg),
            _ => None,
        }
    }
}
