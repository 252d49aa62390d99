/* What the executor does around each row, with macros and inline functions. */
#include "helper.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

Datum
jit_reset_row_memory(Datum context)
{
    MemoryContext memory = (MemoryContext) context;

    /* An expanded array allocates in a child context alone, which leaves the flag set. */
    if (unlikely(!memory->isReset || memory->firstchild != NULL))
        MemoryContextReset(memory);
    return 0;
}

Datum
jit_check_interrupts(void)
{
    CHECK_FOR_INTERRUPTS();
    return 0;
}

/* A node allocates what must last in the current context, so that has to be the query's. */
Datum
jit_pull_row(Datum function, Datum node)
{
    MemoryContext row_memory = MemoryContextSwitchTo(((PlanState *) node)->state->es_query_cxt);
    TupleTableSlot *slot = ((ExecProcNodeMtd) function)((PlanState *) node);

    MemoryContextSwitchTo(row_memory);
    return TupIsNull(slot) ? 0 : (Datum) slot;
}

Datum
jit_mark_filled(Datum address)
{
    TupleTableSlot *slot = (TupleTableSlot *) address;

    slot->tts_flags &= ~TTS_FLAG_EMPTY;
    slot->tts_nvalid = (AttrNumber) slot->tts_tupleDescriptor->natts;
    return 0;
}

Datum
jit_call_qual(Datum state, Datum context)
{
    return ExecQual((ExprState *) state, (ExprContext *) context);
}

Datum
jit_call_projection(Datum projection)
{
    return (Datum) ExecProject((ProjectionInfo *) projection);
}

/* Columns that were added after a tuple was written are NULL, as far as its bitmap goes. */
Datum
jit_extend_bitmap(Datum tuple, Datum room, int64 columns)
{
    HeapTupleHeader header = (HeapTupleHeader) tuple;
    int stored = HeapTupleHeaderGetNatts(header);
    bits8 *bitmap = (bits8 *) room;

    for (int first = 0; first < columns; first += 8)
    {
        unsigned present = first < stored ? (1U << Min(stored - first, 8)) - 1 : 0;

        if (present != 0 && header->t_infomask & HEAP_HASNULL)
            present &= header->t_bits[first / 8];
        bitmap[first / 8] = (bits8) present;
    }
    return room;
}
