//! A memory manager for RuntimeDyld that keeps each object in one block.
//!
//! LLVM's own maps every section by itself, and a large process can put them further apart than
//! their relocations reach: 4 GB on AArch64, and 2 GB on x86-64.

use std::ffi::{c_char, c_uint, c_void};
use std::ptr;

use llvm_sys::orc2::ee::LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks;
use llvm_sys::orc2::{LLVMOrcExecutionSessionRef, LLVMOrcObjectLayerRef};
use llvm_sys::prelude::LLVMBool;
use memmap2::MmapMut;

/// Several times the largest object. Only the pages that are written take memory.
const BLOCK_BYTES: usize = 16 << 20;

/// Generated code has no variables, so all of a block ends up executable and none of it writable.
struct Block {
    memory: Option<MmapMut>,
    used: usize,
}

/// # Safety
/// `session` is live, and outlasts the layer.
pub(super) unsafe fn layer(session: LLVMOrcExecutionSessionRef) -> LLVMOrcObjectLayerRef {
    extern "C" fn nothing(_: *mut c_void) {}
    // SAFETY: the callbacks are static, and share no state.
    unsafe {
        LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
            session,
            ptr::null_mut(),
            create,
            nothing,
            allocate,
            allocate_data,
            finalize,
            Some(destroy),
        )
    }
}

extern "C" fn create(_: *mut c_void) -> *mut c_void {
    let block = Block { memory: MmapMut::map_anon(BLOCK_BYTES).ok(), used: 0 };
    Box::into_raw(Box::new(block)).cast()
}

extern "C" fn allocate(
    block: *mut c_void,
    size: usize,
    alignment: c_uint,
    _section: c_uint,
    _name: *const c_char,
) -> *mut u8 {
    // SAFETY: LLVM passes what `create` gave, on the thread that links the object.
    let block = unsafe { &mut *block.cast::<Block>() };
    let start = block.used.next_multiple_of(alignment.max(1) as usize);
    block.used = start + size;
    let section = block.memory.as_mut().and_then(|memory| memory.get_mut(start..block.used));
    section.map_or(ptr::null_mut(), <[u8]>::as_mut_ptr)
}

extern "C" fn allocate_data(
    block: *mut c_void,
    size: usize,
    alignment: c_uint,
    section: c_uint,
    name: *const c_char,
    _is_read_only: LLVMBool,
) -> *mut u8 {
    allocate(block, size, alignment, section, name)
}

/// True is a failure. Linux updates the instruction cache when a page first becomes executable.
extern "C" fn finalize(block: *mut c_void, message: *mut *mut c_char) -> LLVMBool {
    // SAFETY: as in `allocate`. Nothing writes to the block from here on, and LLVM frees a message.
    unsafe {
        let Block { memory: Some(memory), used } = &mut *block.cast::<Block>() else { return 1 };
        let access = libc::PROT_READ | libc::PROT_EXEC;
        let failed = libc::mprotect(memory.as_mut_ptr().cast(), *used, access) != 0;
        if failed {
            *message = libc::strdup(c"the system refuses executable memory".as_ptr());
        }
        failed.into()
    }
}

extern "C" fn destroy(block: *mut c_void) {
    // SAFETY: this is LLVM's last use of what `create` gave.
    drop(unsafe { Box::from_raw(block.cast::<Block>()) });
}
