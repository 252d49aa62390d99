//! Has a backend keep no more of malloc's heap, and touch no more pages, than it would without us.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::pg::{memory, server};

static FIRST_HEAP_END: AtomicUsize = AtomicUsize::new(0);

/// Has [`return_free_pages`] do its work when the query's own memory has been freed too. A short
/// statement is spared, since its next run would notice having to fault the pages in again.
pub fn return_free_pages_soon() {
    const LONG_STATEMENT: Duration = Duration::from_millis(200);
    /// malloc itself keeps up to this much free at the end of its heap.
    const LARGE_HEAP: usize = 64 << 20;

    let growth = end().saturating_sub(FIRST_HEAP_END.load(Relaxed));
    let enough = if growth > LARGE_HEAP { LONG_STATEMENT / 10 } else { LONG_STATEMENT };
    if server::statement_age() > enough {
        memory::after_message(return_free_pages);
    }
}

/// Notes where the heap ends before any query of ours.
pub fn note_end() {
    FIRST_HEAP_END.store(end(), Relaxed);
}

fn end() -> usize {
    // SAFETY: without an increment it changes nothing.
    unsafe { libc::sbrk(0) as usize }
}

/// Gives the system the free pages inside malloc's heap. By itself malloc returns only those at
/// the end, and one small allocation of ours in mid-query keeps all that the query had below it.
fn return_free_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it changes nothing that is in use.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// The build has this library's calls of `__cxa_atexit` come here, so that the destructors of LLVM's
/// globals are never registered. Each backend would copy their pages at its exit, only to free them.
#[unsafe(no_mangle)]
extern "C" fn __wrap___cxa_atexit(
    _destructor: *const c_void,
    _object: *mut c_void,
    _library: *mut c_void,
) -> c_int {
    0
}
