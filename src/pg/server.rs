//! The server process that we are loaded into.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::LazyLock;
use std::time::Duration;

use jit_llvm::{Listeners, Options};
use pgrx::pg_sys;

use super::raw;

/// The release whose headers this library was built with, such as 150020.
pub const BUILT_FOR: u32 = pg_sys::PG_VERSION_NUM;

/// A line for each set of releases that one build serves.
pub const ALIKE_RELEASES: &str = include_str!("releases.txt");

// SAFETY, for the reads of globals in this file: they are settings and process state, which only
// the backend's own thread writes, and only that thread calls here.

/// `$libdir`.
pub fn library_directory() -> &'static Path {
    // SAFETY: a C string that is set once at start.
    let path = unsafe { CStr::from_ptr((&raw const pg_sys::pkglib_path).cast()) };
    Path::new(OsStr::from_bytes(path.to_bytes()))
}

/// A setting as text. Needs pgrx's guard.
pub fn setting(name: &CStr) -> String {
    // SAFETY: the server returns a C string for a setting that exists, and raises otherwise.
    unsafe { CStr::from_ptr(pg_sys::GetConfigOption(name.as_ptr(), false, false)) }
        .to_string_lossy()
        .into_owned()
}

/// The release that is running. Needs pgrx's guard.
pub fn release() -> u32 {
    setting(c"server_version_num").parse().unwrap_or(0)
}

/// What the two cost thresholds allow at all: -1 switches each off.
pub fn allowed_options() -> Options {
    // SAFETY: see above.
    unsafe {
        Options {
            optimize: pg_sys::jit_optimize_above_cost >= 0.0,
            inline: pg_sys::jit_inline_above_cost >= 0.0,
        }
    }
}

pub fn dumps_bitcode() -> bool {
    // SAFETY: see above.
    unsafe { pg_sys::jit_dump_bitcode }
}

pub fn listeners() -> Listeners {
    // SAFETY: see above.
    unsafe {
        Listeners {
            debugger: pg_sys::jit_debugging_support,
            profiler: pg_sys::jit_profiling_support,
        }
    }
}

/// The current role and database.
pub fn identity() -> (u32, u32) {
    // SAFETY: see above. The function only reads a variable.
    unsafe { (raw::GetUserId().to_u32(), pg_sys::MyDatabaseId.to_u32()) }
}

/// `CHECK_FOR_INTERRUPTS()`.
///
/// # Safety
/// It can raise an ERROR, so no Rust frame above may own anything.
pub unsafe fn check_for_interrupts() {
    // SAFETY: signal handlers set the flag, hence the volatile read.
    unsafe {
        if ptr::read_volatile(&raw const pg_sys::InterruptPending) != 0 {
            raw::ProcessInterrupts();
        }
    }
}

/// Has `callback` run when this backend exits. Its transaction has ended by then, and shared memory
/// is still mapped. `before_shmem_exit` would not do: `PG_ENSURE_ERROR_CLEANUP` raises an error
/// if a callback has joined that list while it was in force.
pub fn at_exit(callback: unsafe extern "C-unwind" fn(i32, pg_sys::Datum)) {
    // SAFETY: the callback is static, and ignores its argument.
    unsafe { raw::on_proc_exit(callback, 0) }
}

/// For a process that has been forked from one of the server's. It gives up the shared memory, which
/// it could damage and would keep in use, and gets a title of its own.
pub fn become_outsider(title: &CStr) {
    unsafe extern "C" {
        fn jit_unmap_buffer_hints();
    }
    // SAFETY: none tells any other process, and this one calls no more of the server's functions.
    unsafe {
        jit_unmap_buffer_hints();
        raw::PGSharedMemoryDetach();
        raw::init_ps_display(title.as_ptr());
    }
}

/// When the client's current statement arrived.
pub fn statement_start() -> i64 {
    // SAFETY: it only reads a variable.
    unsafe { raw::GetCurrentStatementStartTimestamp() }
}

/// How long ago the client's current statement arrived.
pub fn statement_age() -> Duration {
    // SAFETY: it only reads the clock.
    let age = unsafe { raw::GetCurrentTimestamp() } - statement_start();
    Duration::from_micros(age.max(0) as u64)
}

/// The share of `max_stack_depth` that is in use.
pub fn stack_usage() -> f64 {
    // SAFETY: the server tells the base only when it is set, so we put it back at once.
    let base = unsafe {
        let base = raw::set_stack_base();
        raw::restore_stack_base(base);
        base
    };
    // In single-user mode, some releases set none.
    if base == 0 {
        return 0.0;
    }
    // SAFETY: see above.
    base.abs_diff(&raw const base as usize) as f64
        / (f64::from(unsafe { pg_sys::max_stack_depth }) * 1024.0)
}

/// Whether code at this address is the server's own, and not a library's.
pub fn is_own_code(address: usize) -> bool {
    unsafe extern "C" fn first_object(
        info: *mut libc::dl_phdr_info,
        _: usize,
        range: *mut c_void,
    ) -> c_int {
        // SAFETY: the dynamic linker describes an object, and `range` is the one below.
        unsafe {
            let (base, count) = ((*info).dlpi_addr, (*info).dlpi_phnum.into());
            let segments = std::slice::from_raw_parts((*info).dlpi_phdr, count).iter();
            let loaded = segments.filter(|segment| segment.p_type == libc::PT_LOAD);
            let start = loaded.clone().map(|segment| base + segment.p_vaddr).min();
            let end = loaded.map(|segment| base + segment.p_vaddr + segment.p_memsz).max();
            *range.cast::<Range<u64>>() = start.unwrap_or(0)..end.unwrap_or(0);
        }
        1
    }
    static PROGRAM: LazyLock<Range<u64>> = LazyLock::new(|| {
        let mut range = 0..0;
        // SAFETY: the first object is the program, and the callback stops there.
        unsafe { libc::dl_iterate_phdr(Some(first_object), (&raw mut range).cast()) };
        range
    });
    PROGRAM.contains(&(address as u64))
}

/// Makes a misspelt setting with this prefix an error. Needs pgrx's guard.
pub fn reserve_prefix(prefix: &CStr) {
    // SAFETY: the server copies the name.
    unsafe { pg_sys::MarkGUCPrefixReserved(prefix.as_ptr()) }
}
