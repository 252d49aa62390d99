//! `md5`, for which the server sets up a context of OpenSSL's in each call.

use std::sync::OnceLock;

use jit_program::UNCOVERED;
use md5::{Digest, Md5};

use crate::pg::text;

/// Beyond this the set-up is a small part, and OpenSSL's rounds are faster.
const LONGEST: usize = 512;

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_md5(string: usize) -> i64 {
    static IS_ALLOWED: OnceLock<bool> = OnceLock::new();
    // SAFETY: it is a text.
    let Some(bytes) = unsafe { text::in_place(string) }.filter(|it| it.len() <= LONGEST) else {
        return UNCOVERED;
    };
    if !IS_ALLOWED.get_or_init(text::allows_md5) {
        return UNCOVERED;
    }
    let mut digits = [0; 32];
    text::new(base16ct::lower::encode(&Md5::digest(bytes), &mut digits).unwrap_or_default()) as i64
}
