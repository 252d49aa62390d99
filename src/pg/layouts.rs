//! Whether the server's structs are those that we were built for.

use std::ffi::{CStr, c_char};

unsafe extern "C-unwind" {
    safe fn jit_can_probe_layouts() -> bool;
    safe fn jit_probe_layouts() -> *const c_char;
}

pub fn can_probe_layouts() -> bool {
    jit_can_probe_layouts()
}

/// How the server's structs compare with those that we were built for.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Layouts {
    Alike,
    Unlike(&'static str),
    Unknown,
}

/// See `bitcode/layout_probe_called.c`. Can raise an ERROR.
pub fn probe_layouts() -> Layouts {
    let name = jit_probe_layouts();
    // SAFETY: it is NULL or a literal.
    match (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_str()) {
        Some(Ok("")) => Layouts::Alike,
        Some(Ok(name)) => Layouts::Unlike(name),
        _ => Layouts::Unknown,
    }
}
