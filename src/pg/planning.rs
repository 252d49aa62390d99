//! Starts a statement's executor as plain EXPLAIN does. Needs pgrx's guard.

use std::ffi::CStr;
use std::ptr;

use pgrx::pg_sys::{self, NodeTag};
use pgrx::{PgList, PgSqlErrorCode, ereport};

use super::context::ONLY_SHOWN;

/// Checks the caller's privileges and offers every expression to the provider, whatever the
/// statement's cost, but runs nothing. `started` is given the root of each executor that is up.
pub fn start_and_end(text: &CStr, mut started: impl FnMut(*mut pg_sys::PlanState)) {
    // SAFETY: the server's own sequence for EXPLAIN, in the calling function's memory context and
    // under its snapshot.
    unsafe {
        let statement = only_statement(text);
        let queries = pg_sys::pg_analyze_and_rewrite_fixedparams(
            statement,
            text.as_ptr(),
            ptr::null(),
            0,
            ptr::null_mut(),
        );
        for query in PgList::<pg_sys::Query>::from_pg(queries).iter_ptr() {
            if (*query).commandType == pg_sys::CmdType::CMD_UTILITY {
                continue;
            }
            let parallel = pg_sys::CURSOR_OPT_PARALLEL_OK as i32;
            let plan = pg_sys::pg_plan_query(query, text.as_ptr(), parallel, ptr::null_mut());
            let deform = if pg_sys::jit_tuple_deforming { pg_sys::PGJIT_DEFORM } else { 0 };
            (*plan).jitFlags |=
                (pg_sys::PGJIT_PERFORM | pg_sys::PGJIT_EXPR | deform) as i32 | ONLY_SHOWN;
            let description = pg_sys::CreateQueryDesc(
                plan,
                text.as_ptr(),
                pg_sys::GetActiveSnapshot(),
                ptr::null_mut(),
                pg_sys::None_Receiver,
                ptr::null_mut(),
                ptr::null_mut(),
                0,
            );
            pg_sys::ExecutorStart(description, pg_sys::EXEC_FLAG_EXPLAIN_ONLY as i32);
            started((*description).planstate);
            pg_sys::ExecutorEnd(description);
            pg_sys::FreeQueryDesc(description);
        }
    }
}

fn only_statement(text: &CStr) -> *mut pg_sys::RawStmt {
    use NodeTag::*;
    // SAFETY: the parser returns a list of `RawStmt`, each with a statement.
    unsafe {
        let statements = PgList::<pg_sys::RawStmt>::from_pg(pg_sys::pg_parse_query(text.as_ptr()));
        let plannable = |raw: &*mut pg_sys::RawStmt| {
            matches!(
                (*(**raw).stmt).type_,
                T_SelectStmt | T_InsertStmt | T_UpdateStmt | T_DeleteStmt | T_MergeStmt
            )
        };
        statements.head().filter(|first| statements.len() == 1 && plannable(first)).unwrap_or_else(
            || {
                ereport!(
                    ERROR,
                    PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
                    "the query must be one SELECT, INSERT, UPDATE, DELETE or MERGE statement"
                );
            },
        )
    }
}
