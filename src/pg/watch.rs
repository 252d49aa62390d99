//! Tells when a node has been rescanned, or one of its memory contexts reset or deleted.

use std::ffi::c_void;

use jit_program::Address;
use pgrx::pg_sys::{EState, ExprContext, MemoryContext, MemoryContextCallback, PlanState};

use super::raw;

/// The callback's argument is set while it is registered.
#[derive(Clone, Copy)]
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

/// A [`ResetWatch`] that keeps to the memory of one `ExprContext`.
pub struct ContextWatch {
    context: MemoryContext,
    watch: ResetWatch,
}

impl ContextWatch {
    /// Can raise an ERROR.
    ///
    /// # Safety
    /// `context` is an `ExprContext` whose executor outlasts each use of the result.
    pub unsafe fn new(context: Address) -> Self {
        // SAFETY: as the caller promises.
        unsafe {
            let context = &*std::ptr::with_exposed_provenance::<ExprContext>(context.word());
            Self {
                context: context.ecxt_per_tuple_memory,
                watch: ResetWatch::new(context.ecxt_estate),
            }
        }
    }

    /// True if the memory has been reset since the last call, and on the first call.
    #[inline]
    pub fn has_been_reset(&mut self) -> bool {
        let has_been_reset = !self.watch.is_watching();
        if has_been_reset {
            // SAFETY: as promised to `new`.
            unsafe { self.watch.watch(self.context) };
        }
        has_been_reset
    }
}

/// `ExecReScan` runs the callbacks of a node's `ExprContext`, and then forgets them.
pub struct RescanWatch {
    context: *mut ExprContext,
    /// In the query's memory. Null until the first use.
    is_registered: *mut bool,
}

impl RescanWatch {
    /// `None` unless the parameter changes only before a rescan of the node. That holds for those
    /// of outer nodes and of InitPlans, but not for those that a SubPlan sets for each row.
    ///
    /// # Safety
    /// The node outlives the result.
    pub(super) unsafe fn of_parameter(node: *mut PlanState, id: usize) -> Option<Self> {
        // SAFETY: a node's state points to its plan.
        let (context, is_steady) = unsafe {
            ((*node).ps_ExprContext, raw::bms_is_member(id as i32, (*(*node).plan).allParam))
        };
        let watch = Self { context, is_registered: std::ptr::null_mut() };
        (is_steady && !context.is_null()).then_some(watch)
    }

    /// True if the node may have been rescanned since the last call, and on the first call. Can
    /// raise an ERROR.
    #[inline]
    pub fn has_rescanned(&mut self) -> bool {
        // SAFETY: the flag lasts as long as the node.
        let is_registered = unsafe { self.is_registered.as_ref() } == Some(&true);
        if !is_registered {
            self.register();
        }
        !is_registered
    }

    #[cold]
    fn register(&mut self) {
        unsafe extern "C-unwind" fn on_rescan(is_registered: *mut bool) {
            // SAFETY: the executor runs its contexts' callbacks before it frees its memory.
            unsafe { *is_registered = false };
        }
        // SAFETY: the context lasts as long as the node.
        unsafe {
            if self.is_registered.is_null() {
                let memory = (*self.context).ecxt_per_query_memory;
                self.is_registered = raw::MemoryContextAllocZero(memory, size_of::<bool>()).cast();
            }
            raw::RegisterExprContextCallback(self.context, on_rescan, self.is_registered);
            *self.is_registered = true;
        }
    }
}
