//! The two forms of the helpers in `bitcode/`.
#![expect(clashing_extern_declarations, reason = "`compiled` takes only addresses")]

use super::raw::address;

/// For optimised code to inline.
pub static BITCODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/embedded.bc"));

/// For other code to call: each symbol of `jit_program::Helper`, with its address.
pub fn compiled() -> Vec<(&'static str, usize)> {
    include!(concat!(env!("OUT_DIR"), "/helpers.rs"))
}

/// The decimal for a numeric literal.
pub fn open_decimal(datum: usize) -> [usize; 3] {
    unsafe extern "C" {
        fn jit_decimal_open(datum: usize, is_null: usize, out: &mut [usize; 3]);
    }
    let mut words = [0; 3];
    // SAFETY: the builder asks only for a literal that a numeric function takes or may take.
    unsafe { jit_decimal_open(datum, 0, &mut words) };
    words
}
