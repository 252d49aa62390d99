//! `EXPLAIN (JIT_PROVIDER)`, which shows each node's part in the plan itself.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char};
use std::ptr;

use pgrx::pg_sys::{self, DefElem, ExplainState, List, ParseState, PlanState};
use pgrx::{PgList, pg_guard};

use crate::exec::report::{self, Report, Tier};
use crate::pg::node::Node;
use crate::remedy;

const NAME: &CStr = c"jit_provider";

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::explain_per_node_hook_type> = const { Cell::new(None) };
    /// That of the plan that is being printed.
    static REPORT: RefCell<Report> = RefCell::default();
}

pub fn register() {
    // SAFETY: the name is static, and hooks are chained while a library is loaded.
    unsafe {
        pg_sys::RegisterExtensionExplainOption(NAME.as_ptr(), Some(read_option));
        NEXT_HOOK.set((&raw mut pg_sys::explain_per_node_hook).replace(Some(describe_node)));
    }
}

/// Any state but NULL means that the option is on.
#[pg_guard]
unsafe extern "C-unwind" fn read_option(
    explain: *mut ExplainState,
    option: *mut DefElem,
    _parser: *mut ParseState,
) {
    // SAFETY: the server passes its own structs, and never reads our state.
    unsafe {
        let state = if pg_sys::defGetBoolean(option) { explain.cast() } else { ptr::null_mut() };
        pg_sys::SetExplainExtensionState(
            explain,
            pg_sys::GetExplainExtensionId(NAME.as_ptr()),
            state,
        );
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn describe_node(
    node: *mut PlanState,
    ancestors: *mut List,
    relationship: *const c_char,
    name: *const c_char,
    explain: *mut ExplainState,
) {
    // SAFETY: the server prints a node of an executor that has not ended, from the root down.
    unsafe {
        if let Some(next) = NEXT_HOOK.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| {
                next(node, ancestors, relationship, name, explain)
            });
        }
        let state =
            pg_sys::GetExplainExtensionState(explain, pg_sys::GetExplainExtensionId(NAME.as_ptr()));
        if state.is_null() || remedy::obstacle().is_some() {
            return;
        }
        let node = Node::new(node);
        if ancestors.is_null() {
            REPORT.set(report::of_plan(node));
        }
        let Some(share) = REPORT.with_borrow_mut(|report| report.remove(&node)) else { return };
        if !share.pipelines.is_empty() {
            let mut numbers = PgList::<c_char>::new();
            for number in share.pipelines {
                let text = CString::new(number.to_string()).expect("it has only digits");
                numbers.push(pg_sys::pstrdup(text.as_ptr()));
            }
            pg_sys::ExplainPropertyList(c"JIT Pipeline".as_ptr(), numbers.into_pg(), explain);
        }
        if (*explain).analyze {
            let tier = match share.tier {
                Tier::Interpreter => c"interpreter",
                Tier::StandIn => c"stand-in",
                Tier::Stencils => c"stencils",
                Tier::Llvm => c"llvm",
            };
            pg_sys::ExplainPropertyText(c"JIT Tier".as_ptr(), tier.as_ptr(), explain);
            pg_sys::ExplainPropertyUInteger(
                c"JIT Compiled Rows".as_ptr(),
                ptr::null(),
                share.rows,
                explain,
            );
        }
    }
}
