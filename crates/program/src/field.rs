//! The members of PostgreSQL's structs, and of our own, that generated code touches.

use std::ffi::c_char;

use enum_map::{Enum, EnumMap};
use serde::{Deserialize, Serialize};

use crate::Type;

/// A struct member or an array element, named without reference to any server version.
#[derive(Clone, Copy, Debug, Deserialize, Enum, Eq, Hash, PartialEq, Serialize)]
#[expect(missing_docs, reason = "each names a member of the struct in the comment above it")]
pub enum Field {
    // Plain arrays.
    Word,
    Flag,
    Char,
    Int16,
    Int32,
    // ExprState
    Bindings,
    ResultSlot,
    StateFlags,
    // ExprContext
    InnerSlot,
    OuterSlot,
    ScanSlot,
    OldSlot,
    NewSlot,
    Params,
    AggValues,
    AggNulls,
    CaseValue,
    CaseNull,
    DomainValue,
    DomainNull,
    TupleMemory,
    // TupleTableSlot and its kinds
    SlotFlags,
    SlotValid,
    SlotOps,
    SlotValues,
    SlotNulls,
    HeapSlotTuple,
    HeapSlotOffset,
    MinimalSlotTuple,
    MinimalSlotOffset,
    // HeapTupleData and HeapTupleHeaderData
    TupleHeader,
    HeaderInfomask,
    HeaderInfomask2,
    HeaderSize,
    HeaderBitmap,
    // A page's line pointers, and a scan's array of those that are visible
    PageItem,
    VisibleOffset,
    // Frame
    FrameRow,
    FrameEnd,
    FramePage,
    FrameOffsets,
    FrameNeedsRecheck,
    FrameProduce,
    FrameReturned,
    FrameIsNewPage,
    FrameCounters,
    FrameBitmap,
    // GroupTable
    GroupEntries,
    GroupMask,
    GroupIsOn,
    GroupIsLarge,
    GroupProbe,
    // HashJoinState and HashJoinTupleData
    JoinHasOuterRows,
    JoinRowNext,
    JoinRowHash,
    JoinRowHeader,
    // FunctionCallInfoBaseData
    ArgValue,
    ArgNull,
    ResultNull,
    // An array of ParamExecData
    ParamPlan,
    ParamValue,
    ParamNull,
    // WindowFuncExprState
    WindowNumber,
    // AggState
    AggGroups,
    AggRowContext,
    AggCurrentContext,
    AggCurrentSet,
    AggCurrentTransition,
    // An array of AggStatePerGroupData
    GroupValue,
    GroupNull,
    GroupEmpty,
}

impl Field {
    /// The element of a plain array that is read as a by-value column of this size is.
    pub fn by_value(size: usize) -> Self {
        match size {
            1 => Self::Char,
            2 => Self::Int16,
            4 => Self::Int32,
            _ => Self::Word,
        }
    }

    /// Whether a load extends the member with its sign, and not with zeros.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::Int16 | Self::Int32) || (self == Self::Char && c_char::MIN != 0)
    }

    /// The type that a load gives and a store takes.
    pub fn ty(self) -> Type {
        use Field::*;
        match self {
            Flag | CaseNull | DomainNull | ArgNull | ResultNull | ParamNull | GroupNull
            | GroupEmpty | FrameNeedsRecheck | FrameIsNewPage | JoinHasOuterRows | GroupIsOn
            | GroupIsLarge => Type::Bool,
            SlotFlags | SlotValid | HeaderInfomask | HeaderInfomask2 => Type::I16,
            HeapSlotOffset | MinimalSlotOffset | WindowNumber | AggCurrentSet => Type::I32,
            _ => Type::Word,
        }
    }

    /// Whether the member keeps its value while a Program runs, so that one load serves all.
    pub fn is_stable(self) -> bool {
        use Field::*;
        matches!(
            self,
            Bindings | ResultSlot | Params | AggValues | AggNulls | SlotValues | SlotNulls
        )
    }
}

/// Where a [`Field`] lies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// Bytes from the start of the struct or array.
    pub offset: usize,
    /// The member's size in bytes.
    pub size: usize,
    /// Bytes from one element to the next.
    pub stride: usize,
}

/// What a code generator must know of the server's headers.
#[derive(Clone, Debug, Default)]
pub struct Abi {
    /// Where each member lies.
    pub fields: EnumMap<Field, Position>,
    /// `HEAP_HASNULL`.
    pub has_nulls_flag: u16,
    /// `HEAP_NATTS_MASK`.
    pub column_count_mask: u16,
    /// `TTS_FLAG_SLOW`.
    pub slow_slot_flag: u16,
    /// `BLCKSZ`.
    pub page_size: usize,
}
