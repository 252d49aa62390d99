//! The jobs that wait, and the thread that does them.
//!
//! A thread exists only while it has work. A backend does not wait for it at exit, so LLVM's
//! globals must outlast `exit()`: see [`__wrap___cxa_atexit`].
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use jit_llvm::Request;

use super::{Job, Urgency};
use crate::stats::Fallback;

/// LLVM recurses on the size of its input. Only the pages that it touches cost memory, and glibc
/// keeps a stack of this size for the next thread.
const STACK_BYTES: usize = 32 << 20;
/// On a machine whose cores are all busy, background compilation gets a tenth of one.
const BACKGROUND_NICENESS: c_int = 10;

pub struct Queue(Mutex<QueueState>);

struct QueueState {
    waiting: VecDeque<(Arc<Job>, Request)>,
    has_thread: bool,
}

impl Queue {
    pub const fn new() -> Self {
        Self(Mutex::new(QueueState { waiting: VecDeque::new(), has_thread: false }))
    }

    fn state(&self) -> MutexGuard<'_, QueueState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn length(&self) -> usize {
        self.state().waiting.len()
    }

    pub fn push(&'static self, job: Arc<Job>, request: Request) {
        let mut state = self.state();
        if !state.has_thread {
            let urgency = job.urgency;
            if let Err(error) = spawn_without_signals(move || self.drain(urgency)) {
                return job.finish(Err((Fallback::NoThread, error.to_string())));
            }
            state.has_thread = true;
        }
        state.waiting.push_back((job, request));
    }

    fn drain(&self, urgency: Urgency) {
        if urgency == Urgency::Background {
            // SAFETY: on Linux this concerns the calling thread alone.
            unsafe { libc::nice(BACKGROUND_NICENESS) };
        }
        while let Some((job, request)) = self.next() {
            // The query that waited for it has been cancelled.
            let abandoned = urgency == Urgency::Awaited && Arc::strong_count(&job) == 1;
            if !abandoned && jit_llvm::loss().is_none() {
                job.run(&request);
            }
        }
    }

    fn next(&self) -> Option<(Arc<Job>, Request)> {
        let mut state = self.state();
        let next = state.waiting.pop_front();
        state.has_thread = next.is_some();
        next
    }
}

/// The server's signal handlers must run on its own thread. A new thread inherits our mask.
fn spawn_without_signals(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let (mut all, mut usual) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), usual.as_mut_ptr());
        let spawned =
            thread::Builder::new().name("jit_provider".into()).stack_size(STACK_BYTES).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, usual.as_ptr(), std::ptr::null_mut());
        spawned.map(drop)
    }
}

/// The build has this library's calls of `__cxa_atexit` come here, so that the destructors of
/// LLVM's globals are never registered. Other libraries' exit handlers run as ever.
#[unsafe(no_mangle)]
extern "C" fn __wrap___cxa_atexit(
    _destructor: *const c_void,
    _object: *mut c_void,
    _library: *mut c_void,
) -> c_int {
    0
}
