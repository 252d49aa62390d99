//! The lists and expression trees of a plan.

use pgrx::pg_sys::{
    self, AttrNumber, Expr, FuncExpr, List, ListCell, NodeTag, Oid, OpExpr, RelabelType, Var,
};

use super::text::Collation;
use super::{function, raw};

/// # Safety
/// The list is null or outlives the result.
pub(super) unsafe fn cells<'a>(list: *const List) -> &'a [ListCell] {
    // SAFETY: a list has so many elements.
    unsafe {
        list.as_ref()
            .map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize))
    }
}

/// # Safety
/// There are so many attribute numbers at `numbers`.
pub(super) unsafe fn indexes(numbers: *const AttrNumber, count: i32) -> Vec<usize> {
    // SAFETY: as the caller promises.
    (0..count as usize).map(|index| unsafe { *numbers.add(index) } as usize - 1).collect()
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

// Each takes null, a live expression or a list of those. A function that has been dropped counts.
unsafe extern "C-unwind" {
    #[link_name = "jit_may_be_volatile"]
    pub(super) fn is_volatile(expression: *mut pg_sys::Node) -> bool;
    #[link_name = "jit_may_be_mutable"]
    pub(super) fn is_mutable(expression: *mut pg_sys::Node) -> bool;
}

/// The columns that an Agg node's expressions take from a group's first row.
///
/// # Safety
/// Each list is null or a live one of expressions.
pub(super) unsafe fn columns_outside_aggregates(lists: &[*mut List]) -> Vec<usize> {
    let flags = (pg_sys::PVC_INCLUDE_AGGREGATES | pg_sys::PVC_RECURSE_PLACEHOLDERS) as i32;
    // SAFETY: as the caller promises. The server gives a list of nodes.
    unsafe {
        let found = lists.iter().flat_map(|list| cells(raw::pull_var_clause(list.cast(), flags)));
        found.filter_map(|cell| Some(column_number(cell.ptr_value.cast())? as usize - 1)).collect()
    }
}

/// Whether values of the expression that are equal also have the same bytes, as 1.0 and 1.00 do not.
///
/// # Safety
/// It is a live node.
pub(super) unsafe fn is_equal_only_if_identical(expr: *const Expr) -> bool {
    use pg_sys::*;
    // SAFETY: as the caller promises.
    unsafe {
        let compares_bytes = || Collation(raw::exprCollation(expr)).is_preloaded();
        match raw::exprType(expr) {
            BOOLOID | INT2OID | INT4OID | INT8OID | OIDOID | UUIDOID => true,
            DATEOID | TIMEOID | TIMESTAMPOID | TIMESTAMPTZOID => true,
            TEXTOID | VARCHAROID => compares_bytes(),
            BPCHAROID => compares_bytes() && has_modifier(expr),
            NUMERICOID => has_one_scale(expr),
            other => raw::type_is_enum(other),
        }
    }
}

/// Whether it has a declared length or scale. A smaller modifier declares nothing, and yet the
/// planner leaves it on the argument of `numeric(x, 3)`.
///
/// # Safety
/// It is a live node.
unsafe fn has_modifier(expr: *const Expr) -> bool {
    // SAFETY: as the caller promises.
    unsafe { raw::exprTypmod(expr) >= pg_sys::VARHDRSZ as i32 }
}

/// # Safety
/// It is a live node of type numeric.
unsafe fn has_one_scale(expr: *const Expr) -> bool {
    // SAFETY: the tag says what a node is.
    unsafe {
        let (function, arguments): (Oid, _) = match (*expr).type_ {
            NodeTag::T_Const => return true,
            _ if has_modifier(expr) => return true,
            NodeTag::T_FuncExpr => {
                ((*expr.cast::<FuncExpr>()).funcid, (*expr.cast::<FuncExpr>()).args)
            }
            NodeTag::T_OpExpr => ((*expr.cast::<OpExpr>()).opfuncid, (*expr.cast::<OpExpr>()).args),
            _ => return false,
        };
        let mut arguments =
            cells(arguments).iter().map(|cell| cell.ptr_value.cast::<Expr>().cast_const());
        match function::builtin(function).map_or("", |(name, _)| name) {
            "numeric_floor" | "numeric_ceil" | "int2_numeric" | "int4_numeric" | "int8_numeric" => {
                true
            }
            "numeric_add" | "numeric_sub" | "numeric_mul" => arguments.all(|it| has_one_scale(it)),
            "extract_date" | "extract_timestamp" | "extract_timestamptz" => {
                arguments.next().is_some_and(|field| (*field).type_ == NodeTag::T_Const)
            }
            _ => false,
        }
    }
}
