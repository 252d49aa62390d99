//! The `JitContext` of an executor run, tied to a resource owner so that an abort releases it.

use std::time::Duration;

use jit_llvm::{Options, Timings};
use pgrx::pg_sys::{self, Datum, EState, JitContext, instr_time};

use super::raw;

/// The server frees this with `pfree`, after calling the provider's release callback.
#[repr(C)]
struct Allocation<T> {
    base: JitContext,
    #[cfg(since_pg17)]
    owner: pg_sys::ResourceOwner,
    payload: Option<Box<T>>,
}

/// An executor's `JitContext`, which carries a `T` of ours from the first time that one is needed.
pub struct Context<T> {
    allocation: *mut Allocation<T>,
    executor: *mut EState,
}

impl<T: Default> Context<T> {
    /// Can raise an ERROR.
    ///
    /// # Safety
    /// `executor` is live for as long as the result is used, and only ever given one `T`.
    pub unsafe fn of(executor: *mut EState) -> Self {
        // SAFETY: zeroes are a valid `Allocation`. It is in TopMemoryContext because on abort the
        // resource owner may be released after the executor's memory.
        unsafe {
            if (*executor).es_jit.is_null() {
                let owner = pg_sys::CurrentResourceOwner;
                reserve(owner);
                let size = size_of::<Allocation<T>>();
                let allocation = raw::MemoryContextAllocZero(pg_sys::TopMemoryContext, size)
                    .cast::<Allocation<T>>();
                (*allocation).base.flags = (*executor).es_jit_flags;
                remember(owner, allocation);
                (*executor).es_jit = allocation.cast();
            }
            Self { allocation: (*executor).es_jit.cast(), executor }
        }
    }

    /// Undoes [`Self::of`], and touches no executor memory.
    ///
    /// # Safety
    /// `context` was made by `of`, and the server is about to free it.
    pub unsafe fn release(context: *mut JitContext) -> Option<Box<T>> {
        let allocation = context.cast::<Allocation<T>>();
        // SAFETY: as the caller promises.
        unsafe {
            #[cfg(since_pg17)]
            if !(*allocation).owner.is_null() {
                raw::ResourceOwnerForget((*allocation).owner, Datum::from(context), &RESOURCE.0);
            }
            (*allocation).payload.take()
        }
    }

    pub fn payload(&mut self) -> &mut T {
        // SAFETY: the allocation lasts as long as the executor, and nothing that we do while
        // holding the reference runs another of its expressions.
        unsafe { (*self.allocation).payload.get_or_insert_default() }
    }

    fn has_flag(&self, flag: u32) -> bool {
        // SAFETY: the allocation lasts as long as the executor.
        unsafe { (*self.allocation).base.flags as u32 & flag != 0 }
    }

    /// What the plan's cost asked for.
    pub fn planned_options(&self) -> Options {
        Options {
            optimize: self.has_flag(pg_sys::PGJIT_OPT3),
            inline: self.has_flag(pg_sys::PGJIT_INLINE),
        }
    }

    /// Has EXPLAIN show more functions, and that some code was compiled with these options.
    pub fn count_functions(&mut self, count: usize, options: Options) {
        let flag = |wanted: bool, flag: u32| if wanted { flag as i32 } else { 0 };
        // SAFETY: both are live. Only EXPLAIN and new workers read the executor's flags from here on.
        unsafe {
            (*self.allocation).base.instr.created_functions += count;
            (*self.executor).es_jit_flags |= flag(options.optimize, pg_sys::PGJIT_OPT3)
                | flag(options.inline, pg_sys::PGJIT_INLINE);
        }
    }

    /// Has EXPLAIN show this time.
    pub fn count_time(&mut self, timings: Timings) {
        // SAFETY: the allocation lasts as long as the executor.
        let counters = unsafe { &mut (*self.allocation).base.instr };
        add(&mut counters.generation_counter, timings.generation);
        add(&mut counters.inlining_counter, timings.inlining);
        add(&mut counters.optimization_counter, timings.optimization);
        add(&mut counters.emission_counter, timings.emission);
    }
}

#[cfg(since_pg17)]
use raw::ResourceOwnerEnlarge as reserve;
#[cfg(not(since_pg17))]
use raw::ResourceOwnerEnlargeJIT as reserve;

#[cfg(not(since_pg17))]
unsafe fn remember<T>(owner: pg_sys::ResourceOwner, allocation: *mut Allocation<T>) {
    // SAFETY: room has been reserved. The server forgets the context itself.
    unsafe {
        (*allocation).base.resowner = owner;
        raw::ResourceOwnerRememberJIT(owner, Datum::from(allocation));
    }
}

#[cfg(since_pg17)]
unsafe fn remember<T>(owner: pg_sys::ResourceOwner, allocation: *mut Allocation<T>) {
    // SAFETY: room has been reserved.
    unsafe {
        (*allocation).owner = owner;
        raw::ResourceOwnerRemember(owner, Datum::from(allocation), &RESOURCE.0);
    }
}

#[cfg(since_pg17)]
struct Resource(pg_sys::ResourceOwnerDesc);

// SAFETY: it is constant, and points only to constants.
#[cfg(since_pg17)]
unsafe impl Sync for Resource {}

#[cfg(since_pg17)]
static RESOURCE: Resource = Resource(pg_sys::ResourceOwnerDesc {
    name: c"jit_provider context".as_ptr(),
    release_phase: pg_sys::ResourceReleasePhase::RESOURCE_RELEASE_BEFORE_LOCKS,
    release_priority: pg_sys::RELEASE_PRIO_JIT_CONTEXTS,
    ReleaseResource: Some(release_with_owner),
    DebugPrint: None,
});

#[cfg(since_pg17)]
unsafe extern "C-unwind" fn release_with_owner(context: Datum) {
    // SAFETY: `owner` lies at the same offset for every payload. An owner that is being released
    // has already forgotten the context.
    unsafe {
        (*context.cast_mut_ptr::<Allocation<()>>()).owner = std::ptr::null_mut();
        raw::jit_release_context(context.cast_mut_ptr());
    }
}

#[cfg(not(since_pg16))]
fn add(counter: &mut instr_time, time: Duration) {
    let sum = Duration::new(counter.tv_sec as u64, counter.tv_nsec as u32) + time;
    (counter.tv_sec, counter.tv_nsec) = (sum.as_secs() as i64, sum.subsec_nanos().into());
}

#[cfg(since_pg16)]
fn add(counter: &mut instr_time, time: Duration) {
    counter.ticks += time.as_nanos() as i64;
}
