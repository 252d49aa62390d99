//! The server's log. Nothing here reaches a client or raises an error.

use std::ffi::CString;
use std::ptr;

use pgrx::pg_sys;

use super::{raw, shmem};

pub fn note(message: &str) {
    report(pg_sys::LOG_SERVER_ONLY, message, None);
}

/// As a WARNING where there is no client to be disturbed and the log takes those.
pub fn warn(message: &str, hint: &str) {
    // SAFETY: it is a setting, which only this thread writes.
    let is_heard = unsafe { pg_sys::log_min_messages } <= pg_sys::WARNING as i32;
    let as_warning = is_heard && shmem::is_preloading();
    report(if as_warning { pg_sys::WARNING } else { pg_sys::LOG_SERVER_ONLY }, message, Some(hint));
}

fn report(level: u32, message: &str, hint: Option<&str>) {
    let [message, hint] =
        [Some(message), hint].map(|text| text.and_then(|text| CString::new(text).ok()));
    // SAFETY: this is the `ereport` macro. A pending cancel would be served at its end, and so is
    // held off.
    unsafe {
        pg_sys::InterruptHoldoffCount += 1;
        if raw::errstart(level as i32, ptr::null()) {
            raw::errmsg_internal(c"%s".as_ptr(), message.unwrap_or_default().as_ptr());
            if let Some(hint) = hint {
                raw::errhint(c"%s".as_ptr(), hint.as_ptr());
            }
            raw::errhidestmt(true);
            raw::errhidecontext(true);
            raw::errfinish(c"jit_provider".as_ptr(), 0, ptr::null());
        }
        pg_sys::InterruptHoldoffCount -= 1;
    }
}
