//! Struct layouts, from the bindings that pgrx generates from the server's headers.

use std::mem::offset_of;

use enum_map::EnumMap;
use jit_program::{Abi, Cursor, Field, Position};
use pgrx::pg_sys::{self, *};

/// A member of a struct, or of each element of an array of them.
macro_rules! member {
    ($struct:ty, $($member:ident).+) => {
        Position {
            offset: offset_of!($struct, $($member).+),
            size: size_of_member(|parent: &$struct| &parent.$($member).+),
            stride: size_of::<$struct>(),
        }
    };
}

fn size_of_member<S, M>(_: fn(&S) -> &M) -> usize {
    size_of::<M>()
}

fn element<T>() -> Position {
    Position { offset: 0, size: size_of::<T>(), stride: size_of::<T>() }
}

fn argument(member: Position) -> Position {
    Position { offset: offset_of!(FunctionCallInfoBaseData, args) + member.offset, ..member }
}

/// What the code generator must know of this server.
pub fn abi() -> Abi {
    Abi {
        fields: EnumMap::from_fn(position),
        has_nulls_flag: pg_sys::HEAP_HASNULL as u16,
        column_count_mask: pg_sys::HEAP_NATTS_MASK as u16,
        slow_slot_flag: pg_sys::TTS_FLAG_SLOW as u16,
        page_size: pg_sys::BLCKSZ as usize,
    }
}

/// Where a member lies on this server.
pub fn position(field: Field) -> Position {
    match field {
        Field::Word => element::<Datum>(),
        Field::Flag => element::<bool>(),
        Field::Bindings => member!(ExprState, evalfunc_private),
        Field::ResultSlot => member!(ExprState, resultslot),
        Field::StateFlags => member!(ExprState, flags),
        Field::InnerSlot => member!(ExprContext, ecxt_innertuple),
        Field::OuterSlot => member!(ExprContext, ecxt_outertuple),
        Field::ScanSlot => member!(ExprContext, ecxt_scantuple),
        #[cfg(feature = "pg18")]
        Field::OldSlot => member!(ExprContext, ecxt_oldtuple),
        #[cfg(feature = "pg18")]
        Field::NewSlot => member!(ExprContext, ecxt_newtuple),
        // No step reads them.
        #[cfg(feature = "pg15")]
        Field::OldSlot | Field::NewSlot => Position::default(),
        Field::Params => member!(ExprContext, ecxt_param_exec_vals),
        Field::AggValues => member!(ExprContext, ecxt_aggvalues),
        Field::AggNulls => member!(ExprContext, ecxt_aggnulls),
        Field::CaseValue => member!(ExprContext, caseValue_datum),
        Field::CaseNull => member!(ExprContext, caseValue_isNull),
        Field::DomainValue => member!(ExprContext, domainValue_datum),
        Field::DomainNull => member!(ExprContext, domainValue_isNull),
        Field::TupleMemory => member!(ExprContext, ecxt_per_tuple_memory),
        Field::SlotFlags => member!(TupleTableSlot, tts_flags),
        Field::SlotValid => member!(TupleTableSlot, tts_nvalid),
        Field::SlotOps => member!(TupleTableSlot, tts_ops),
        Field::SlotValues => member!(TupleTableSlot, tts_values),
        Field::SlotNulls => member!(TupleTableSlot, tts_isnull),
        Field::HeapSlotTuple => member!(HeapTupleTableSlot, tuple),
        Field::HeapSlotOffset => member!(HeapTupleTableSlot, off),
        Field::MinimalSlotTuple => member!(MinimalTupleTableSlot, tuple),
        Field::MinimalSlotOffset => member!(MinimalTupleTableSlot, off),
        Field::TupleHeader => member!(HeapTupleData, t_data),
        Field::HeaderInfomask => member!(HeapTupleHeaderData, t_infomask),
        Field::HeaderInfomask2 => member!(HeapTupleHeaderData, t_infomask2),
        Field::HeaderSize => member!(HeapTupleHeaderData, t_hoff),
        Field::HeaderBitmap => member!(HeapTupleHeaderData, t_bits),
        Field::PageItem => {
            Position { offset: offset_of!(PageHeaderData, pd_linp), ..element::<ItemIdData>() }
        }
        Field::VisibleOffset => element::<OffsetNumber>(),
        Field::CursorPage => member!(Cursor, page),
        Field::CursorOffsets => member!(Cursor, offsets),
        Field::CursorRow => member!(Cursor, row),
        Field::CursorEnd => member!(Cursor, end),
        Field::CursorAbsorbed => member!(Cursor, absorbed),
        Field::ArgValue => argument(member!(NullableDatum, value)),
        Field::ArgNull => argument(member!(NullableDatum, isnull)),
        Field::ResultNull => member!(FunctionCallInfoBaseData, isnull),
        Field::ParamPlan => member!(ParamExecData, execPlan),
        Field::ParamValue => member!(ParamExecData, value),
        Field::ParamNull => member!(ParamExecData, isnull),
        Field::WindowNumber => member!(WindowFuncExprState, wfuncno),
        Field::AggGroups => member!(AggState, all_pergroups),
        Field::AggRowContext => member!(AggState, tmpcontext),
        Field::AggCurrentContext => member!(AggState, curaggcontext),
        Field::AggCurrentSet => member!(AggState, current_set),
        Field::AggCurrentTransition => member!(AggState, curpertrans),
        Field::GroupValue => member!(AggStatePerGroupData, transValue),
        Field::GroupNull => member!(AggStatePerGroupData, transValueIsNull),
        Field::GroupEmpty => member!(AggStatePerGroupData, noTransValue),
    }
}
