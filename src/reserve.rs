//! Keeps a failed allocation from ending the process, which is Rust's answer to one.
//!
//! Work whose memory grows with its input first asks whether there is room. Small allocations do
//! not, and a reserve sees them through. No more work is begun until that is back.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::stats::Fallback;

/// It is never touched, so it counts against limits and takes no memory.
const RESERVE_BYTES: usize = 4 << 20;

static RESERVE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Whether work that takes up to so many bytes may begin.
pub fn admit(bytes: usize) -> Result<(), Fallback> {
    let has_reserve = || !RESERVE.load(Relaxed).is_null() || replenish();
    if jit_kernels::has_room(bytes) && has_reserve() { Ok(()) } else { Err(Fallback::OutOfMemory) }
}

fn replenish() -> bool {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping, wherever the kernel has room.
    let reserve = unsafe { libc::mmap(ptr::null_mut(), RESERVE_BYTES, access, kind, -1, 0) };
    (reserve != libc::MAP_FAILED).then(|| RESERVE.store(reserve, Relaxed)).is_some()
}

#[inline]
fn insist(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let memory = allocate();
    if memory.is_null() { retry(&allocate) } else { memory }
}

#[cold]
fn retry(allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    let reserve = RESERVE.swap(ptr::null_mut(), Relaxed);
    if !reserve.is_null() {
        // SAFETY: the swap has made the mapping ours alone.
        unsafe { libc::munmap(reserve, RESERVE_BYTES) };
    }
    allocate()
}

struct Insistent;

#[global_allocator]
static ALLOCATOR: Insistent = Insistent;

// SAFETY: each call goes to the system's allocator as it came. One that fails changes nothing,
// and so can be repeated.
unsafe impl GlobalAlloc for Insistent {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        insist(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        insist(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above.
        insist(|| unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe { System.dealloc(memory, layout) }
    }
}
