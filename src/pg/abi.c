/*
 * The layouts that generated code relies on, as the C compiler sees them. The build reads these
 * constants from the object file; see build/abi.rs. crates/program/src/field.rs has their names.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/hashjoin.h"
#include "executor/nodeAgg.h"
#include "storage/bufpage.h"

/* Earlier releases lack a member of ExprEvalStep that NULLIF needs. */
#if PG_VERSION_NUM < 150011 || (PG_VERSION_NUM >= 160000 && PG_VERSION_NUM < 160007) ||            \
    (PG_VERSION_NUM >= 170000 && PG_VERSION_NUM < 170003)
#error "jit_provider needs PostgreSQL 15.11, 16.7, 17.3 or later. Install a newer minor release."
#endif

#define POSITION(name, offset, size, stride) const uint64 abi_##name[] = {offset, size, stride}

/* A member of each element of an array that starts at this offset. */
#define MEMBER_FROM(name, start, type, member)                                                     \
    POSITION(name, (start) + offsetof(type, member), sizeof(((type *) 0)->member), sizeof(type))
#define MEMBER(name, type, member) MEMBER_FROM(name, 0, type, member)
#define ELEMENT(name, start, type) POSITION(name, start, sizeof(type), sizeof(type))

const uint64 abi_constants[] = {HEAP_HASNULL, HEAP_NATTS_MASK, TTS_FLAG_SLOW, BLCKSZ};

/* NOLINTBEGIN(bugprone-sizeof-expression): the size of a pointer is what is wanted. */
ELEMENT(Word, 0, Datum);
ELEMENT(Flag, 0, bool);
ELEMENT(Char, 0, char);
ELEMENT(Int16, 0, int16);
ELEMENT(Int32, 0, int32);

MEMBER(ResultSlot, ExprState, resultslot);
MEMBER(Bindings, ExprState, evalfunc_private);
MEMBER(StateFlags, ExprState, flags);

MEMBER(InnerSlot, ExprContext, ecxt_innertuple);
MEMBER(OuterSlot, ExprContext, ecxt_outertuple);
MEMBER(ScanSlot, ExprContext, ecxt_scantuple);
#if PG_VERSION_NUM >= 180000
MEMBER(OldSlot, ExprContext, ecxt_oldtuple);
MEMBER(NewSlot, ExprContext, ecxt_newtuple);
#else
/* No step reads them. */
ELEMENT(OldSlot, 0, Datum);
ELEMENT(NewSlot, 0, Datum);
#endif
MEMBER(Params, ExprContext, ecxt_param_exec_vals);
MEMBER(AggValues, ExprContext, ecxt_aggvalues);
MEMBER(AggNulls, ExprContext, ecxt_aggnulls);
MEMBER(CaseValue, ExprContext, caseValue_datum);
MEMBER(CaseNull, ExprContext, caseValue_isNull);
MEMBER(DomainValue, ExprContext, domainValue_datum);
MEMBER(DomainNull, ExprContext, domainValue_isNull);
MEMBER(TupleMemory, ExprContext, ecxt_per_tuple_memory);

MEMBER(SlotFlags, TupleTableSlot, tts_flags);
MEMBER(SlotValid, TupleTableSlot, tts_nvalid);
MEMBER(SlotOps, TupleTableSlot, tts_ops);
MEMBER(SlotValues, TupleTableSlot, tts_values);
MEMBER(SlotNulls, TupleTableSlot, tts_isnull);
MEMBER(HeapSlotTuple, HeapTupleTableSlot, tuple);
MEMBER(HeapSlotOffset, HeapTupleTableSlot, off);
MEMBER(MinimalSlotTuple, MinimalTupleTableSlot, tuple);
MEMBER(MinimalSlotOffset, MinimalTupleTableSlot, off);

MEMBER(TupleHeader, HeapTupleData, t_data);
MEMBER(HeaderInfomask, HeapTupleHeaderData, t_infomask);
MEMBER(HeaderInfomask2, HeapTupleHeaderData, t_infomask2);
MEMBER(HeaderSize, HeapTupleHeaderData, t_hoff);
ELEMENT(HeaderBitmap, offsetof(HeapTupleHeaderData, t_bits), bits8);
ELEMENT(PageItem, offsetof(PageHeaderData, pd_linp), ItemIdData);
ELEMENT(VisibleOffset, 0, OffsetNumber);

MEMBER(JoinHasOuterRows, HashJoinState, hj_OuterNotEmpty);
MEMBER(JoinRowNext, HashJoinTupleData, next);
MEMBER(JoinRowHash, HashJoinTupleData, hashvalue);
/* A minimal tuple is read as a heap tuple that starts some bytes earlier. */
ELEMENT(JoinRowHeader, HJTUPLE_OVERHEAD - MINIMAL_TUPLE_OFFSET, char);

MEMBER_FROM(ArgValue, offsetof(FunctionCallInfoBaseData, args), NullableDatum, value);
MEMBER_FROM(ArgNull, offsetof(FunctionCallInfoBaseData, args), NullableDatum, isnull);
MEMBER(ResultNull, FunctionCallInfoBaseData, isnull);

MEMBER(ParamPlan, ParamExecData, execPlan);
MEMBER(ParamValue, ParamExecData, value);
MEMBER(ParamNull, ParamExecData, isnull);
MEMBER(WindowNumber, WindowFuncExprState, wfuncno);

MEMBER(AggGroups, AggState, all_pergroups);
MEMBER(AggRowContext, AggState, tmpcontext);
MEMBER(AggCurrentContext, AggState, curaggcontext);
MEMBER(AggCurrentSet, AggState, current_set);
MEMBER(AggCurrentTransition, AggState, curpertrans);
MEMBER(GroupValue, AggStatePerGroupData, transValue);
MEMBER(GroupNull, AggStatePerGroupData, transValueIsNull);
MEMBER(GroupEmpty, AggStatePerGroupData, noTransValue);
/* NOLINTEND(bugprone-sizeof-expression) */
