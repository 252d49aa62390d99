//! Links objects into this process with ORC's LLJIT, which inkwell does not wrap.
#![allow(unsafe_code)]

mod block;

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{self, NonNull};

use llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use llvm_sys::error::{
    LLVMConsumeError, LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage,
};
use llvm_sys::execution_engine::{
    LLVMCreateGDBRegistrationListener, LLVMCreatePerfJITEventListener,
};
use llvm_sys::orc2::ee::LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener;
use llvm_sys::orc2::lljit::*;
use llvm_sys::orc2::*;

use crate::{Error, target};

/// Who is told about linked code.
#[derive(Clone, Copy, Debug, Default)]
pub struct Listeners {
    /// gdb, through its JIT interface.
    pub debugger: bool,
    /// perf, through a jitdump file.
    pub profiler: bool,
}

impl Listeners {
    /// Whether anybody is.
    pub fn any(self) -> bool {
        self.debugger || self.profiler
    }
}

/// An LLJIT instance. It belongs to the thread that made it and lasts as long as the process.
#[derive(Clone, Copy, Debug)]
pub struct Linker(NonNull<LLVMOrcOpaqueLLJIT>);

/// An object in memory, held by a resource tracker. Dropping it frees the code.
#[derive(Debug)]
pub struct Linked {
    linker: Linker,
    tracker: LLVMOrcResourceTrackerRef,
}

impl Linker {
    /// Objects may refer to the process's exported symbols, and to `symbols`.
    pub fn new(symbols: &[(&str, usize)], listeners: Listeners) -> Result<Self, Error> {
        target::initialize()?;
        let mut jit = ptr::null_mut();
        // SAFETY: creating the JIT consumes the builder, and is the only time at which the
        // layer's creator runs and reads `listeners`.
        unsafe {
            let builder = LLVMOrcCreateLLJITBuilder();
            let data = (&raw const listeners).cast_mut().cast();
            LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, linking_layer, data);
            check(LLVMOrcCreateLLJIT(&mut jit, builder))?;
        }
        let linker = Self(NonNull::new(jit).ok_or_else(|| Error::refused("no LLJIT"))?);
        // SAFETY: the session lives as long as the JIT.
        unsafe {
            LLVMOrcExecutionSessionSetErrorReporter(linker.session(), discard, ptr::null_mut());
        }
        linker.define(symbols)?;
        Ok(linker)
    }

    /// Adds an object. It is relocated when one of its functions is first looked up.
    pub fn load(self, object: &[u8]) -> Result<Linked, Error> {
        // SAFETY: the JIT is live, and takes over the buffer, which holds its own copy.
        unsafe {
            let tracker = LLVMOrcJITDylibCreateResourceTracker(self.library());
            let linked = Linked { linker: self, tracker };
            let (start, name) = (object.as_ptr().cast(), c"jit_provider".as_ptr());
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(start, object.len(), name);
            check(LLVMOrcLLJITAddObjectFileWithRT(self.0.as_ptr(), tracker, buffer))?;
            Ok(linked)
        }
    }

    fn define(self, symbols: &[(&str, usize)]) -> Result<(), Error> {
        const FUNCTION: u8 = LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported as u8
            | LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsCallable as u8;
        let mut pairs = Vec::with_capacity(symbols.len());
        for &(name, address) in symbols {
            let name = CString::new(name).map_err(Error::refused)?;
            pairs.push(LLVMOrcCSymbolMapPair {
                // SAFETY: the JIT is live, and interning copies the name.
                Name: unsafe { LLVMOrcLLJITMangleAndIntern(self.0.as_ptr(), name.as_ptr()) },
                Sym: LLVMJITEvaluatedSymbol {
                    Address: address as u64,
                    Flags: LLVMJITSymbolFlags { GenericFlags: FUNCTION, TargetFlags: 0 },
                },
            });
        }
        // SAFETY: the unit takes over the interned names, and the library takes over the unit.
        unsafe {
            let unit = LLVMOrcAbsoluteSymbols(pairs.as_mut_ptr(), pairs.len());
            check(LLVMOrcJITDylibDefine(self.library(), unit))
        }
    }

    fn library(self) -> LLVMOrcJITDylibRef {
        // SAFETY: the JIT is never disposed of.
        unsafe { LLVMOrcLLJITGetMainJITDylib(self.0.as_ptr()) }
    }

    fn session(self) -> LLVMOrcExecutionSessionRef {
        // SAFETY: the JIT is never disposed of.
        unsafe { LLVMOrcLLJITGetExecutionSession(self.0.as_ptr()) }
    }
}

impl Linked {
    /// The address of one of the object's functions, valid until it is dropped.
    pub fn address(&self, name: &str) -> Result<usize, Error> {
        let name = CString::new(name).map_err(Error::refused)?;
        let mut address = 0;
        // SAFETY: the JIT is live, and only reads the name.
        unsafe { check(LLVMOrcLLJITLookup(self.linker.0.as_ptr(), &mut address, name.as_ptr())) }?;
        Ok(address as usize)
    }
}

impl Drop for Linked {
    fn drop(&mut self) {
        // SAFETY: we hold the only reference to the tracker, and give it up here.
        unsafe {
            // Code that cannot be removed is merely lost.
            drop(check(LLVMOrcResourceTrackerRemove(self.tracker)));
            LLVMOrcReleaseResourceTracker(self.tracker);
            // The names of the object's symbols would otherwise stay interned for ever.
            let names = LLVMOrcExecutionSessionGetSymbolStringPool(self.linker.session());
            LLVMOrcSymbolStringPoolClearDeadEntries(names);
        }
    }
}

/// RuntimeDyld, because the JITLink that LLJIT would pick takes no listeners.
extern "C" fn linking_layer(
    listeners: *mut c_void,
    session: LLVMOrcExecutionSessionRef,
    _triple: *const c_char,
) -> LLVMOrcObjectLayerRef {
    // SAFETY: `Linker::new` passes its `Listeners`. LLVM's listeners are static, and perf's is
    // null in a build without it.
    unsafe {
        let wanted = *listeners.cast::<Listeners>();
        let layer = block::layer(session);
        let debugger = wanted.debugger.then(|| LLVMCreateGDBRegistrationListener());
        let profiler = wanted.profiler.then(|| LLVMCreatePerfJITEventListener());
        for listener in debugger.into_iter().chain(profiler).filter(|each| !each.is_null()) {
            LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, listener);
        }
        layer
    }
}

/// The lookup that caused a reported error fails as well, so nothing need go to stderr.
extern "C" fn discard(_: *mut c_void, error: LLVMErrorRef) {
    // SAFETY: the reporter owns the error.
    unsafe { LLVMConsumeError(error) }
}

/// # Safety
/// `error` is null or an error that the caller owns.
unsafe fn check(error: LLVMErrorRef) -> Result<(), Error> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: taking the message consumes the error, and the message is ours to dispose of.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let reason = Error::refused(CStr::from_ptr(message).to_string_lossy());
        LLVMDisposeErrorMessage(message);
        Err(reason)
    }
}
