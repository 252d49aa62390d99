/* What the files on windows share. A row's position is its number in the node's input. */
#pragma once

#include "backlog.h"
#include "sort.h"
#include "stand_in.h"

/* The slots for so many neighbouring rows are kept deformed. */
#define NEAR_ROWS 16

typedef enum Function
{
    ROW_NUMBER,
    RANK_WITH_GAPS,
    DENSE_RANK,
    NTILE,
    /* lag and lead. */
    NEIGHBOUR,
    FIRST_VALUE,
    LAST_VALUE,
    AGGREGATE
} Function;

typedef struct WindowCall
{
    Function function;
    WindowFuncExprState *state;
    /* The distance of a neighbour, or the number of tiles. */
    int64 number;
    int16 result_size;
    bool is_result_by_value;
    struct WindowAggregate *aggregate;
} WindowCall;

typedef struct Window
{
    WindowAggState *node;
    /* False while the node's own function has the rows. */
    bool has_rows;
    /* They lie in this sort's memory, or if that is NULL are fetched into the backlog. */
    Sorting *sorting;
    Backlog *backlog;
    int64 fetched;
    bool has_fetched_all;
    /* Whether some slot has had a row from the backlog's file, which goes with its next row. */
    bool has_fleeting_rows;
    /* How far before the current row anything reads. */
    int64 hindsight;
    Former *former;
    TupleTableSlot *slots[NEAR_ROWS];
    int64 slot_positions[NEAR_ROWS];

    /* The partition's first row, and the first that is not known to be in it. */
    int64 start, unseen;
    bool has_ended;
    /* Where the rows end that are projected. Only a run condition sets it before `unseen`. */
    int64 end;
    int64 current;
    /* The current row's peers, and how many groups of such there have been. */
    int64 peers_start, peers_end, peer_groups;
    /* The rows that the aggregates have had. */
    int64 frame_start, frame_end;

    /* How far a frame reaches from its row, unless it ends with the peers. */
    int64 preceding, following;
    bool ends_with_peers, needs_peers, has_aggregates;
    bool *is_identity;
    int call_count;
    WindowCall calls[];
} Window;

#define UNBOUNDED (INT64CONST(1) << 40)

INLINE MinimalTuple
store_row(Window *window, int64 position, TupleTableSlot *slot)
{
    bool is_fleeting = false;
    MinimalTuple tuple;

    if (window->sorting != NULL)
    {
        prefetch_after(window->sorting, (int) position);
        tuple = window->sorting->memtuples[position].tuple;
    }
    else
        tuple = jit_backlog_row(window->backlog, position, &is_fleeting);
    if (unlikely(is_fleeting))
    {
        tuple = memcpy(MemoryContextAlloc(slot->tts_mcxt, tuple->t_len), tuple, tuple->t_len);
        window->has_fleeting_rows = true;
    }
    ExecStoreMinimalTuple(tuple, slot, is_fleeting);
    return tuple;
}

INLINE TupleTableSlot *
row_at(Window *window, int64 position)
{
    TupleTableSlot *slot = window->slots[position % NEAR_ROWS];

    if (window->slot_positions[position % NEAR_ROWS] != position)
    {
        deform_row(window->former, store_row(window, position, slot), window->former->count,
                   slot->tts_values, slot->tts_isnull);
        slot->tts_nvalid = (AttrNumber) window->former->count;
        window->slot_positions[position % NEAR_ROWS] = position;
    }
    return slot;
}

/* In the current memory context. */
INLINE NullableDatum
evaluate_on(TupleTableSlot *row, ExprState *expression, ExprContext *context)
{
    const Var *column = (Var *) expression->expr;
    NullableDatum result;

    if (IsA(column, Var) && column->varattno > 0)
        return (NullableDatum) {row->tts_values[column->varattno - 1],
                                row->tts_isnull[column->varattno - 1]};
    context->ecxt_outertuple = row;
    result.value = ExecEvalExpr(expression, context, &result.isnull);
    return result;
}

/* It has no former if the node is not for us. */
extern Window *jit_new_window(WindowAggState *node);
/* Whether the node can evaluate its frame's offsets without fail, as it does first of all. */
extern bool jit_has_plain_offsets(const WindowAgg *plan);
/* Whether nobody can tell how far ahead the window fetches its rows. */
extern bool jit_may_fetch_ahead(const Window *window);

/* NULL for one that is left to PostgreSQL. */
extern struct WindowAggregate *jit_new_window_aggregate(Window *window, WindowFunc *call);
/* Moves the aggregates on to this frame, and puts their results in the node's context. */
extern void jit_aggregate_frame(Window *window, int64 start, int64 end);
