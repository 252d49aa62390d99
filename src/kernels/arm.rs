//! Looks up the arm of a CASE.

use std::rc::Rc;

use jit_kernels::{Element, Lookup, Shelved};
use jit_program::Datum;

use super::{Shelves, key, without_panic};
use crate::pg::function::Call;
use crate::pg::text::LazyCollation;

/// The arms of a CASE that compare one value with literals.
pub struct ArmKernel {
    element: Element,
    lookup: Rc<Shelved<(), Lookup>>,
    collation: Option<LazyCollation>,
    /// For the values that only PostgreSQL's function can compare.
    equality: Call,
    literals: Vec<Datum>,
}

impl ArmKernel {
    /// `None` if a literal is toasted, or there is no room.
    ///
    /// # Safety
    /// `equality` takes the literals as its second argument, whose type is `element`.
    pub unsafe fn new(
        shelves: &Shelves,
        element: Element,
        equality: Call,
        literals: Vec<Datum>,
        collation: Option<LazyCollation>,
    ) -> Option<Self> {
        let extended = |Datum(datum): Datum| match element {
            Element::Int2 => datum as i16 as usize,
            Element::Int4 => datum as i32 as usize,
            _ => datum,
        };
        // SAFETY: as the caller promises.
        let keys = literals.iter().map(|&literal| unsafe { key(element, extended(literal)) });
        let lookup = Lookup::shared(&shelves.arms, &keys.collect::<Option<Vec<_>>>()?)?;
        Some(Self { element, lookup, collation, equality, literals })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_find_arm(kernel: &mut ArmKernel, value: usize) -> i64 {
    let compares_bytes = kernel.collation.as_mut().is_none_or(|lazy| lazy.compares_bytes());
    // SAFETY: the decoder takes the element from the function that compares this value.
    let key = unsafe { key(kernel.element, value) }.filter(|_| compares_bytes);
    let position = without_panic(|| Some(kernel.lookup.find(key?))).unwrap_or_else(|| {
        // SAFETY: these are the calls that the CASE's own steps make.
        let is_equal =
            |&Datum(literal): &Datum| unsafe { kernel.equality.invoke(value, literal) } != 0;
        kernel.literals.iter().position(is_equal).map(|position| position as u32)
    });
    position.map_or(-1, i64::from)
}
