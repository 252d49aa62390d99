//! The server process that we are loaded into.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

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

pub fn is_parallel_worker() -> bool {
    // SAFETY: see above.
    unsafe { pg_sys::ParallelWorkerNumber >= 0 }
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

/// Has `callback` run when this backend exits, while shared memory is still attached.
pub fn before_exit(callback: unsafe extern "C-unwind" fn(i32, pg_sys::Datum)) {
    // SAFETY: the callback is static, and ignores its argument.
    unsafe { raw::before_shmem_exit(callback, 0) }
}

/// Makes a misspelt setting with this prefix an error. Needs pgrx's guard.
pub fn reserve_prefix(prefix: &CStr) {
    // SAFETY: the server copies the name.
    unsafe { pg_sys::MarkGUCPrefixReserved(prefix.as_ptr()) }
}

/// Sets a setting until `work` is over or has failed. Needs pgrx's guard.
pub fn with_setting(name: &CStr, value: &CStr, work: impl FnOnce()) {
    // SAFETY: an abort unwinds the nesting level by itself.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        let (context, source) = (pg_sys::GucContext::PGC_USERSET, pg_sys::GucSource::PGC_S_SESSION);
        let save = pg_sys::GucAction::GUC_ACTION_SAVE;
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            context,
            source,
            save,
            true,
            0,
            false,
        );
        work();
        pg_sys::AtEOXact_GUC(true, level);
    }
}

/// Whether the current role may see other roles' statistics. Needs pgrx's guard.
pub fn reads_all_stats() -> bool {
    // SAFETY: SQL functions run in a transaction.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), pg_sys::ROLE_PG_READ_ALL_STATS.into()) }
}
