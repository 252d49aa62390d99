//! A bitcode module that is read only as far as it is used.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr;

use inkwell::context::AsContextRef;
use inkwell::module::Module;
use inkwell::values::{AsValueRef, InstructionValue};
use llvm_sys::LLVMLinkage::{LLVMAppendingLinkage, LLVMExternalLinkage, LLVMInternalLinkage};
use llvm_sys::bit_reader::LLVMGetBitcodeModuleInContext2;
use llvm_sys::core::*;
use llvm_sys::debuginfo::LLVMStripModuleDebugInfo;
use llvm_sys::linker::LLVMLinkModules2;
use llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};
use llvm_sys::{LLVMOpcode, LLVMUnnamedAddr, LLVMVisibility};

use super::exports::Exports;

/// Any value of a [`Source`]. inkwell's wrappers do not reach operands of constants.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct Node<'source>(LLVMValueRef, std::marker::PhantomData<&'source Source>);

/// What a [`Node`] is.
pub(super) enum Kind {
    Function,
    Variable,
    /// An alias, an ifunc, a block's address or inline assembly.
    Exotic,
    /// An expression or an aggregate, which may hold the addresses of globals.
    Constant,
    /// An instruction, an argument, a block or metadata.
    Local,
}

pub(super) struct Source(LLVMModuleRef);

// SAFETY, for every block in this file: a Source owns its module until it is linked or dropped,
// and a Node borrows its Source, so each reference that LLVM is given is live. Methods that suit
// only functions or variables say so, and are called after `kind`.
#[expect(clippy::undocumented_unsafe_blocks, reason = "one invariant, stated above")]
impl Source {
    /// Reads a module's declarations into the context of `destination`.
    pub fn open<'ctx>(context: impl AsContextRef<'ctx>, bytes: &[u8]) -> Option<Self> {
        let mut module = ptr::null_mut();
        unsafe {
            let (start, name) = (bytes.as_ptr().cast(), c"bitcode".as_ptr());
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(start, bytes.len(), name);
            // The module takes over the buffer only if there is one.
            if LLVMGetBitcodeModuleInContext2(context.as_ctx_ref(), buffer, &mut module) != 0 {
                LLVMDisposeMemoryBuffer(buffer);
                return None;
            }
        }
        Some(Self(module))
    }

    pub fn function(&self, name: &str) -> Option<Node<'_>> {
        Node::new(unsafe { LLVMGetNamedFunction(self.0, CString::new(name).ok()?.as_ptr()) })
    }

    /// Reads a function's body and gives its instructions.
    pub fn instructions<'a>(&'a self, function: Node<'a>) -> Vec<Node<'a>> {
        unsafe {
            // The C interface reads a body for no other reason than to run passes on it.
            let passes = LLVMCreateFunctionPassManagerForModule(self.0);
            LLVMRunFunctionPassManager(passes, function.0);
            LLVMDisposePassManager(passes);
            chain(LLVMGetFirstBasicBlock(function.0), LLVMGetNextBasicBlock)
                .flat_map(|block| chain(LLVMGetFirstInstruction(block), LLVMGetNextInstruction))
                .filter_map(Node::new)
                .collect()
        }
    }

    /// Makes every body read so far refer to the process's own instance of a global. The
    /// declaration is a new one, because the old is marked as being near the code.
    pub fn redeclare(&self, global: Node<'_>) {
        let name = CString::new(global.name()).unwrap_or_default();
        unsafe {
            LLVMSetValueName2(global.0, c"".as_ptr(), 0);
            let ty = LLVMGlobalGetValueType(global.0);
            let fresh = if matches!(global.kind(), Kind::Function) {
                LLVMAddFunction(self.0, name.as_ptr(), ty)
            } else {
                LLVMAddGlobal(self.0, ty, name.as_ptr())
            };
            if matches!(global.kind(), Kind::Function) {
                copy_attributes(global.0, fresh);
            }
            LLVMReplaceAllUsesWith(global.0, fresh);
        }
    }

    /// Moves `roots`, under new names, and the definitions that they refer to into `destination`.
    pub fn link_into(self, destination: &Module<'_>, roots: &[(String, String)]) -> bool {
        let roots: Vec<_> =
            roots.iter().filter_map(|(old, new)| Some((self.function(old)?.0, new))).collect();
        unsafe {
            let variables: Vec<_> = chain(LLVMGetFirstGlobal(self.0), LLVMGetNextGlobal).collect();
            let functions = chain(LLVMGetFirstFunction(self.0), LLVMGetNextFunction);
            let aliases = chain(LLVMGetFirstGlobalAlias(self.0), LLVMGetNextGlobalAlias);
            for global in functions.chain(aliases).chain(variables) {
                if LLVMGetLinkage(global) == LLVMAppendingLinkage {
                    // Lists of constructors and the like, which the linker always takes.
                    LLVMDeleteGlobal(global);
                } else if LLVMIsDeclaration(global) == 0 {
                    // The linker takes an internal definition only if something refers to it.
                    LLVMSetLinkage(global, LLVMInternalLinkage);
                }
            }
            for (root, name) in roots {
                LLVMSetValueName2(root, name.as_ptr().cast(), name.len());
                LLVMSetLinkage(root, LLVMExternalLinkage);
                LLVMSetVisibility(root, LLVMVisibility::LLVMDefaultVisibility);
            }
            LLVMStripModuleDebugInfo(self.0);
            // Linking consumes the source, whether it succeeds or not.
            let source = std::mem::ManuallyDrop::new(self).0;
            LLVMLinkModules2(destination.as_mut_ptr(), source) == 0
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and no Node outlives the borrow.
        unsafe { LLVMDisposeModule(self.0) }
    }
}

#[expect(clippy::undocumented_unsafe_blocks, reason = "the invariant stated on Source")]
impl Node<'_> {
    fn new(value: LLVMValueRef) -> Option<Self> {
        (!value.is_null()).then_some(Self(value, std::marker::PhantomData))
    }

    pub fn kind(self) -> Kind {
        let is = |test: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef| {
            !unsafe { test(self.0) }.is_null()
        };
        if is(LLVMIsAFunction) {
            Kind::Function
        } else if is(LLVMIsAGlobalVariable) {
            Kind::Variable
        } else if is(LLVMIsAGlobalValue) || is(LLVMIsABlockAddress) || is(LLVMIsAInlineAsm) {
            Kind::Exotic
        } else if is(LLVMIsAConstant) {
            Kind::Constant
        } else {
            Kind::Local
        }
    }

    pub fn name(self) -> String {
        let mut length = 0;
        let start = unsafe { LLVMGetValueName2(self.0, &mut length) };
        unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
    }

    /// For an instruction, a constant, or a variable, whose operand is its initialiser.
    pub fn operands(self) -> impl DoubleEndedIterator<Item = Self> {
        let count = unsafe { LLVMGetNumOperands(self.0) }.max(0) as u32;
        (0..count).filter_map(move |index| Self::new(unsafe { LLVMGetOperand(self.0, index) }))
    }

    /// Whether this is a call, whose last operand is then what it calls.
    pub fn is_call(self) -> bool {
        !unsafe { LLVMIsACallInst(self.0) }.is_null()
    }

    pub fn multiplies_floats(self) -> bool {
        unsafe {
            !LLVMIsABinaryOperator(self.0).is_null()
                && LLVMGetInstructionOpcode(self.0) == LLVMOpcode::LLVMFMul
        }
    }

    /// For a global.
    pub fn is_defined(self) -> bool {
        unsafe { LLVMIsDeclaration(self.0) == 0 }
    }

    /// For a global: whether a backend has it under its name, for linked code to share.
    pub fn is_exported(self, exports: &Exports) -> bool {
        let is_public = unsafe {
            LLVMGetLinkage(self.0) == LLVMExternalLinkage
                && LLVMGetVisibility(self.0) == LLVMVisibility::LLVMDefaultVisibility
        };
        is_public && exports.has(&self.name())
    }

    /// For a variable.
    pub fn is_thread_local(self) -> bool {
        unsafe { LLVMIsThreadLocal(self.0) != 0 }
    }

    /// For a variable: whether it never changes and nothing compares its address.
    pub fn is_copyable(self) -> bool {
        unsafe {
            self.is_defined()
                && LLVMIsGlobalConstant(self.0) != 0
                && LLVMGetUnnamedAddress(self.0) != LLVMUnnamedAddr::LLVMNoUnnamedAddr
        }
    }

    /// For a function.
    pub fn has_attribute(self, name: &str) -> bool {
        let index = llvm_sys::LLVMAttributeFunctionIndex;
        unsafe {
            let kind = LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len());
            !LLVMGetEnumAttributeAtIndex(self.0, index, kind).is_null()
        }
    }
}

/// Not by its opcode, of which a newer LLVM has some that our bindings lack.
pub(super) fn is_call(instruction: InstructionValue<'_>) -> bool {
    Node::new(instruction.as_value_ref()).is_some_and(Node::is_call)
}

/// Keeps `noreturn`, `cold` and how narrow arguments are extended.
///
/// # Safety
/// Both are live functions of one type.
unsafe fn copy_attributes(from: LLVMValueRef, to: LLVMValueRef) {
    // SAFETY: LLVM writes as many attributes as it has just counted.
    unsafe {
        for index in (0..=LLVMCountParams(from)).chain([llvm_sys::LLVMAttributeFunctionIndex]) {
            let count = LLVMGetAttributeCountAtIndex(from, index) as usize;
            let mut attributes = vec![ptr::null_mut(); count];
            LLVMGetAttributesAtIndex(from, index, attributes.as_mut_ptr());
            attributes.into_iter().for_each(|each| LLVMAddAttributeAtIndex(to, index, each));
        }
    }
}

/// Follows one of LLVM's intrusive lists.
///
/// # Safety
/// `first` is null or a live element, and each element stays live until the next is taken.
unsafe fn chain<T>(
    first: *mut T,
    next: unsafe extern "C" fn(*mut T) -> *mut T,
) -> impl Iterator<Item = *mut T> {
    let present = |element: *mut T| (!element.is_null()).then_some(element);
    // SAFETY: as the caller promises.
    std::iter::successors(present(first), move |&element| present(unsafe { next(element) }))
}
