//! A prepared call of an SQL function, and what can be told of the C function behind it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jit_program::builtins::{self, Builtin, Needs};
use jit_program::{Address, Library, Symbol};
use pgrx::pg_sys::{FunctionCallInfo, JSONBOID, JSONOID, Oid};

use super::cell::Cell;
use super::text::Collation;
use super::{raw, server};

/// A `FunctionCallInfo` of a live expression.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub fcinfo: Address,
    /// Not always the function's own code: SECURITY DEFINER and hooks put a wrapper here.
    pub function: Address,
    pub strict: bool,
    pub arity: usize,
    pub collation: Collation,
    oid: Oid,
    arguments: *mut pgrx::pg_sys::NullableDatum,
}

impl Call {
    /// # Safety
    /// `fcinfo` is initialised, and outlives the result.
    pub(super) unsafe fn new(fcinfo: FunctionCallInfo) -> Self {
        // SAFETY: the executor gives every call its `FmgrInfo`.
        unsafe {
            let info = &*(*fcinfo).flinfo;
            Self {
                fcinfo: fcinfo.into(),
                function: info.fn_addr.map_or(Address::NULL, |it| (it as *const ()).into()),
                strict: info.fn_strict,
                arity: (*fcinfo).nargs as usize,
                collation: Collation((*fcinfo).fncollation),
                oid: info.fn_oid,
                arguments: (*fcinfo).args.as_mut_ptr(),
            }
        }
    }

    pub fn is_same_function(&self, other: &Self) -> bool {
        (self.oid, self.collation.0) == (other.oid, other.collation.0)
    }

    /// Its name and argument types in SQL. Needs pgrx's guard.
    pub fn signature(&self) -> String {
        // SAFETY: the server gives a C string for any OID.
        unsafe { CStr::from_ptr(pgrx::pg_sys::format_procedure(self.oid)) }.to_string_lossy().into()
    }

    /// Where argument `index` is passed.
    pub fn argument(&self, index: usize) -> Cell {
        assert!(index < self.arity);
        // SAFETY: the call has room for its arguments.
        unsafe { Cell::nullable(self.arguments.add(index)) }
    }

    /// The cells of the arguments from `first` on.
    pub fn arguments(self, first: usize) -> impl Iterator<Item = Cell> {
        (first..self.arity).map(move |index| self.argument(index))
    }

    /// Calls the function. Can raise an ERROR.
    ///
    /// # Safety
    /// It takes two arguments of these types, needs nothing of an `FmgrInfo`, and gives no NULL.
    pub unsafe fn invoke(&self, a: usize, b: usize) -> usize {
        // SAFETY: as the caller promises.
        unsafe { raw::DirectFunctionCall2Coll(self.function, self.collation.0, a, b) }
    }

    /// The C name, if this is a function of the server under its own OID, which no user can
    /// replace. Our own wrapper of `numeric_avg_accum` counts as that.
    pub fn builtin_name(&self) -> Option<&'static str> {
        let (name, address) = builtin(self.oid)?;
        [address, raw::address!(jit_settled_accum)].contains(&self.function).then_some(name)
    }

    /// Its lowering outside an aggregate, if it has one that is exact here.
    pub fn lowering(&self) -> Option<&'static Builtin> {
        lowering(self.builtin_name().filter(|_| self.strict)?, self.collation)
    }

    /// A function of ours that is called in the same way, for one that takes any arguments.
    pub fn substitute(&self) -> Option<Address> {
        unsafe extern "C" {
            fn jit_can_build(call: Address, object_type: Oid) -> bool;
        }
        let (substitute, object_type) = match self.builtin_name()? {
            "text_concat" => (raw::address!(jit_concat), Oid::INVALID),
            "text_concat_ws" => (raw::address!(jit_concat_ws), Oid::INVALID),
            "json_build_object" => (raw::address!(jit_json_build_object), JSONOID),
            "jsonb_build_object" => (raw::address!(jit_jsonb_build_object), JSONBOID),
            _ => return None,
        };
        // SAFETY: the call is live, and so is its expression.
        unsafe { jit_can_build(self.fcinfo, object_type) }.then_some(substitute)
    }

    /// The name under which bitcode would have this function.
    pub fn symbol(&self) -> Option<Symbol> {
        thread_local! {
            /// The server never unloads a library, and asking the dynamic linker is slow.
            static KNOWN: RefCell<HashMap<Address, Option<Symbol>>> = RefCell::default();
        }
        match self.builtin_name() {
            Some(name) => Some(Symbol { library: None, name: name.into() }),
            None => KNOWN
                .with_borrow_mut(|known| {
                    known
                        .entry(self.function)
                        .or_insert_with(|| exported_symbol(self.function.word()))
                        .clone()
                })
                // The bitcode of a library that has been replaced is not that of the code we run.
                .filter(|symbol| {
                    symbol.library.iter().all(|library| stamp(&library.name) == Some(library.stamp))
                }),
        }
    }
}

/// The lowering of a strict function outside an aggregate, if it has one that is exact here.
pub fn lowering(name: &str, collation: Collation) -> Option<&'static Builtin> {
    builtins::find(name).filter(|builtin| match builtin.needs {
        Needs::Nothing | Needs::Collation => true,
        Needs::Deterministic | Needs::Pattern(..) => collation.is_determined(),
        Needs::ByteOrder => collation.orders_by_bytes(),
        Needs::KnownOrder => collation.orders_by_bytes() || collation.orders_by_alphabet(),
        Needs::Preloaded => collation.is_preloaded(),
        Needs::AsciiCase => collation.has_ascii_case(),
        Needs::Aggregate
        | Needs::AggregateByBytes
        | Needs::Subtotal
        | Needs::Moments
        | Needs::Cast => false,
    })
}

/// That of a cast by way of a C string, if one side is text. Such a cast passes no modifier.
pub fn lowering_of_cast(output: Call, input: Call) -> Option<&'static Builtin> {
    let name = match (output.builtin_name()?, input.builtin_name()?) {
        ("textout" | "varcharout", name) | (name, "textin" | "varcharin") => name,
        _ => return None,
    };
    builtins::find(name).filter(|builtin| builtin.needs == Needs::Cast)
}

/// The C name and the address of one of the server's own functions.
pub(super) fn builtin(oid: Oid) -> Option<(&'static str, Address)> {
    let oid = oid.to_u32() as usize;
    // SAFETY: the index has an entry up to the last OID, which is either `u16::MAX` or a position
    // in the table. All three are constants.
    unsafe {
        if oid > raw::fmgr_last_builtin_oid.to_u32() as usize {
            return None;
        }
        let index = *raw::fmgr_builtin_oid_index.as_ptr().add(oid);
        let entry = (index != u16::MAX).then(|| &*raw::fmgr_builtins.as_ptr().add(index.into()))?;
        Some((CStr::from_ptr(entry.name).to_str().ok()?, entry.function))
    }
}

/// Whether nobody can tell how often an operator is applied to this expression's values.
///
/// # Safety
/// The expression is a live node.
pub(super) unsafe fn operator_runs_only_c(operator: Oid, expr: *const pgrx::pg_sys::Expr) -> bool {
    unsafe extern "C-unwind" {
        fn jit_runs_only_c(function: Oid, argument: Oid) -> bool;
    }
    // SAFETY: as the caller promises. An operator that has been dropped raises no ERROR.
    unsafe { jit_runs_only_c(raw::get_opcode(operator), raw::exprType(expr)) }
}

/// Going by the address needs no catalog, and cannot be misled by one.
fn exported_symbol(address: usize) -> Option<Symbol> {
    let locate = |address: usize| {
        // SAFETY: `Dl_info` is plain data, which `dladdr` fills for any address that it knows.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as *const _, &mut info) != 0).then_some(info)
        }
    };
    let info = locate(address).filter(|info| info.dli_saddr as usize == address)?;
    // SAFETY: a symbol was found, so both are C strings of a loaded object.
    let (name, file) = unsafe { (CStr::from_ptr(info.dli_sname), CStr::from_ptr(info.dli_fname)) };
    let name = name.to_str().ok()?.to_owned();
    if info.dli_fbase == locate(raw::ProcessInterrupts as *const () as usize)?.dli_fbase {
        return Some(Symbol { library: None, name });
    }
    let path = Path::new(OsStr::from_bytes(file.to_bytes()));
    let replaced = format!("{} (deleted)", path.canonicalize().ok()?.display());
    if fs::read_to_string("/proc/self/maps").ok()?.contains(&replaced) {
        return None;
    }
    let library = path.strip_prefix(server::library_directory()).ok()?.with_extension("");
    Some(Symbol { library: Some(Library { stamp: stamp(&library)?, name: library }), name })
}

fn stamp(library: &Path) -> Option<[u64; 3]> {
    let file =
        server::library_directory().join(library).with_added_extension("so").metadata().ok()?;
    Some([file.ino(), file.mtime() as u64, file.mtime_nsec() as u64])
}
