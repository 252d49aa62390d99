//! How a Program that loops over a heap page is called, and how it answers.

use strum::{Display, FromRepr};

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
    /// It has passed, and its projection is in the result slot.
    Projected,
    /// It has passed, and belongs to a group that is not known yet.
    Ungrouped,
}
