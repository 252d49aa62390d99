//! How a Program that loops over a heap page is called, and how it answers.

use std::mem::offset_of;

use strum::{Display, FromRepr};

use crate::{Abi, Field, Position};

/// The third argument of such a Program's code, after its bindings and the `ExprContext`.
#[derive(Debug)]
#[repr(C)]
pub struct Cursor {
    /// The page.
    pub page: usize,
    /// The numbers of its visible tuples.
    pub offsets: usize,
    /// The index of the first of them to look at. On return, that at which the loop stopped.
    pub row: usize,
    /// How many there are.
    pub end: usize,
    /// On return, how many rows went into aggregates. The other rows before `row` were filtered.
    pub absorbed: usize,
}

impl Cursor {
    /// Where a field lies, if it is one of these.
    pub fn position(field: Field) -> Option<Position> {
        let offset = match field {
            Field::CursorPage => offset_of!(Self, page),
            Field::CursorOffsets => offset_of!(Self, offsets),
            Field::CursorRow => offset_of!(Self, row),
            Field::CursorEnd => offset_of!(Self, end),
            Field::CursorAbsorbed => offset_of!(Self, absorbed),
            _ => return None,
        };
        Some(Position { offset, size: size_of::<usize>(), stride: size_of::<Self>() })
    }
}

impl Abi {
    /// How far beyond a tuple to prefetch, when so many of its columns are read. A table that was
    /// read in order lies in consecutive buffers, and its pages are alike.
    pub fn prefetch_distances(&self, columns: usize) -> impl Iterator<Item = usize> {
        const CACHE_LINE: usize = 64;
        let lines = (columns * 8).div_ceil(CACHE_LINE).min(3) + 1;
        (self.page_size..).step_by(CACHE_LINE).take(lines)
    }
}

/// Why the loop has stopped.
#[derive(Clone, Copy, Debug, Display, Eq, FromRepr, Hash, PartialEq)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// No row of the page is left.
    Exhausted,
    /// Nothing has been done with the row, which has a NULL in a NOT NULL column.
    Undecided,
    /// The row has passed the qual.
    Passed,
    /// It has passed, and its projection, if the loop has one, is in the result slot.
    Projected,
    /// Likewise, and it belongs to a group that is not known yet.
    Ungrouped,
}

impl Outcome {
    /// Whether the row's projection has been evaluated, and so must not be again.
    pub fn is_projected(self) -> bool {
        matches!(self, Self::Projected | Self::Ungrouped)
    }
}
