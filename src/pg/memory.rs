//! A memory context as a Rust allocator. What lies in it shows in `pg_backend_memory_contexts`,
//! and goes back to the system in whole blocks, which malloc's small chunks do not.

use std::alloc::Layout;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use allocator_api2::alloc::{AllocError, Allocator};
use pgrx::pg_sys::{self, MemoryContext, MemoryContextCallback};

use super::raw;

/// What `palloc` aligns to.
const CHUNK_ALIGNMENT: usize = pg_sys::MAXIMUM_ALIGNOF as usize;

/// `ALLOCSET_DEFAULT_SIZES`, for which the server keeps spare contexts.
const FIRST_BLOCK: usize = 8 << 10;
const LARGEST_BLOCK: usize = 8 << 20;

/// A context that is deleted when this is dropped. It is not below the query's, which an abort
/// may delete before it releases the `JitContext` that owns this.
pub struct OwnedContext(MemoryContext);

impl OwnedContext {
    /// Can raise an ERROR.
    pub fn new() -> Self {
        // SAFETY: the name is static, and TopMemoryContext outlasts every query.
        Self(unsafe {
            let (parent, name) = (pg_sys::TopMemoryContext, c"jit_provider".as_ptr());
            raw::AllocSetContextCreateInternal(parent, name, 0, FIRST_BLOCK, LARGEST_BLOCK)
        })
    }
}

impl Drop for OwnedContext {
    fn drop(&mut self) {
        // SAFETY: the context is ours alone, and has no callbacks that could raise.
        unsafe { raw::MemoryContextDelete(self.0) }
    }
}

// SAFETY: a block is valid until it is freed or the context is dropped. One that needs more
// alignment than a chunk has starts some way into its chunk, and the word before it says how far.
unsafe impl Allocator for OwnedContext {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let padding = if layout.align() > CHUNK_ALIGNMENT { layout.align() } else { 0 };
        let flags = (pg_sys::MCXT_ALLOC_NO_OOM | pg_sys::MCXT_ALLOC_HUGE) as i32;
        // SAFETY: with these flags the server raises nothing, for any size that a layout can have.
        // The offset is a multiple of the chunk's alignment, and at most the padding.
        unsafe {
            let chunk = raw::MemoryContextAllocExtended(self.0, layout.size() + padding, flags);
            let mut block = NonNull::new(chunk.cast::<u8>()).ok_or(AllocError)?;
            if padding > 0 {
                let offset = padding - block.addr().get() % padding;
                block = block.add(offset);
                block.cast::<usize>().sub(1).write(offset);
            }
            Ok(NonNull::slice_from_raw_parts(block, layout.size()))
        }
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the block came from `allocate`, with this layout.
        unsafe {
            let is_padded = layout.align() > CHUNK_ALIGNMENT;
            let offset = if is_padded { block.cast::<usize>().sub(1).read() } else { 0 };
            raw::pfree(block.sub(offset).as_ptr().cast());
        }
    }
}

/// A context for what one row allocates, which goes with its query. Can raise an ERROR.
///
/// # Safety
/// The executor is live.
pub unsafe fn for_rows(executor: *mut pg_sys::EState) -> MemoryContext {
    // SAFETY: as the caller promises, and the name is static.
    unsafe {
        let (parent, name) = ((*executor).es_query_cxt, c"jit_provider row".as_ptr());
        raw::AllocSetContextCreateInternal(parent, name, 0, FIRST_BLOCK, LARGEST_BLOCK)
    }
}

/// Runs `work` with another current context. After an ERROR, the server chooses one itself.
///
/// # Safety
/// The context is live.
#[inline]
pub unsafe fn within<T>(context: MemoryContext, work: impl FnOnce() -> T) -> T {
    // SAFETY: only the backend's own thread uses the variable.
    unsafe {
        let outer = (&raw mut pg_sys::CurrentMemoryContext).replace(context);
        let result = work();
        pg_sys::CurrentMemoryContext = outer;
        result
    }
}

/// The bytes that one hash table may take: `work_mem` times `hash_mem_multiplier`.
pub fn hash_limit() -> usize {
    // SAFETY: it only reads settings.
    unsafe { raw::get_hash_memory_limit() }
}

/// Has `work` run once the client's current message is done with, and its memory has been freed,
/// which includes a plan. A process without a client never runs it.
pub fn after_message(work: fn()) {
    unsafe extern "C-unwind" fn on_reset(work: *mut c_void) {
        // SAFETY: a callback runs before its context's memory is freed, and has been unregistered
        // by then. So it can do the reset itself, which leaves the server an empty context.
        unsafe {
            raw::MemoryContextReset(pg_sys::MessageContext);
            CALLBACK.func = None;
            std::mem::transmute::<*mut c_void, fn()>(work)();
        }
    }
    /// It has a function while it is registered.
    static mut CALLBACK: MemoryContextCallback =
        MemoryContextCallback { func: None, arg: ptr::null_mut(), next: ptr::null_mut() };

    // SAFETY: only the backend's own thread comes here.
    unsafe {
        if let (false, None) = (pg_sys::MessageContext.is_null(), CALLBACK.func) {
            CALLBACK.func = Some(on_reset);
            CALLBACK.arg = work as *mut c_void;
            raw::MemoryContextRegisterResetCallback(pg_sys::MessageContext, &raw mut CALLBACK);
        }
    }
}
