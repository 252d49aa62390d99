//! Keeps LLVM's ways of ending the process, and our own panics, from doing so.
//!
//! LLVM exits if its handler of fatal errors returns, and is built without exceptions. Its globals
//! may point into the frames that are left behind, or be locked. So after one fatal error LLVM is
//! lost to this process, and a thread that can be spared never leaves the handler.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::OnceLock;

use cee_scape::{JmpBuf, call_with_setjmp, longjmp};
use inkwell::context::Context;
use inkwell::passes::PassBuilderOptions;
use llvm_sys::core::LLVMContextSetDiagnosticHandler;
use llvm_sys::error_handling::LLVMInstallFatalErrorHandler;
use llvm_sys::prelude::LLVMDiagnosticInfoRef;

use crate::Error;

#[derive(Clone, Copy)]
struct Escape {
    to: JmpBuf,
    /// Whether frames of LLVM's may be in the way.
    crosses_llvm: bool,
}

type LastWords = Box<dyn FnOnce(Error)>;

thread_local! {
    static ESCAPE: Cell<Option<Escape>> = const { Cell::new(None) };
    static LAST_WORDS: Cell<Option<LastWords>> = const { Cell::new(None) };
}

static LOSS: OnceLock<Error> = OnceLock::new();

unsafe extern "C" {
    /// `llvm::install_bad_alloc_error_handler`, which the C interface lacks.
    #[link_name = "_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_"]
    fn install_bad_alloc_handler(
        handler: extern "C" fn(*mut c_void, *const c_char, bool),
        data: *mut c_void,
    );
    #[link_name = "_ZSt15set_new_handlerPFvvE"]
    fn set_new_handler(handler: NewHandler) -> Option<NewHandler>;
}

unsafe extern "C-unwind" {
    #[link_name = "_ZSt17__throw_bad_allocv"]
    fn throw_bad_alloc() -> !;
}

/// What C++ calls when `new` has no memory. There is one for the whole process.
type NewHandler = extern "C-unwind" fn();

static OTHER_NEW_HANDLER: OnceLock<Option<NewHandler>> = OnceLock::new();

/// The error that has ended all use of LLVM in this process, if one has.
pub fn loss() -> Option<&'static Error> {
    LOSS.get()
}

/// Has this thread, if it meets a fatal error from now on, call `words` and then sleep for ever.
pub fn set_last_words(words: Option<LastWords>) {
    LAST_WORDS.set(words);
}

/// Runs `work`, turning a panic, a fatal error of LLVM or a failed allocation into an error.
/// After the last two nothing is dropped: `work` must hold no lock while it calls LLVM.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    // SAFETY: each handler is installed once. The first two are those of our private copy of LLVM.
    OTHER_NEW_HANDLER.get_or_init(|| unsafe {
        LLVMInstallFatalErrorHandler(Some(on_fatal_error));
        install_bad_alloc_handler(on_bad_alloc, ptr::null_mut());
        set_new_handler(on_failed_new)
    });
    loss().cloned().map_or(Ok(()), Err)?;
    match escapable(true, work) {
        Some(Ok(result)) => result,
        Some(Err(panic)) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
            Err(Error::Aborted(format!("panic: {text}")))
        }
        None => Err(loss().cloned().expect("only a loss jumps here")),
    }
}

/// For work that never calls LLVM, and that its input can make panic or ask for any memory.
pub(crate) fn distrust<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    escapable(false, work)?.ok()?
}

fn escapable<T>(crosses_llvm: bool, work: impl FnOnce() -> T) -> Option<std::thread::Result<T>> {
    let (outer, mut outcome) = (ESCAPE.get(), None);
    call_with_setjmp(|to| {
        ESCAPE.set(Some(Escape { to, crosses_llvm }));
        outcome = Some(catch_unwind(AssertUnwindSafe(work)));
        0
    });
    ESCAPE.set(outer);
    outcome
}

/// Returns only if this thread has no escape.
fn abandon(error: Error) {
    let Some(Escape { to, crosses_llvm }) = ESCAPE.get() else { return };
    if crosses_llvm {
        lose_llvm(error);
    }
    // SAFETY: the escape is that of a frame up this stack.
    unsafe { longjmp(to, 1) }
}

fn lose_llvm(error: Error) {
    LOSS.get_or_init(|| error.clone());
    if let Some(words) = LAST_WORDS.take() {
        // They may run out of memory themselves.
        LAST_WORDS.set(Some(Box::new(drop)));
        words(error);
        loop {
            std::thread::park();
        }
    }
}

extern "C" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    abandon(Error::Aborted(format!("LLVM: {reason}")));
}

/// Ends the compilation or the link that this thread is in. Returns only if it is in none.
pub fn abandon_for_lack_of_memory() {
    abandon(Error::OutOfMemory);
}

extern "C" fn on_bad_alloc(_: *mut c_void, _reason: *const c_char, _: bool) {
    abandon_for_lack_of_memory();
}

/// Any other library's `new` goes on as it would have without us.
extern "C-unwind" fn on_failed_new() {
    abandon_for_lack_of_memory();
    match OTHER_NEW_HANDLER.get() {
        Some(Some(handler)) => handler(),
        // SAFETY: a handler may throw this, and our frame owns nothing.
        _ => unsafe { throw_bad_alloc() },
    }
}

/// A context in which a failed call only returns its failure. By default LLVM exits.
pub(crate) fn quiet_context() -> Context {
    extern "C" fn ignore(_: LLVMDiagnosticInfoRef, _: *mut c_void) {}
    let context = Context::create();
    // SAFETY: the context is live, and the handler reads none of its arguments.
    unsafe { LLVMContextSetDiagnosticHandler(context.raw(), Some(ignore), ptr::null_mut()) };
    context
}

/// A way for a compilation to go wrong, for tests.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Fault {
    /// A bug of ours.
    Panic,
    /// One of LLVM's calls of `report_fatal_error`.
    FatalError,
}

impl Fault {
    pub(crate) fn strike(self) -> Result<(), Error> {
        assert!(self != Self::Panic, "as jit_provider.fault asks");
        let context = quiet_context();
        let module = context.create_module("broken");
        let function = module.add_function("f", context.void_type().fn_type(&[], false), None);
        context.append_basic_block(function, "without_terminator");
        let machine = crate::target::machine(false)?;
        module.run_passes("verify", &machine, PassBuilderOptions::create()).map_err(Error::refused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loss would end the other tests of this process, and is left to those with a server.
    #[test]
    fn a_panic_becomes_an_error_and_loses_nothing() {
        let outcome = contain(|| Fault::Panic.strike());
        assert!(matches!(outcome, Err(Error::Aborted(reason)) if reason.starts_with("panic: as")));
        assert!(contain(|| Ok(())).is_ok());
    }
}
