//! How tuples are stored.

use strum::Display;

/// The kinds of slot that hold a physical tuple.
#[derive(Clone, Copy, Debug, Display, Eq, Hash, PartialEq)]
#[strum(serialize_all = "lowercase")]
pub enum SlotKind {
    /// A heap tuple, in a buffer or not.
    Heap,
    /// A minimal tuple, as in sorts and hash tables.
    Minimal,
}

/// How a column's bytes become a Datum.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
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
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Column {
    /// Its size and form.
    pub storage: Storage,
    /// Its alignment in bytes: a power of two.
    pub align: u8,
    /// Whether it is declared NOT NULL. An old snapshot can still see a NULL there.
    pub not_null: bool,
}
