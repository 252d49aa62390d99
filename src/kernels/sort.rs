//! What the sorts in `bitcode/` need of us.

use jit_kernels::{Keyed, quicksort};

use crate::pg::server;
use crate::stats::Path;

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_quicksort(elements: *mut Keyed, count: usize) {
    // SAFETY: the caller has so many elements, and no frame up to it owns anything.
    unsafe {
        quicksort(std::slice::from_raw_parts_mut(elements, count), || {
            server::check_for_interrupts()
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn jit_count_sorted(rows: u64, is_exact: bool) {
    if is_exact { Path::SortByKeys } else { Path::SortByPrefixes }.add(rows);
}
