//! The LLVM context of one compilation.
#![allow(unsafe_code)]

use std::ffi::c_void;

use inkwell::context::Context;
use llvm_sys::core::LLVMContextSetDiagnosticHandler;
use llvm_sys::prelude::LLVMDiagnosticInfoRef;

/// A context in which a failed call only returns its failure. By default LLVM exits.
pub(crate) fn quiet_context() -> Context {
    extern "C" fn ignore(_: LLVMDiagnosticInfoRef, _: *mut c_void) {}
    let context = Context::create();
    // SAFETY: the context is live, and the handler reads none of its arguments.
    unsafe { LLVMContextSetDiagnosticHandler(context.raw(), Some(ignore), std::ptr::null_mut()) };
    context
}
