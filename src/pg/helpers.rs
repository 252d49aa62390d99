//! The two forms of the C helpers in `bitcode/`.

use jit_program::Helper;

use super::raw::address;

/// For optimised code to inline.
pub static BITCODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/embedded.bc"));

/// For other code to call.
pub fn compiled(helper: Helper) -> usize {
    match helper {
        Helper::Call1 => address!(jit_call1),
        Helper::Call2 => address!(jit_call2),
        Helper::ReadOnly => address!(jit_read_only),
        Helper::VarlenaSize => address!(jit_varlena_size),
        Helper::CstringSize => address!(jit_cstring_size),
        Helper::Deform => address!(jit_deform),
        Helper::CombineHashes => address!(jit_combine_hashes),
    }
}
