//! How tuples are stored.

use serde::{Deserialize, Serialize};
use strum::Display;

/// The kinds of slot that hold a physical tuple.
#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, Hash, PartialEq, Serialize)]
#[strum(serialize_all = "lowercase")]
pub enum SlotKind {
    /// A heap tuple, in a buffer or not.
    Heap,
    /// A minimal tuple, as in sorts and hash tables.
    Minimal,
}

/// How a column's bytes become a Datum.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Storage {
    /// So many bytes, which are the Datum.
    ByValue(u8),
    /// So many bytes, to which the Datum points.
    Fixed(u16),
    /// A header that gives the size, then the data.
    Varlena,
    /// Bytes up to a zero.
    CString,
}

/// One column of a tuple descriptor. A dropped column still has its storage.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Column {
    /// Its size and form.
    pub storage: Storage,
    /// Its alignment in bytes: a power of two.
    pub align: u8,
    /// Whether it is declared NOT NULL. An old snapshot can still see a NULL there.
    pub not_null: bool,
}

impl Column {
    /// The data of a tuple starts at a multiple of `MAXIMUM_ALIGNOF`.
    pub const FIRST_ALIGNMENT: usize = 8;
    /// Room for `MaxTupleAttributeNumber` bits.
    pub const BITMAP_BYTES: usize = 208;

    /// Its stored size, if that is the same in every row.
    pub fn size(self) -> Option<usize> {
        match self.storage {
            Storage::ByValue(size) => Some(size.into()),
            Storage::Fixed(size) => Some(size.into()),
            Storage::Varlena | Storage::CString => None,
        }
    }

    /// A power of two that divides the offset after it, given one that divides the offset before.
    pub fn alignment_after(self, before: usize) -> usize {
        let start = before.max(self.align.into());
        let present = self.size().map_or(1, |size| 1 << (size | start).trailing_zeros());
        if self.not_null { present } else { present.min(before) }
    }

    /// The same column where its address is known to be a multiple of `alignment`, which may
    /// leave no padding to look for.
    pub fn at_multiple_of(self, alignment: usize) -> Self {
        Self { align: if alignment >= self.align.into() { 1 } else { self.align }, ..self }
    }

    /// The bytes of a null bitmap in which NOT NULL columns have bits, each with those bits.
    pub fn required_bits(columns: &[Self]) -> impl Iterator<Item = (usize, usize)> {
        let mask = |eight: &[Self]| {
            eight.iter().rfold(0, |mask, column| mask << 1 | usize::from(column.not_null))
        };
        columns.chunks(8).map(mask).enumerate().filter(|&(_, mask)| mask != 0)
    }
}
