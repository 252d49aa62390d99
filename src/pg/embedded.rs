//! What the build has made from the server's headers. See `build/`.

use enum_map::EnumMap;
use jit_program::{Abi, Datum, Position};
use jit_stencil::{Library, Refusal, Sequence};

use super::raw::address;

/// The layouts of `abi.c`.
pub static ABI: Abi = include!(concat!(env!("OUT_DIR"), "/abi.rs"));

/// The helpers of `bitcode/`, for optimised code to inline.
pub static BITCODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/embedded.bc"));

/// The same for other code to call: each symbol of `jit_program::Helper`, with its address.
pub fn helpers() -> Vec<(&'static str, usize)> {
    include!(concat!(env!("OUT_DIR"), "/helpers.rs"))
}

/// Copies and patches this build's stencils.
pub fn stitch(sequence: &Sequence) -> Result<Vec<u8>, Refusal> {
    #[allow(unused_imports, reason = "some processors have no stencils")]
    use jit_stencil::{Filling::*, Patch, Template};
    include!(concat!(env!("OUT_DIR"), "/stencils.rs")).stitch(sequence)
}

/// The words of the decimal for a numeric.
///
/// # Safety
/// It is a live numeric.
pub unsafe fn open_decimal(datum: Datum) -> [usize; 3] {
    unsafe extern "C" {
        fn jit_decimal_open(datum: Datum, is_null: usize, out: &mut [usize; 3]);
    }
    let mut words = [0; 3];
    // SAFETY: as the caller promises.
    unsafe { jit_decimal_open(datum, 0, &mut words) };
    words
}
