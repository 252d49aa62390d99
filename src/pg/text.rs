//! Strings, collations and encodings.

use std::cell::OnceCell;
use std::ffi::{CStr, c_char};

use jit_kernels::Encoding;
use jit_program::Address;
use jit_program::builtins::Syntax;
use pgrx::pg_sys::{self, Oid};

use super::raw::{self, address};

/// The data of a varlena, unless it is compressed, toasted or expanded.
///
/// # Safety
/// `datum` points to a varlena that outlives the result.
#[inline]
pub unsafe fn in_place<'a>(datum: usize) -> Option<&'a [u8]> {
    let start = datum as *const u8;
    // SAFETY: the first byte tells the header's form, and the header gives the whole size.
    unsafe {
        let (header, size) = match *start {
            1 => return None,
            first if first & 1 == 1 => (1, usize::from(first >> 1)),
            first if first & 3 == 0 => (4, start.cast::<u32>().read_unaligned() as usize >> 2),
            _ => return None,
        };
        Some(std::slice::from_raw_parts(start.add(header), size - header))
    }
}

/// A text in the current memory context. Can raise an ERROR.
#[inline]
pub fn new(bytes: &[u8]) -> usize {
    // SAFETY: it copies so many bytes.
    unsafe { raw::cstring_to_text_with_len(bytes.as_ptr().cast(), bytes.len() as i32) }
}

/// Likewise for a `text[]`.
///
/// # Safety
/// Each is a text.
pub unsafe fn array_of(texts: &[usize]) -> usize {
    let align = pg_sys::TYPALIGN_INT as c_char;
    // SAFETY: as the caller promises.
    unsafe {
        raw::construct_array(texts.as_ptr(), texts.len() as i32, pg_sys::TEXTOID, -1, false, align)
    }
}

/// False if the server's `md5` raises an error, as it does in FIPS mode.
pub fn allows_md5() -> bool {
    let (mut digits, mut problem) = ([0; 33], std::ptr::null());
    // SAFETY: there is room for the digits and a zero.
    unsafe { raw::pg_md5_hash(c"".as_ptr(), 0, digits.as_mut_ptr(), &mut problem) }
}

pub fn encoding() -> Encoding {
    // SAFETY: both only read a variable.
    match unsafe { (raw::GetDatabaseEncoding() as u32, raw::pg_database_encoding_max_length()) } {
        (pg_sys::pg_enc::PG_UTF8, _) => Encoding::Utf8,
        (_, 1) => Encoding::SingleByte,
        _ => Encoding::Multibyte,
    }
}

/// The collation of a call.
#[derive(Clone, Copy, Debug)]
pub struct Collation(pub(super) Oid);

const POSIX: Oid = Oid::from_u32(951);

const LOWER: &CStr = c"abcdefghijklmnopqrstuvwxyz";
const UPPER: &CStr = c"ABCDEFGHIJKLMNOPQRSTUVWXYZ";

impl Collation {
    pub fn datum(self) -> jit_program::Datum {
        jit_program::Datum(self.0.to_u32() as usize)
    }

    /// Whether it is ready when a backend starts.
    pub fn is_preloaded(self) -> bool {
        [pg_sys::DEFAULT_COLLATION_OID, pg_sys::C_COLLATION_OID, POSIX].contains(&self.0)
    }

    /// A call without a collation is an error.
    pub fn is_determined(self) -> bool {
        self.0 != Oid::INVALID
    }

    /// Whether a function may look it up in the catalog, which can fail.
    pub fn has_to_be_loaded(self) -> bool {
        self.is_determined() && !self.is_preloaded()
    }

    /// `None` for those that are preloaded, all of which are deterministic.
    pub fn lazy(self) -> Option<LazyCollation> {
        let lazy = LazyCollation { compares_bytes: false, is_loaded: false, collation: self };
        (!self.is_preloaded()).then_some(lazy)
    }

    /// Whether only equal bytes are equal. PostgreSQL must have used the collation, and so has it
    /// in its cache. The catalog may no longer have it, or be locked.
    pub fn is_deterministic_once_loaded(self) -> bool {
        // SAFETY: these read the server's cache, which has a locale unless it is like "C".
        unsafe {
            #[cfg(not(since_pg18))]
            if raw::lc_collate_is_c(self.0) || raw::lc_ctype_is_c(self.0) {
                return true;
            }
            self.is_preloaded() || (*raw::pg_newlocale_from_collation(self.0)).deterministic
        }
    }

    /// Loading any other collation to ask it could raise an error, or a warning, ahead of its use.
    pub fn orders_by_bytes(self) -> bool {
        match self.0 {
            pg_sys::C_COLLATION_OID | POSIX => true,
            // SAFETY: the database's own collation is loaded when a backend starts.
            #[cfg(not(since_pg18))]
            pg_sys::DEFAULT_COLLATION_OID => unsafe { raw::lc_collate_is_c(self.0) },
            // SAFETY: likewise.
            #[cfg(since_pg18)]
            pg_sys::DEFAULT_COLLATION_OID => unsafe {
                (*raw::pg_newlocale_from_collation(self.0)).collate_is_c
            },
            _ => false,
        }
    }

    /// Whether it is the database's own, and `bitcode/alphabet_called.c` knows its order.
    pub fn orders_by_alphabet(self) -> bool {
        unsafe extern "C-unwind" {
            fn jit_orders_by_alphabet() -> bool;
        }
        // SAFETY: its first call reads the database's own row, and compares some letters.
        self.0 == pg_sys::DEFAULT_COLLATION_OID && unsafe { jit_orders_by_alphabet() }
    }

    /// Whether `lower` and `upper` pair each ASCII letter with its other case. As above, only a
    /// preloaded collation is asked.
    pub fn has_ascii_case(self) -> bool {
        // SAFETY: both functions take a text and give one, and need nothing of an `FmgrInfo`.
        let turns = |function: Address, from: &CStr, into: &CStr| unsafe {
            let text = raw::cstring_to_text(from.as_ptr());
            in_place(raw::DirectFunctionCall1Coll(function, self.0, text)) == Some(into.to_bytes())
        };
        thread_local! {
            static BY_DEFAULT: OnceCell<bool> = const { OnceCell::new() };
        }
        let ask = || turns(address!(lower), UPPER, LOWER) && turns(address!(upper), LOWER, UPPER);
        match self.0 {
            pg_sys::DEFAULT_COLLATION_OID => BY_DEFAULT.with(|known| *known.get_or_init(ask)),
            _ => self.is_preloaded(),
        }
    }

    /// The data of what `lower` gives, if we cover that. Can raise an ERROR.
    ///
    /// # Safety
    /// It is a text. The result lasts as long as the current memory context.
    pub unsafe fn lower<'a>(self, text: usize) -> Option<&'a [u8]> {
        unsafe extern "C-unwind" {
            fn jit_lower(text: usize, collation: usize) -> i64;
        }
        let is_suited = self.0 == pg_sys::DEFAULT_COLLATION_OID && self.has_ascii_case();
        // SAFETY: as the caller promises.
        unsafe {
            let lowered = is_suited.then(|| jit_lower(text, self.datum().0))?;
            in_place(Some(lowered).filter(|&it| it != jit_program::UNCOVERED)? as usize)
        }
    }

    /// Asks PostgreSQL's own matcher whether it pairs each ASCII letter with its other case.
    /// Can raise an ERROR.
    pub fn folds_ascii(self, syntax: Syntax) -> bool {
        let (lower, upper) = (LOWER.to_bytes(), UPPER.to_bytes());
        self.matches_in_any_case(syntax, lower, upper)
            && self.matches_in_any_case(syntax, upper, lower)
    }

    /// By PostgreSQL's own matcher. Can raise an ERROR.
    pub fn matches_in_any_case(self, syntax: Syntax, subject: &[u8], pattern: &[u8]) -> bool {
        let function = match syntax {
            Syntax::Like => address!(texticlike),
            Syntax::Regex => address!(texticregexeq),
        };
        // SAFETY: both functions take two texts, and need nothing of an `FmgrInfo`.
        unsafe { raw::DirectFunctionCall2Coll(function, self.0, new(subject), new(pattern)) != 0 }
    }
}

/// A collation that the server loads at its first use. That is when it warns of a new version of
/// the locale, or raises an ERROR if that is gone. Generated code reads the first member.
#[repr(C)]
pub struct LazyCollation {
    compares_bytes: bool,
    is_loaded: bool,
    collation: Collation,
}

impl LazyCollation {
    /// Whether only equal bytes are equal. The first call is that first use, and can raise an ERROR.
    pub extern "C-unwind" fn compares_bytes(&mut self) -> bool {
        if !self.is_loaded {
            // SAFETY: the function takes two texts, and needs nothing of an `FmgrInfo`.
            unsafe {
                let empty = raw::cstring_to_text(c"".as_ptr());
                raw::DirectFunctionCall2Coll(address!(texteq), self.collation.0, empty, empty);
            }
            self.is_loaded = true;
            self.compares_bytes = self.collation.is_deterministic_once_loaded();
        }
        self.compares_bytes
    }
}
