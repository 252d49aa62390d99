/*
 * Stands in for a Function Scan of unnest or generate_series, whose rows the node would first put
 * into a store. The arguments are literals or parameters, so nobody can tell when they are read.
 */
#include "form.h"
#include "stand_in.h"

#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

/* What the node loses by filling a store, in the bytes that we could go through again instead. */
#define BYTES_PER_STORE 128

/* A node with one function and no ordinality does not use its `ordinal`, but a rescan clears it. */
enum
{
    NOT_BEGUN,
    BEGUN_BY_US,
    BEGUN_BY_NODE
};

typedef struct Series
{
    /* NULL if the function is not for us. */
    ExprState *arguments[2];
    TupleTableSlot *row;
    Former *former;
    /* For unnest. */
    MemoryContext memory;
    ArrayIterator elements;
    /* For generate_series. */
    int128 next, last;
    /* Of the latest arguments. The node merely rewinds its store if they stay the same. */
    uint64 fingerprint;
    int64 credit;
} Series;

static bool
is_suited(const FunctionScanState *node, const FuncExpr *call)
{
    ListCell *cell;

    if (!node->simple || (node->eflags & EXEC_FLAG_BACKWARD) || !IsA(call, FuncExpr) ||
        (call->funcid != F_UNNEST_ANYARRAY && call->funcid != F_GENERATE_SERIES_INT4_INT4 &&
         call->funcid != F_GENERATE_SERIES_INT8_INT8))
        return false;
    foreach (cell, call->args)
        if (!IsA(lfirst(cell), Const) && !IsA(lfirst(cell), Param))
            return false;

    /* The members of a composite element would be columns. */
    TupleDesc type = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

    return type->natts == 1 && TupleDescAttr(type, 0)->atttypid == call->funcresulttype &&
           !type_is_rowtype(call->funcresulttype);
}

static Series *
new_series(FunctionScanState *node)
{
    RangeTblFunction *function = linitial(((FunctionScan *) node->ss.ps.plan)->functions);
    FuncExpr *call = (FuncExpr *) function->funcexpr;
    TupleDesc type = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
    Series *series = palloc0(sizeof *series);

    if (!is_suited(node, call))
        return series;
    for (int index = 0; index < list_length(call->args); index++)
        series->arguments[index] = ExecInitExpr(list_nth(call->args, index), &node->ss.ps);
    series->row =
        ExecStoreAllNullTuple(ExecInitExtraTupleSlot(node->ss.ps.state, type, &TTSOpsVirtual));
    series->former = jit_new_former(type, CurrentMemoryContext);
    series->memory =
        AllocSetContextCreate(CurrentMemoryContext, "jit_provider array", ALLOCSET_DEFAULT_SIZES);
    return series;
}

/* False if the node had better take over, because rescans repeat the arguments. */
static bool
begin(Series *series, ExprContext *context)
{
    NullableDatum values[2] = {0};
    int size = series->former->columns[0].size;
    uint64 fingerprint = 1;
    int64 bytes = 0;

    MemoryContextReset(series->memory);

    MemoryContext before = MemoryContextSwitchTo(series->memory);

    for (int index = 0; index < 2 && series->arguments[index] != NULL; index++)
        values[index].value =
            ExecEvalExpr(series->arguments[index], context, &values[index].isnull);
    series->elements = NULL;
    series->next = 1;
    series->last = 0;
    if (series->arguments[1] == NULL && !values[0].isnull)
    {
        ArrayType *array = DatumGetArrayTypePCopy(values[0].value);
        FormedColumn form = series->former->columns[0];
        ArrayMetaState element = {
            .element_type = ARR_ELEMTYPE(array),
            .typlen = form.size,
            .typbyval = form.is_by_value,
            .typalign = TupleDescAttr(series->row->tts_tupleDescriptor, 0)->attalign,
        };

        series->elements = array_create_iterator(array, 0, &element);
        bytes = VARSIZE(array);
        fingerprint = hash_bytes_extended((const uint8 *) array, Min(bytes, BYTES_PER_STORE), 0);
    }
    else if (!values[0].isnull && !values[1].isnull)
    {
        series->next = extended(values[0].value, size);
        series->last = extended(values[1].value, size);
        bytes = (int64) Max(Min(series->last - series->next, PG_INT32_MAX), 0) * size;
        fingerprint = (uint64) (series->next * 31 + series->last) | (uint64) 1 << 63;
    }
    MemoryContextSwitchTo(before);
    series->credit += fingerprint == series->fingerprint ? -bytes : BYTES_PER_STORE;
    series->fingerprint = fingerprint;
    return series->credit >= 0;
}

static TupleTableSlot *
next_row(ScanState *node)
{
    StandIn *self = jit_stand_in_of(&node->ps);
    Series *series = self->state;

    if (series->elements != NULL
            ? !array_iterate(series->elements, series->row->tts_values, series->row->tts_isnull)
            : series->next > series->last)
        return ExecClearTuple(node->ss_ScanTupleSlot);
    if (series->elements == NULL)
    {
        series->row->tts_values[0] = Int64GetDatum((int64) series->next++);
        series->row->tts_isnull[0] = false;
    }
    self->rows++;
    return ExecStoreMinimalTuple(HJTUPLE_MINTUPLE(jit_form_row(series->former, series->row)),
                                 node->ss_ScanTupleSlot, false);
}

TupleTableSlot *
jit_next_function_row(StandIn *self)
{
    FunctionScanState *node = (FunctionScanState *) self->node;
    Series *series = self->state;

    if (unlikely(series == NULL))
    {
        series = self->state = new_series(node);
        if (series->arguments[0] != NULL && self->has_node_run)
            node->ordinal = BEGUN_BY_NODE;
    }
    if (series->arguments[0] != NULL && node->ordinal == NOT_BEGUN &&
        !begin(series, node->ss.ps.ps_ExprContext))
        series->arguments[0] = NULL;
    if (series->arguments[0] == NULL)
        step_aside(self);
    if (series->arguments[0] == NULL || node->ordinal == BEGUN_BY_NODE)
        return self->own(self->node);
    node->ordinal = BEGUN_BY_US;
    return ExecScan(&node->ss, next_row, NULL);
}
