//! A background worker of the postmaster's, which has shared memory but no database.

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use pgrx::bgworkers::{BackgroundWorkerBuilder, BgWorkerStartTime};

unsafe extern "C-unwind" {
    static postmaster_alive_fds: [c_int; 2];
    fn BackgroundWorkerUnblockSignals();
    fn proc_exit(code: c_int) -> !;
}

static IS_ASKED_TO_END: AtomicBool = AtomicBool::new(false);

/// Has the postmaster run this library's `function` from its start on, during recovery too.
pub fn register(name: &str, function: &str) {
    BackgroundWorkerBuilder::new(name)
        .set_library("jit_provider")
        .set_function(function)
        .enable_shmem_access(None)
        .set_start_time(BgWorkerStartTime::PostmasterStart)
        .set_restart_time(Some(Duration::from_secs(5)))
        .load();
}

/// Leaves SIGTERM blocked. It is to be let in only during a wait, so that none begins after it.
pub fn begin() {
    extern "C" fn on_terminate(_: c_int) {
        IS_ASKED_TO_END.store(true, Relaxed);
    }
    // SAFETY: the handler only sets a flag, and zeroes are an empty set of signals.
    unsafe {
        libc::signal(libc::SIGTERM, on_terminate as *const () as usize);
        BackgroundWorkerUnblockSignals();
        let mut terminate = std::mem::zeroed();
        libc::sigaddset(&mut terminate, libc::SIGTERM);
        libc::pthread_sigmask(libc::SIG_BLOCK, &terminate, std::ptr::null_mut());
    }
}

pub fn is_asked_to_end() -> bool {
    IS_ASKED_TO_END.load(Relaxed)
}

/// Becomes readable when the postmaster has died.
pub fn postmaster_pipe() -> RawFd {
    // SAFETY: the postmaster has set it before it had children.
    unsafe { postmaster_alive_fds[0] }
}

/// With this code, the postmaster starts the worker again unless it is shutting down.
pub fn exit() -> ! {
    // SAFETY: it is how every process of the server ends.
    unsafe { proc_exit(1) }
}
