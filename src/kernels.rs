//! The entry points of the kernels, which generated code calls for each row.
//!
//! Each gets a state that the decoder made and the run keeps. Where one can raise an ERROR, it
//! owns nothing. No panic may cross generated code, so a kernel that has one just stops covering.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use jit_kernels::groups::Groups;
use jit_kernels::{Element, Key, List, Lookup, Memo, Pattern};
use jit_program::UNCOVERED;
use jit_program::builtins::{Case, Syntax};

use crate::pg::text::{self, Collation};
use crate::reserve;

/// About how many of PostgreSQL's matches it takes to pay for building an automaton, or for
/// anything at all where the operand may change again.
const COSTLY_REPEATS: usize = 200;
const VARYING_REPEATS: usize = 8;
/// PostgreSQL looks a value up about as fast as we take in this many bytes of an array.
const ARRAY_BYTES_PER_CALL: usize = 64;
/// More than building a list takes, per byte of its array.
const LIST_BYTES_PER_BYTE: usize = 48;

pub struct PatternKernel {
    pub syntax: Syntax,
    pub case: Case,
    pub collation: Collation,
    pub memo: Memo<Pattern>,
}

pub struct ListKernel {
    pub element: Element,
    pub memo: Memo<List>,
}

/// The arms of a CASE, and their results if those are all literals.
pub struct ArmKernel {
    pub lookup: Lookup,
    pub values: Vec<usize>,
    pub nulls: Vec<bool>,
}

fn without_panic<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten()
}

/// A literal as a key, unless it is toasted.
///
/// # Safety
/// `datum` is a value of this type that outlives the result.
pub unsafe fn literal_key<'a>(element: Element, datum: usize) -> Option<Key<'a>> {
    match element {
        Element::Int2 => Some(Key::Integer((datum as i16).into())),
        Element::Int4 => Some(Key::Integer((datum as i32).into())),
        Element::Int8 => Some(Key::Integer(datum as i64)),
        // SAFETY: as the caller promises.
        Element::Text | Element::Padded => unsafe { text::in_place(datum) }.map(Key::Bytes),
    }
}

/// # Safety
/// `datum` is a value of this type. Generated code extends integers with their sign.
#[inline]
unsafe fn key<'a>(element: Element, datum: usize) -> Key<'a> {
    match element {
        // SAFETY: as the caller promises.
        Element::Text | Element::Padded => Key::Bytes(unsafe { text::detoasted(datum) }),
        _ => Key::Integer(datum as i64),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_match_pattern(
    subject: usize,
    pattern: usize,
    kernel: &mut PatternKernel,
) -> i64 {
    // SAFETY: both are texts.
    let Some(subject) = (unsafe { text::in_place(subject) }) else { return UNCOVERED };
    let matched = without_panic(|| match kernel.memo.settled() {
        Some(compiled) => compiled.matches(subject),
        // SAFETY: as above.
        None => kernel.compile(unsafe { text::in_place(pattern) }?)?.matches(subject),
    });
    matched.map_or(UNCOVERED, i64::from)
}

impl PatternKernel {
    #[inline(never)]
    fn compile(&mut self, pattern: &[u8]) -> Option<&mut Pattern> {
        let Self { syntax, case, collation, .. } = *self;
        let repeats = match (Pattern::is_costly(pattern, syntax), self.memo.is_fixed()) {
            (true, _) => COSTLY_REPEATS,
            (false, false) => VARYING_REPEATS,
            (false, true) => 1,
        };
        self.memo.get(pattern, repeats, || {
            (case == Case::Sensitive || collation.folds_ascii(syntax)).then_some(())?;
            reserve::admit(0).ok()?;
            Pattern::new(pattern, syntax, case, text::encoding())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_find_in_list(
    kernel: &mut ListKernel,
    value: usize,
    is_null: usize,
    array: usize,
) -> i64 {
    let element = kernel.element;
    let list = match kernel.memo.settled() {
        Some(list) => Some(list),
        // PostgreSQL compares a NULL with nothing, and so has not accepted the collation by it.
        None if is_null != 0 => None,
        // SAFETY: it is an array.
        None => unsafe { text::in_place(array) }.and_then(|array| kernel.build(array)),
    };
    let Some(list) = list else { return UNCOVERED };
    // SAFETY: the decoder takes `element` from the function that compares this value.
    list.contains((is_null == 0).then(|| unsafe { key(element, value) })).map_or(2, i64::from)
}

impl ListKernel {
    #[inline(never)]
    fn build(&mut self, array: &[u8]) -> Option<&mut List> {
        let repeats = array.len() / ARRAY_BYTES_PER_CALL
            + if self.memo.is_fixed() { 0 } else { VARYING_REPEATS };
        let element = self.element;
        self.memo.get(array, repeats, || {
            reserve::admit(LIST_BYTES_PER_BYTE * array.len()).ok()?;
            without_panic(|| List::new(element, array))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_find_arm(kernel: &ArmKernel, value: usize) -> i64 {
    // SAFETY: the decoder takes the element from the function that compares this value.
    kernel.lookup.find(unsafe { key(kernel.lookup.element(), value) }).into()
}

#[unsafe(no_mangle)]
extern "C" fn jit_find_group(groups: &mut Groups, hash: usize) -> usize {
    groups.find(hash)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jit_intern_key(groups: &mut Groups, start: *const u8, size: usize) -> i64 {
    // SAFETY: generated code passes the bytes of a value.
    groups.intern(unsafe { std::slice::from_raw_parts(start, size) })
}
