//! One block of the server's shared memory, which only a preloaded library can ask for.

use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use pgrx::{pg_guard, pg_sys};

struct Hooks {
    size: usize,
    created: fn(NonNull<u8>, usize),
    next_request: pg_sys::shmem_request_hook_type,
    next_startup: pg_sys::shmem_startup_hook_type,
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();

/// Whether the library is being loaded from `shared_preload_libraries`.
pub fn is_preloading() -> bool {
    // SAFETY: only the postmaster writes it, before it has children.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

/// The postmaster calls `created` with the block at start, and with a new one after a crash.
pub fn request(size: usize, created: fn(NonNull<u8>, usize)) {
    // SAFETY: hooks are chained while preloading, in the postmaster's only thread.
    HOOKS.get_or_init(|| unsafe {
        let next_request = (&raw mut pg_sys::shmem_request_hook).replace(Some(on_request));
        let next_startup = (&raw mut pg_sys::shmem_startup_hook).replace(Some(on_startup));
        Hooks { size, created, next_request, next_startup }
    });
}

#[pg_guard]
unsafe extern "C-unwind" fn on_request() {
    let Some(hooks) = HOOKS.get() else { return };
    // SAFETY: this is the hook from which requests are made.
    unsafe {
        hooks.next_request.inspect(|next| next());
        pg_sys::RequestAddinShmemSpace(hooks.size);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_startup() {
    let Some(hooks) = HOOKS.get() else { return };
    let mut existed = false;
    // SAFETY: the space was requested, and the postmaster has no child yet to race with.
    let block = unsafe {
        hooks.next_startup.inspect(|next| next());
        pg_sys::ShmemInitStruct(c"jit_provider".as_ptr(), hooks.size, &mut existed)
    };
    if let Some(block) = NonNull::new(block.cast()).filter(|_| !existed) {
        (hooks.created)(block, hooks.size);
    }
}

/// Makes the table of `bitcode/buffer.h`. Backends share it if the postmaster does that.
pub fn map_buffer_hints() {
    unsafe extern "C" {
        fn jit_map_buffer_hints();
    }
    // SAFETY: it only reads a setting, and maps memory.
    unsafe { jit_map_buffer_hints() }
}

/// A flag that this process shares with those that it forks.
pub fn inherited_flag() -> Option<&'static AtomicBool> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping of zeros, which is never unmapped.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), 1, access, flags, -1, 0);
        (page != libc::MAP_FAILED).then(|| &*page.cast())
    }
}
