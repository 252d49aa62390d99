//! The objects that are linked into this backend.

use std::cell::RefCell;
use std::rc::Rc;

use jit_llvm::{Error, Linked, Linker};

use crate::pg::{helpers, server};

/// How many objects stay linked while no query uses them. Each takes a few pages.
const KEPT: usize = 64;

/// Holding one keeps the code in memory, whatever the cache evicts.
pub type Pin = Rc<Linked>;

#[derive(Default)]
struct Objects {
    linker: Option<Result<Linker, Error>>,
    /// By id, with the most recently used last.
    linked: Vec<(u64, Pin)>,
}

thread_local! {
    // Never dropped: at exit, `clear` has done that while it was still safe to.
    static OBJECTS: &'static RefCell<Objects> = Box::leak(Box::default());
}

/// The object with this id, if it is linked.
pub fn find(id: u64) -> Option<Pin> {
    OBJECTS.with(|objects| {
        let linked = &mut objects.borrow_mut().linked;
        let index = linked.iter().rposition(|(other, _)| *other == id)?;
        linked[index..].rotate_left(1);
        linked.last().map(|(_, pin)| Rc::clone(pin))
    })
}

/// Links an object, unless it already is. The first call initialises LLVM.
pub fn link(id: u64, object: &[u8]) -> Result<Pin, Error> {
    if let Some(pin) = find(id) {
        return Ok(pin);
    }
    let pin = OBJECTS.with(|objects| {
        let objects = &mut *objects.borrow_mut();
        let pin = Rc::new(
            objects
                .linker
                .get_or_insert_with(|| Linker::new(&helpers::compiled(), server::listeners()))
                .clone()?
                .add(object)?,
        );
        objects.linked.push((id, Rc::clone(&pin)));
        Ok(pin)
    });
    trim();
    pin
}

/// Frees the least recently used objects that no query has pinned, down to the bound.
pub fn trim() {
    OBJECTS.with(|objects| {
        let linked = &mut objects.borrow_mut().linked;
        let mut excess = linked.len().saturating_sub(KEPT);
        linked.retain(|(_, pin)| {
            let unwanted = excess > 0 && Rc::strong_count(pin) == 1;
            excess -= usize::from(unwanted);
            !unwanted
        });
    });
}

/// Frees every object as soon as no query has it pinned.
pub fn clear() {
    OBJECTS.with(|objects| objects.borrow_mut().linked.clear());
}
