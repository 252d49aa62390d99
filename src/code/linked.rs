//! The objects that are linked into this backend.

use std::cell::RefCell;
use std::rc::Rc;

use jit_cache::Key;
use jit_llvm::{Error, Linked, Linker, Mapped};
use jit_stencil::Pool;

use crate::pg::{embedded, server};
use crate::reserve;

/// How many objects stay linked while no query uses them. Each takes a few pages.
const KEPT: usize = 64;
/// More than ORC takes to start and to link an object. It ends a process that has no memory for it.
const ORC_BYTES: usize = 32 << 20;

/// Which code.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Id {
    /// An object of LLVM's.
    Object(u64),
    /// A Program's stencils, which are quicker made than shared.
    Stencils(Key),
}

/// Code in this backend's memory.
pub enum Loaded {
    Linked(Linked),
    Mapped(Mapped),
    Stitched(jit_stencil::Code),
}

impl Loaded {
    pub fn address(&self, name: impl FnOnce() -> String) -> Result<usize, Error> {
        match self {
            Self::Linked(object) => object.address(&name()),
            Self::Mapped(object) => object.address(&name()),
            Self::Stitched(code) => Ok(code.address()),
        }
    }
}

/// Holding one keeps the code in memory, whatever the cache evicts.
pub type Pin = Rc<Loaded>;

#[derive(Default)]
struct Objects {
    linker: Option<Result<Linker, Error>>,
    pool: Pool,
    /// By id, with the most recently used last.
    linked: Vec<(Id, Pin)>,
}

thread_local! {
    // Never dropped: at exit, `clear` has done that while it was still safe to.
    static OBJECTS: &'static RefCell<Objects> = Box::leak(Box::default());
}

/// The object with this id, if it is linked.
pub fn find(id: Id) -> Option<Pin> {
    OBJECTS.with(|objects| {
        let linked = &mut objects.borrow_mut().linked;
        let index = linked.iter().rposition(|(other, _)| *other == id)?;
        linked[index..].rotate_left(1);
        linked.last().map(|(_, pin)| Rc::clone(pin))
    })
}

/// Links an object, unless it already is. Starting ORC takes milliseconds, so it is used only where
/// it has to be.
pub fn link(id: Id, object: &[u8]) -> Result<Pin, Error> {
    if let Some(pin) = find(id) {
        return Ok(pin);
    }
    let (symbols, listeners) = (embedded::helpers(), server::listeners());
    keep(id, |objects| match (!listeners.any()).then(|| Mapped::new(object, &symbols)).flatten() {
        Some(mapped) => Ok(Loaded::Mapped(mapped)),
        None => {
            reserve::admit(ORC_BYTES).map_err(|_| Error::refused("out of memory"))?;
            let linker = objects.linker.get_or_insert_with(|| Linker::new(&symbols, listeners));
            linker.clone()?.load(object).map(Loaded::Linked)
        }
    })
}

/// Makes stitched code executable. It needs a name only if gdb or perf is to be told.
pub fn install(id: Id, code: &[u8], name: impl FnOnce() -> String) -> Result<Pin, Error> {
    if let Some(object) =
        server::listeners().any().then(|| jit_stencil::wrap(code, &name())).flatten()
    {
        return link(id, &object);
    }
    keep(id, |objects| objects.pool.install(code).map(Loaded::Stitched).map_err(Error::refused))
}

fn keep(id: Id, load: impl FnOnce(&mut Objects) -> Result<Loaded, Error>) -> Result<Pin, Error> {
    let pin = OBJECTS.with(|objects| {
        let objects = &mut *objects.borrow_mut();
        let pin = Rc::new(load(objects)?);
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

/// Has each Program stitched anew. Objects stay: ORC would refuse a second copy of a pinned one.
pub fn forget_stencils() {
    OBJECTS
        .with(|objects| objects.borrow_mut().linked.retain(|(id, _)| matches!(id, Id::Object(_))));
}

/// Frees every object as soon as no query has it pinned.
pub fn clear() {
    OBJECTS.with(|objects| objects.borrow_mut().linked.clear());
}
