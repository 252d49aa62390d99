//! Tells when a memory context has been reset or deleted, as a node's is on a rescan.

use std::ffi::c_void;

use pgrx::pg_sys::{EState, MemoryContext, MemoryContextCallback};

use super::raw;

/// The callback's argument is set while it is registered.
pub struct ResetWatch(*mut MemoryContextCallback);

impl ResetWatch {
    /// Can raise an ERROR.
    ///
    /// # Safety
    /// The executor outlives the result, and every context that is watched.
    pub(super) unsafe fn new(executor: *mut EState) -> Self {
        let size = size_of::<MemoryContextCallback>();
        // SAFETY: as the caller promises.
        Self(unsafe { raw::MemoryContextAllocZero((*executor).es_query_cxt, size) }.cast())
    }

    /// False at first, and again once the context is gone.
    #[inline]
    pub fn is_watching(&self) -> bool {
        // SAFETY: as promised to `new`.
        unsafe { !(*self.0).arg.is_null() }
    }

    /// # Safety
    /// It is not watching, and the context is live.
    pub(super) unsafe fn watch(&mut self, context: MemoryContext) {
        unsafe extern "C-unwind" fn disarm(callback: *mut c_void) {
            // SAFETY: it is its own argument.
            unsafe { (*callback.cast::<MemoryContextCallback>()).arg = std::ptr::null_mut() };
        }
        // SAFETY: a callback is unregistered by being run, and so this one is not registered.
        unsafe {
            (*self.0).func = Some(disarm);
            (*self.0).arg = self.0.cast();
            raw::MemoryContextRegisterResetCallback(context, self.0);
        }
    }
}
