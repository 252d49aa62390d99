//! The stencils of a build, as tables without a pointer in them, which cost nothing to load.

use std::ops::Range;

use jit_program::stencil::Stencil;

/// Enough for most look-ups to meet one template alone.
pub(crate) const INDEX_BITS: u32 = 11;

/// Machine code with holes.
#[derive(Clone, Copy, Debug)]
pub struct Library<'a> {
    /// In the order of their keys.
    pub templates: &'a [Template],
    /// For each value of a key's highest bits, the first template with no less.
    pub index: &'a [u16],
    /// What the templates refer to.
    pub code: &'a [u8],
    /// Likewise.
    pub patches: &'a [Patch],
    /// The constants that some of the code reads.
    pub data: &'a [u8],
    /// The addresses of the functions and variables that it refers to.
    pub symbols: &'a [usize],
}

/// One stencil.
#[derive(Clone, Debug)]
pub struct Template {
    /// Which.
    pub key: u64,
    /// Its code, without a final jump to the next.
    pub code: Range<u32>,
    /// Its holes.
    pub patches: Range<u32>,
}

/// One hole.
#[derive(Clone, Copy, Debug)]
pub struct Patch {
    /// Its offset in the stencil.
    pub at: u16,
    /// What goes in.
    pub filling: Filling,
    /// What is added to that.
    pub addend: i32,
}

/// What a hole is filled with. All but the first are distances, so that code can lie anywhere.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Filling {
    /// One of the numbers that the stencil takes.
    Number(u8),
    /// The following stencil.
    Next,
    /// The target of its branch.
    Taken,
    /// A word that holds one of its numbers. A constant is the first.
    Word(u8),
    /// A word that holds one of [`Library::symbols`].
    Symbol(u16),
    /// A copy of [`Library::data`].
    Data,
}

impl<'a> Library<'a> {
    pub(crate) fn find(&self, stencil: Stencil) -> Option<(&'a [u8], &'a [Patch])> {
        let key = stencil.key();
        let first = self.index.get((key >> (u64::BITS - INDEX_BITS)) as usize)?;
        let Template { code, patches, .. } =
            self.templates[usize::from(*first)..].iter().find(|each| each.key == key)?;
        let wide = |range: &Range<u32>| range.start as usize..range.end as usize;
        Some((&self.code[wide(code)], &self.patches[wide(patches)]))
    }
}
