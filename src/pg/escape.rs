//! Calls of a plan node that can be abandoned from within. See `bitcode/escape_called.c`.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

use pgrx::pg_sys::{PlanState, TupleTableSlot};

use super::raw::Produce;

unsafe extern "C-unwind" {
    fn jit_call_escapably(
        function: Produce,
        node: *mut PlanState,
        point: *mut *mut c_void,
        slot: &mut *mut TupleTableSlot,
    ) -> bool;
    fn jit_escape(point: *mut c_void) -> !;
}

/// Leads out of the innermost call that has been made through it.
pub struct Escape(Cell<*mut c_void>);

impl Escape {
    pub fn new() -> Self {
        Self(Cell::new(ptr::null_mut()))
    }

    /// `None` if the call has been abandoned. Can raise an ERROR.
    ///
    /// # Safety
    /// As for a plain call of the function.
    #[inline]
    pub unsafe fn call(
        &self,
        function: Produce,
        node: *mut PlanState,
    ) -> Option<*mut TupleTableSlot> {
        let (outer, mut slot) = (self.0.get(), ptr::null_mut());
        // SAFETY: as the caller promises.
        let has_returned =
            unsafe { jit_call_escapably(function, node, self.0.as_ptr(), &mut slot) };
        self.0.set(outer);
        has_returned.then_some(slot)
    }

    /// # Safety
    /// A [`Self::call`] is under way, and no frame since owns anything or has a `PG_TRY`.
    pub unsafe fn leave(&self) -> ! {
        // SAFETY: as the caller promises.
        unsafe { jit_escape(self.0.get()) }
    }
}
