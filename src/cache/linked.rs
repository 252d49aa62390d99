//! The objects that are linked into this backend.

use std::cell::RefCell;
use std::rc::Rc;

use jit_llvm::{Error, Linked, Linker, Mapped};

use crate::pg::{helpers, server};

/// How many objects stay linked while no query uses them. Each takes a few pages.
const KEPT: usize = 64;

/// An object in this backend's memory.
pub enum Loaded {
    Linked(Linked),
    Mapped(Mapped),
}

impl Loaded {
    pub fn address(&self, name: &str) -> Result<usize, Error> {
        match self {
            Self::Linked(object) => object.address(name),
            Self::Mapped(object) => object.address(name),
        }
    }
}

/// Holding one keeps the code in memory, whatever the cache evicts.
pub type Pin = Rc<Loaded>;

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

/// Links an object, unless it already is. Starting ORC takes milliseconds, which is little only
/// to a query that has `waited` for LLVM. For the others it is the last resort.
pub fn link(id: u64, object: &[u8], waited: bool) -> Result<Pin, Error> {
    if let Some(pin) = find(id) {
        return Ok(pin);
    }
    let (symbols, listeners) = (helpers::compiled(), server::listeners());
    let needs_orc = waited || listeners.debugger || listeners.profiler;
    let pin = OBJECTS.with(|objects| {
        let objects = &mut *objects.borrow_mut();
        let loaded = match (!needs_orc).then(|| Mapped::new(object, &symbols)).flatten() {
            Some(mapped) => Loaded::Mapped(mapped),
            None => Loaded::Linked(
                objects
                    .linker
                    .get_or_insert_with(|| Linker::new(&symbols, listeners))
                    .clone()?
                    .load(object)?,
            ),
        };
        let pin = Rc::new(loaded);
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
