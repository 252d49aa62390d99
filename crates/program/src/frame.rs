//! The structs of our own that a pipeline's code shares with its driver, and how it answers.

use std::mem::offset_of;

use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr};

use crate::{Address, Column, Field, Position};

/// The most counts of rows that one pipeline keeps.
pub const MOST_COUNTERS: usize = 49;
/// The most words in a grouping key.
pub const LONGEST_KEY: usize = 33;

/// All that changes while a pipeline runs.
#[derive(Debug)]
#[repr(C)]
pub struct Frame {
    /// The index of the source's next row. The code moves it past the rows that it has taken.
    pub row: usize,
    /// The index at which the code leaves, with [`Outcome::Exhausted`].
    pub end: usize,
    /// The heap page that the rows are on.
    pub page: Address,
    /// The `OffsetNumber` of each row on that page.
    pub offsets: Address,
    /// Whether the bitmap only says that the page's rows may match.
    pub needs_recheck: bool,
    /// Whether the code sees the page for the first time.
    pub is_new_page: bool,
    /// The `ExecProcNodeMtd` from which rows are pulled.
    pub produce: Address,
    /// The slot that holds the row that is returned.
    pub returned: Address,
    /// The rows that have taken certain paths so far.
    pub counters: [usize; MOST_COUNTERS],
    /// Room for the null bitmap of a tuple that is older than some of its columns.
    bitmap: [u8; Column::BITMAP_BYTES],
}

impl Default for Frame {
    fn default() -> Self {
        Self {
            row: 0,
            end: 0,
            page: Address::NULL,
            offsets: Address::NULL,
            needs_recheck: false,
            is_new_page: false,
            produce: Address::NULL,
            returned: Address::NULL,
            counters: [0; MOST_COUNTERS],
            bitmap: [0; Column::BITMAP_BYTES],
        }
    }
}

/// An open-addressing table from a key's words to the address of its aggregate states.
#[derive(Debug)]
#[repr(C)]
pub struct GroupTable {
    /// The first entry. Each has [`Self::HEAD_WORDS`] words and then its key.
    pub entries: Address,
    /// One less than the number of entries, which is a power of two.
    pub mask: usize,
    /// Whether the code may use it.
    pub is_on: bool,
    /// Whether the groups that it stands in front of are so many that the code should prefetch them.
    pub is_large: bool,
    /// Where the code puts a key that is not in the first entry that it tries.
    pub probe: [usize; LONGEST_KEY],
}

impl GroupTable {
    /// The states' address, which is zero in a free entry, and the key's hash.
    pub const HEAD_WORDS: usize = 2;
}

impl Field {
    /// Where it lies, if it is a member of one of the structs above.
    pub fn own_position(self) -> Option<Position> {
        const WORD: usize = size_of::<usize>();
        let (offset, size) = match self {
            Self::FrameRow => (offset_of!(Frame, row), WORD),
            Self::FrameEnd => (offset_of!(Frame, end), WORD),
            Self::FramePage => (offset_of!(Frame, page), WORD),
            Self::FrameOffsets => (offset_of!(Frame, offsets), WORD),
            Self::FrameNeedsRecheck => (offset_of!(Frame, needs_recheck), 1),
            Self::FrameProduce => (offset_of!(Frame, produce), WORD),
            Self::FrameReturned => (offset_of!(Frame, returned), WORD),
            Self::FrameIsNewPage => (offset_of!(Frame, is_new_page), 1),
            Self::FrameCounters => (offset_of!(Frame, counters), WORD),
            Self::FrameBitmap => (offset_of!(Frame, bitmap), 1),
            Self::GroupEntries => (offset_of!(GroupTable, entries), WORD),
            Self::GroupMask => (offset_of!(GroupTable, mask), WORD),
            Self::GroupIsOn => (offset_of!(GroupTable, is_on), 1),
            Self::GroupIsLarge => (offset_of!(GroupTable, is_large), 1),
            Self::GroupProbe => (offset_of!(GroupTable, probe), WORD),
            _ => return None,
        };
        Some(Position { offset, size, stride: size })
    }
}

/// Why a pipeline's code has returned.
#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, FromRepr, Hash, PartialEq, Serialize)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// It has taken the rows up to [`Frame::end`].
    Exhausted,
    /// The node from which it pulls has no more rows, or a merge join needs none.
    Ended,
    /// It has not touched the next row, which has a NULL in a NOT NULL column.
    Declined,
    /// The last row that it took is for the node above, and in [`Frame::returned`].
    Returned,
}

impl Outcome {
    /// Whether there is a row for the node above.
    pub fn has_row(self) -> bool {
        self == Self::Returned
    }
}
