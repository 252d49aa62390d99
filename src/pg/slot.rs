//! What a plan promises about the slots that a node is given.

use jit_program::{Address, Column, SlotKind};
use pgrx::pg_sys::{self, TupleDesc, TupleTableSlot, TupleTableSlotOps};

use super::raw;
use super::tupdesc::{self, Layout};

/// A descriptor, and the kind of slot if that is always the same.
#[derive(Clone, Copy, Debug)]
pub struct SlotType {
    descriptor: TupleDesc,
    ops: Option<*const TupleTableSlotOps>,
}

/// How the tuples in a slot are stored.
#[derive(Clone, Debug)]
pub struct Stored {
    pub kind: SlotKind,
    /// Its `TupleTableSlotOps`.
    pub ops: Address,
    pub columns: Vec<Column>,
}

impl SlotType {
    /// # Safety
    /// The descriptor outlives the result. It may be null if there are no `ops`.
    pub(super) unsafe fn new(descriptor: TupleDesc, ops: Option<*const TupleTableSlotOps>) -> Self {
        Self { descriptor, ops }
    }

    /// # Safety
    /// The slot outlives the result.
    pub(super) unsafe fn of(slot: *mut TupleTableSlot) -> Self {
        // SAFETY: as the caller promises.
        unsafe { Self::new((*slot).tts_tupleDescriptor, Some((*slot).tts_ops)) }
    }

    /// Whether its columns are always valid, with no tuple to be deformed.
    pub fn is_virtual(self) -> bool {
        self.ops == Some(&raw const pg_sys::TTSOpsVirtual)
    }

    /// Its first `count` columns, if it always holds a physical tuple that has so many.
    pub fn stored(self, count: usize) -> Option<Stored> {
        let kinds: [(*const TupleTableSlotOps, SlotKind); 3] = [
            (&raw const pg_sys::TTSOpsBufferHeapTuple, SlotKind::Heap),
            (&raw const pg_sys::TTSOpsHeapTuple, SlotKind::Heap),
            (&raw const pg_sys::TTSOpsMinimalTuple, SlotKind::Minimal),
        ];
        let (ops, kind) = kinds.into_iter().find(|&(ops, _)| Some(ops) == self.ops)?;
        // SAFETY: as promised to `new`.
        let columns = unsafe { tupdesc::columns(self.descriptor, count) }?;
        Some(Stored { kind, ops: ops.into(), columns })
    }

    pub fn layout(self) -> Layout {
        assert!(!self.descriptor.is_null());
        // SAFETY: as promised to `new`.
        unsafe { tupdesc::layout(self.descriptor) }
    }
}

/// Whether the slot has a row. Can raise an ERROR.
///
/// # Safety
/// It is live, and its rows have so many columns.
#[inline]
pub(super) unsafe fn deform_unless_empty(slot: *mut TupleTableSlot, width: usize) -> bool {
    // SAFETY: as the caller promises.
    unsafe {
        let has_row = u32::from((*slot).tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0;
        if has_row && ((*slot).tts_nvalid as usize) < width {
            raw::slot_getsomeattrs_int(slot, width as i32);
        }
        has_row
    }
}
