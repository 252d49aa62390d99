//! Keeps LLVM's ways of ending the process, and our own panics, from doing so.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Once;

use cee_scape::{JmpBuf, call_with_setjmp, longjmp};
use inkwell::context::Context;
use llvm_sys::core::LLVMContextSetDiagnosticHandler;
use llvm_sys::error_handling::LLVMInstallFatalErrorHandler;
use llvm_sys::prelude::LLVMDiagnosticInfoRef;

use crate::Error;

thread_local! {
    static ESCAPE: Cell<JmpBuf> = const { Cell::new(ptr::null()) };
    static REASON: Cell<String> = const { Cell::new(String::new()) };
}

unsafe extern "C" {
    /// `llvm::install_bad_alloc_error_handler`, which the C interface lacks.
    #[link_name = "_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_"]
    fn install_bad_alloc_handler(
        handler: extern "C" fn(*mut c_void, *const c_char, bool),
        data: *mut c_void,
    );
}

/// Runs `work`, turning a panic or a fatal error of LLVM into an [`Error::Aborted`].
///
/// LLVM exits if its fatal error handler returns, and is built without exceptions, so the handler
/// jumps back here. Nothing in between is dropped: `work` must hold no lock while it calls LLVM.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    static HANDLERS: Once = Once::new();
    // SAFETY: each handler is installed once, in our private copy of LLVM.
    HANDLERS.call_once(|| unsafe {
        LLVMInstallFatalErrorHandler(Some(on_fatal_error));
        install_bad_alloc_handler(on_bad_alloc, ptr::null_mut());
    });
    let outer = ESCAPE.get();
    let mut outcome = None;
    call_with_setjmp(|escape| {
        ESCAPE.set(escape);
        outcome = Some(catch_unwind(AssertUnwindSafe(work)));
        0
    });
    ESCAPE.set(outer);
    match outcome {
        Some(Ok(result)) => result,
        Some(Err(panic)) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
            Err(Error::Aborted(format!("panic: {text}")))
        }
        None => Err(Error::Aborted(REASON.take())),
    }
}

extern "C" fn on_fatal_error(reason: *const c_char) {
    let escape = ESCAPE.get();
    if !escape.is_null() {
        // SAFETY: LLVM passes a C string, and `escape` belongs to a `contain` up this stack.
        unsafe {
            REASON.set(format!("LLVM: {}", CStr::from_ptr(reason).to_string_lossy()));
            longjmp(escape, 1);
        }
    }
}

extern "C" fn on_bad_alloc(_: *mut c_void, reason: *const c_char, _: bool) {
    on_fatal_error(reason);
}

/// A context in which a failed call only returns its failure. By default LLVM exits.
pub(crate) fn quiet_context() -> Context {
    extern "C" fn ignore(_: LLVMDiagnosticInfoRef, _: *mut c_void) {}
    let context = Context::create();
    // SAFETY: the context is live, and the handler reads none of its arguments.
    unsafe { LLVMContextSetDiagnosticHandler(context.raw(), Some(ignore), ptr::null_mut()) };
    context
}

#[cfg(test)]
mod tests {
    use inkwell::passes::PassBuilderOptions;

    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let outcome = contain::<()>(|| panic!("out of {}", "luck"));
        assert!(matches!(outcome, Err(Error::Aborted(reason)) if reason == "panic: out of luck"));
    }

    #[test]
    fn a_fatal_error_of_llvm_becomes_an_error_each_time() {
        for _ in 0..2 {
            let outcome = contain(|| {
                let context = quiet_context();
                let module = context.create_module("broken");
                let function =
                    module.add_function("f", context.void_type().fn_type(&[], false), None);
                context.append_basic_block(function, "without_terminator");
                let machine = crate::target::machine(false)?;
                module
                    .run_passes("verify", &machine, PassBuilderOptions::create())
                    .map_err(Error::refused)
            });
            assert!(matches!(outcome, Err(Error::Aborted(reason)) if reason.contains("Broken")));
        }
    }
}
