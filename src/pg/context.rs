//! An executor and its `JitContext`, which is tied to a resource owner so that an abort releases it.

use std::ffi::c_void;
use std::time::Duration;

use jit_llvm::{Options, Timings};
use pgrx::pg_sys::{self, Datum, EState, JitContext, PlanState, instr_time};

use super::raw;

/// A bit of a plan's `jitFlags` that the server does not use. Unlike a global, it does not reach
/// the queries that planning and starting the statement may run.
pub(super) const ONLY_SHOWN: i32 = 1 << 30;

/// The server frees this with `pfree`, after calling the provider's release callback.
#[repr(C)]
struct Context {
    base: JitContext,
    #[cfg(since_pg17)]
    owner: pg_sys::ResourceOwner,
    /// Null until the executor runs.
    root: *mut PlanState,
    /// A `Box` of ours, or null until one is needed.
    payload: *mut c_void,
}

/// An `EState`.
#[derive(Clone, Copy, Debug)]
pub struct Executor(*mut EState);

impl Executor {
    /// # Safety
    /// `executor` outlives the result, and its `JitContext` is ours if it has one.
    #[inline]
    pub unsafe fn new(executor: *mut EState) -> Self {
        Self(executor)
    }

    /// Runs `work` on its `JitContext`, if it has one.
    #[inline]
    fn with_context<T>(self, work: impl FnOnce(&mut Context) -> T) -> Option<T> {
        // SAFETY: as promised to `new`.
        unsafe { (*self.0).es_jit.cast::<Context>().as_mut() }.map(work)
    }

    /// Gives it a `JitContext`, unless it has one. Can raise an ERROR.
    #[inline]
    pub fn begin_jit(self) {
        // SAFETY: zeroes are a valid `Context`. It is in TopMemoryContext because on abort the
        // resource owner may be released after the executor's memory.
        unsafe {
            if (*self.0).es_jit.is_null() {
                let owner = pg_sys::CurrentResourceOwner;
                reserve(owner);
                let memory =
                    raw::MemoryContextAllocZero(pg_sys::TopMemoryContext, size_of::<Context>());
                let context = memory.cast::<Context>();
                (*context).base.flags = (*self.0).es_jit_flags;
                remember(owner, context);
                (*self.0).es_jit = context.cast();
            }
        }
    }

    /// What we keep for it, which is made at the first call. Can raise an ERROR.
    ///
    /// # Safety
    /// It is only ever asked for one `T`, and outlives the result.
    #[inline]
    pub unsafe fn payload<'a, T: Default>(self) -> &'a T {
        self.begin_jit();
        // SAFETY: the context has just been made sure of, and keeps the Box until `release`.
        unsafe {
            let payload = &raw mut (*(*self.0).es_jit.cast::<Context>()).payload;
            if (*payload).is_null() {
                *payload = Box::into_raw(Box::<T>::default()).cast();
            }
            &*(*payload).cast()
        }
    }

    /// # Safety
    /// [`Self::payload`] has been called for this `T`.
    #[inline]
    pub unsafe fn existing_payload<'a, T>(self) -> &'a T {
        // SAFETY: as the caller promises.
        unsafe { &*(*(*self.0).es_jit.cast::<Context>()).payload.cast() }
    }

    /// Its topmost node, once it runs.
    pub fn root(self) -> Option<*mut PlanState> {
        self.with_context(|context| context.root).filter(|root| !root.is_null())
    }

    /// Without a `JitContext` it has no expression of ours, which could ask for the root.
    #[inline]
    pub fn set_root(self, root: *mut PlanState) {
        self.with_context(|context| context.root = root);
    }

    #[inline]
    fn flags(self) -> i32 {
        // SAFETY: as promised to `new`.
        unsafe { (*self.0).es_jit_flags }
    }

    /// Whether it is the one that `jit_provider.explain()` has started.
    #[inline]
    pub fn is_only_shown(self) -> bool {
        self.flags() & ONLY_SHOWN != 0
    }

    /// Whether `jit_tuple_deforming` was on when its statement was planned.
    pub fn may_deform(self) -> bool {
        self.flags() as u32 & pg_sys::PGJIT_DEFORM != 0
    }

    /// What the plan's cost asked for.
    pub fn planned_options(self) -> Options {
        let flags = self.with_context(|context| context.base.flags).unwrap_or(self.flags()) as u32;
        Options {
            optimize: flags & pg_sys::PGJIT_OPT3 != 0,
            inline: flags & pg_sys::PGJIT_INLINE != 0,
        }
    }

    /// Has EXPLAIN show more functions, and that some code was compiled with these options.
    pub fn count_functions(self, count: usize, options: Options) {
        let flag = |wanted: bool, flag: u32| if wanted { flag as i32 } else { 0 };
        self.with_context(|context| context.base.instr.created_functions += count);
        // SAFETY: only EXPLAIN and new workers read the executor's flags from here on.
        unsafe {
            (*self.0).es_jit_flags |= flag(options.optimize, pg_sys::PGJIT_OPT3)
                | flag(options.inline, pg_sys::PGJIT_INLINE);
        }
    }

    /// Has EXPLAIN show this time.
    pub fn count_time(self, timings: Timings) {
        self.with_context(|Context { base: JitContext { instr, .. }, .. }| {
            add(&mut instr.generation_counter, timings.generation);
            add(&mut instr.inlining_counter, timings.inlining);
            add(&mut instr.optimization_counter, timings.optimization);
            add(&mut instr.emission_counter, timings.emission);
        });
    }
}

/// Undoes [`Executor::begin_jit`], and gives the payload. It touches no executor memory.
///
/// # Safety
/// `context` is ours, any payload is a `T`, and the server is about to free it.
pub unsafe fn release<T>(context: *mut JitContext) -> Option<Box<T>> {
    // SAFETY: as the caller promises.
    unsafe {
        let ours = &mut *context.cast::<Context>();
        #[cfg(since_pg17)]
        if !ours.owner.is_null() {
            raw::ResourceOwnerForget(ours.owner, Datum::from(context), &RESOURCE.0);
        }
        let payload = std::mem::take(&mut ours.payload);
        (!payload.is_null()).then(|| Box::from_raw(payload.cast()))
    }
}

#[cfg(since_pg17)]
use raw::ResourceOwnerEnlarge as reserve;
#[cfg(not(since_pg17))]
use raw::ResourceOwnerEnlargeJIT as reserve;

#[cfg(not(since_pg17))]
unsafe fn remember(owner: pg_sys::ResourceOwner, context: *mut Context) {
    // SAFETY: room has been reserved. The server forgets the context itself.
    unsafe {
        (*context).base.resowner = owner;
        raw::ResourceOwnerRememberJIT(owner, Datum::from(context));
    }
}

#[cfg(since_pg17)]
unsafe fn remember(owner: pg_sys::ResourceOwner, context: *mut Context) {
    // SAFETY: room has been reserved.
    unsafe {
        (*context).owner = owner;
        raw::ResourceOwnerRemember(owner, Datum::from(context), &RESOURCE.0);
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
    // SAFETY: an owner that is being released has already forgotten the context.
    unsafe {
        (*context.cast_mut_ptr::<Context>()).owner = std::ptr::null_mut();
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

#[cfg(since_pg18)]
impl Executor {
    /// Whether a provider has been at work for it.
    pub fn has_jit(self) -> bool {
        // SAFETY: the executor is live.
        unsafe { !(*self.0).es_jit.is_null() }
    }
}
