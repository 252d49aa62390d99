//! `ExecutorRun_hook`. It is the only place where the server shows the root of a plan's state.

use std::sync::OnceLock;

use pgrx::pg_sys::{self, ExecutorRun_hook_type, PlanState, QueryDesc, ScanDirection};

use super::raw;

/// Is given the root. It can raise an ERROR.
type Callback = unsafe fn(*mut PlanState);

static HOOKS: OnceLock<(Callback, ExecutorRun_hook_type)> = OnceLock::new();

/// Has `callback` called before each run of an executor whose expressions go to a JIT provider.
pub fn install(callback: Callback) {
    // SAFETY: only the backend's own thread comes here.
    HOOKS.get_or_init(|| unsafe {
        (callback, (&raw mut pg_sys::ExecutorRun_hook).replace(Some(on_run)))
    });
}

unsafe extern "C-unwind" fn on_run(
    query: *mut QueryDesc,
    direction: ScanDirection::Type,
    count: u64,
    #[cfg(not(since_pg18))] once: bool,
) {
    const WANTED: i32 = (pg_sys::PGJIT_PERFORM | pg_sys::PGJIT_EXPR) as i32;
    // SAFETY: `install` has set the hooks before it could be called, and the executor has started.
    unsafe {
        let &(callback, next) = HOOKS.get().unwrap_unchecked();
        if pg_sys::jit_enabled && (*(*query).estate).es_jit_flags & WANTED == WANTED {
            callback((*query).planstate);
        }
        let next = next.unwrap_or(raw::standard_ExecutorRun);
        #[cfg(not(since_pg18))]
        next(query, direction, count, once);
        #[cfg(since_pg18)]
        next(query, direction, count);
    }
}
