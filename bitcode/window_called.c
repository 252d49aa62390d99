/*
 * Stands in for a WindowAgg node whose Sort has all its rows in memory, and reads them there.
 *
 * The node would copy each row into a store and out again. We look at as many rows ahead as it
 * would have fetched, because EXPLAIN counts them and a run condition has them projected.
 */
#include "window.h"

#include "utils/expandeddatum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/lsyscache.h"

extern Datum jit_same_bytes(Datum a, Datum b, int64 size);

/* Whether a row has the same keys as the one before. */
static bool
continues(Window *window, int64 position, bool by_order)
{
    WindowAggState *node = window->node;
    const WindowAgg *plan = (WindowAgg *) node->ss.ps.plan;
    const AttrNumber *columns = by_order ? plan->ordColIdx : plan->partColIdx;
    int count = by_order ? plan->ordNumCols : plan->partNumCols;

    if (count == 0)
        return true;

    TupleTableSlot *before = row_at(window, position - 1), *row = row_at(window, position);

    for (int key = count - 1; key >= 0; key--)
    {
        int index = columns[key] - 1;
        FormedColumn form = window->former->columns[index];
        Datum a = before->tts_values[index], b = row->tts_values[index];

        if (before->tts_isnull[index] != row->tts_isnull[index])
            return false;
        if (row->tts_isnull[index] || (form.is_by_value ? a == b : jit_same_bytes(a, b, form.size)))
            continue;
        if (window->is_identity[index])
            return false;
        node->tmpcontext->ecxt_innertuple = before;
        node->tmpcontext->ecxt_outertuple = row;
        return ExecQualAndReset(by_order ? node->ordEqfunction : node->partEqfunction,
                                node->tmpcontext);
    }
    return true;
}

/* Looks ahead up to a position, and tells whether that is in the partition. */
INLINE bool
reaches(Window *window, int64 position)
{
    while (window->unseen <= position && !window->has_ended)
    {
        CHECK_FOR_INTERRUPTS();
        window->has_ended = window->unseen == window->sorting->memtupcount ||
                            !continues(window, window->unseen, false);
        window->unseen += !window->has_ended;
        if (window->node->status != WINDOWAGG_PASSTHROUGH_STRICT)
            window->end = window->unseen;
    }
    return position < window->end;
}

static void
begin_partition_at(Window *window, int64 start)
{
    window->start = window->current = window->peers_end = start;
    window->frame_start = window->frame_end = start;
    window->end = window->unseen = start + 1;
    window->has_ended = false;
    window->peer_groups = 0;
    window->node->status = WINDOWAGG_RUN;
}

/* False after the last. */
INLINE bool
move_to_next_row(Window *window)
{
    if (window->node->status != WINDOWAGG_RUN)
        reaches(window, UNBOUNDED);
    if (reaches(window, ++window->current))
        return true;
    begin_partition_at(window, window->unseen);
    return window->start < window->sorting->memtupcount;
}

INLINE void
find_peers(Window *window)
{
    int64 current = window->current;

    if (current < window->peers_end)
        return;
    window->peers_end = current + 1;
    if (current == window->start || window->ends_with_peers || !continues(window, current, true))
    {
        window->peers_start = current;
        window->peer_groups++;
    }
    while (window->ends_with_peers && reaches(window, window->peers_end) &&
           continues(window, window->peers_end, true))
    {
        CHECK_FOR_INTERRUPTS();
        window->peers_end++;
    }
}

/* An aggregate of PostgreSQL's fetches one row `beyond` its frame. */
INLINE int64
end_of_frame(Window *window, int beyond)
{
    if (window->ends_with_peers)
        return window->peers_end;
    reaches(window, window->current + window->following + beyond);
    return Min(window->current + window->following + 1, window->end);
}

INLINE int64
start_of_frame(const Window *window)
{
    return Max(window->current - window->preceding, window->start);
}

/* The first tiles have one row more, until the rest divides evenly. */
static int32
tile_of(int64 row, int64 rows, int64 tiles)
{
    int64 size = rows / tiles, in_larger = rows % tiles * (size + 1);

    return (int32) (1 + (row < in_larger ? row / (size + 1) : (row - rows % tiles) / size));
}

INLINE NullableDatum
argument_at(Window *window, const WindowCall *call, int index, int64 position)
{
    return evaluate_on(row_at(window, position), list_nth(call->state->args, index),
                       window->node->ss.ps.ps_ExprContext);
}

INLINE NullableDatum
result_of(Window *window, const WindowCall *call)
{
    int64 row = window->current - window->start, neighbour = window->current + call->number;

    switch (call->function)
    {
    case ROW_NUMBER:
        return (NullableDatum) {Int64GetDatum(row + 1)};
    case RANK_WITH_GAPS:
        return (NullableDatum) {Int64GetDatum(window->peers_start - window->start + 1)};
    case DENSE_RANK:
        return (NullableDatum) {Int64GetDatum(window->peer_groups)};
    case NTILE:
        reaches(window, UNBOUNDED);
        return (NullableDatum) {
            Int32GetDatum(tile_of(row, window->end - window->start, call->number))};
    case NEIGHBOUR:
        if (neighbour >= window->start && reaches(window, neighbour))
            return argument_at(window, call, 0, neighbour);
        return list_length(call->state->args) > 2 ? argument_at(window, call, 2, window->current)
                                                  : (NullableDatum) {.isnull = true};
    case FIRST_VALUE:
        return argument_at(window, call, 0, start_of_frame(window));
    default:
        return argument_at(window, call, 0, end_of_frame(window, 0) - 1);
    }
}

INLINE void
evaluate_calls(Window *window, ExprContext *context)
{
    MemoryContext before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

    for (int index = 0; index < window->call_count; index++)
    {
        if (window->calls[index].function == AGGREGATE)
            continue;

        NullableDatum result = result_of(window, &window->calls[index]);

        /* Equal calls share the value, so the first to read it must not change it. */
        context->ecxt_aggvalues[index] = MakeExpandedObjectReadOnly(
            result.value, result.isnull, window->calls[index].result_size);
        context->ecxt_aggnulls[index] = result.isnull;
    }
    if (window->has_aggregates)
        jit_aggregate_frame(window, start_of_frame(window), end_of_frame(window, 1));
    MemoryContextSwitchTo(before);
}

/* From here on the partition's rows have NULL for each call, and the topmost node drops them. */
static void
fail_run_condition(WindowAggState *node)
{
    ExprContext *context = node->ss.ps.ps_ExprContext;

    memset(context->ecxt_aggvalues, 0, node->numfuncs * sizeof(Datum));
    memset(context->ecxt_aggnulls, true, node->numfuncs * sizeof(bool));
    node->status = !node->use_pass_through ? WINDOWAGG_DONE
                   : node->top_window      ? WINDOWAGG_PASSTHROUGH_STRICT
                                           : WINDOWAGG_PASSTHROUGH;
}

/* NULL if the current row is not for the node above. */
INLINE TupleTableSlot *
project_current(Window *window)
{
    WindowAggState *node = window->node;
    ExprContext *context = node->ss.ps.ps_ExprContext;
    bool is_running = node->status == WINDOWAGG_RUN;

    reset_row_memory(context);
    if (is_running && window->needs_peers)
        find_peers(window);
    if (is_running)
        evaluate_calls(window, context);
    context->ecxt_outertuple = row_at(window, window->current);
    context->ecxt_scantuple = ExecProject(node->ss.ps.ps_ProjInfo);
    if (is_running && !ExecQual(node->runcondition, context))
        fail_run_condition(node);
    if (node->status != WINDOWAGG_RUN)
        return node->status == WINDOWAGG_PASSTHROUGH ? context->ecxt_scantuple : NULL;
    if (ExecQual(node->ss.ps.qual, context))
        return context->ecxt_scantuple;
    InstrCountFiltered1(node, 1);
    return NULL;
}

/* Moves the Sort past the rows that have been looked at. */
INLINE void
count_fetched(Window *window)
{
    Instrumentation *counts = outerPlanState(window->node)->instrument;
    Sorting *sorting = window->sorting;
    int fetched = (int) Min(window->unseen + window->has_ended, sorting->memtupcount);

    if (counts != NULL)
        counts->tuplecount += fetched - sorting->current;
    sorting->current = fetched;
}

/* False unless the expression is an integer literal. */
static bool
read_literal(Node *expression, int64 *value)
{
    const Const *literal = (Const *) expression;

    if (!IsA(literal, Const) || literal->constisnull)
        return false;
    *value = Min(extended(literal->constvalue, literal->constlen), UNBOUNDED);
    return true;
}

/* False for a frame that may lack its own row, or that is measured in values or groups. */
static bool
read_frame(Window *window, const WindowAgg *plan)
{
    const int by_rows = FRAMEOPTION_START_CURRENT_ROW | FRAMEOPTION_START_OFFSET_PRECEDING |
                        FRAMEOPTION_END_OFFSET_FOLLOWING;
    const int never = FRAMEOPTION_GROUPS | FRAMEOPTION_EXCLUSION |
                      FRAMEOPTION_START_OFFSET_FOLLOWING | FRAMEOPTION_END_OFFSET_PRECEDING;
    int options = plan->frameOptions;
    bool is_range = options & FRAMEOPTION_RANGE;

    window->ends_with_peers =
        is_range && (options & FRAMEOPTION_END_CURRENT_ROW) && plan->ordNumCols > 0;
    window->needs_peers = window->ends_with_peers;
    window->preceding = options & FRAMEOPTION_START_UNBOUNDED_PRECEDING ? UNBOUNDED : 0;
    window->following = is_range || (options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) ? UNBOUNDED : 0;
    return !(options & never) && !(is_range && (options & by_rows)) &&
           (plan->startOffset == NULL || read_literal(plan->startOffset, &window->preceding)) &&
           (plan->endOffset == NULL || read_literal(plan->endOffset, &window->following)) &&
           window->preceding >= 0 && window->following >= 0;
}

static bool
read_call(Window *window, WindowCall *call)
{
    WindowFunc *function = call->state->wfunc;
    int direction = 1;

    switch (function->winfnoid)
    {
    case F_ROW_NUMBER:
        call->function = ROW_NUMBER;
        return true;
    case F_RANK_:
    case F_DENSE_RANK_:
        call->function = function->winfnoid == F_RANK_ ? RANK_WITH_GAPS : DENSE_RANK;
        return window->needs_peers = true;
    case F_NTILE:
        call->function = NTILE;
        return read_literal(linitial(function->args), &call->number) && call->number > 0;
    case F_LAG_ANYELEMENT:
    case F_LAG_ANYELEMENT_INT4:
    case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
        direction = -1;
        __attribute__((fallthrough));
    case F_LEAD_ANYELEMENT:
    case F_LEAD_ANYELEMENT_INT4:
    case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
        call->function = NEIGHBOUR;
        call->number = 1;
        if (list_length(function->args) > 1 &&
            !read_literal(lsecond(function->args), &call->number))
            return false;
        call->number *= direction;
        return call->number == (int32) call->number;
    case F_FIRST_VALUE:
    case F_LAST_VALUE:
        call->function = function->winfnoid == F_FIRST_VALUE ? FIRST_VALUE : LAST_VALUE;
        return true;
    default:
        call->function = AGGREGATE;
        call->aggregate = function->winagg ? jit_new_window_aggregate(window, function) : NULL;
        window->has_aggregates = true;
        return call->aggregate != NULL;
    }
}

/* False if somebody could tell which rows are compared. */
static bool
read_keys(Window *window, TupleDesc type, int count, const AttrNumber *columns,
          const Oid *operators)
{
    for (int key = 0; key < count; key++)
    {
        Oid function = get_opcode(operators[key]);

        window->is_identity[columns[key] - 1] =
            function == F_INT2EQ || function == F_INT4EQ || function == F_INT8EQ ||
            function == F_DATE_EQ || function == F_TIMESTAMP_EQ || function == F_TIMESTAMPTZ_EQ;
        if (!jit_runs_only_c(function, TupleDescAttr(type, columns[key] - 1)->atttypid))
            return false;
    }
    return true;
}

/* It has no former if the node is not for us. */
static Window *
new_window(WindowAggState *node)
{
    const WindowAgg *plan = (WindowAgg *) node->ss.ps.plan;
    TupleDesc type = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
    Window *window = palloc0(offsetof(Window, calls) + node->numfuncs * sizeof(WindowCall));
    ListCell *cell;

    window->node = node;
    window->call_count = node->numfuncs;
    window->is_identity = palloc0(type->natts * sizeof(bool));
    if (!read_frame(window, plan) ||
        !read_keys(window, type, plan->partNumCols, plan->partColIdx, plan->partOperators) ||
        !read_keys(window, type, plan->ordNumCols, plan->ordColIdx, plan->ordOperators))
        return window;
    foreach (cell, node->funcs)
    {
        WindowFuncExprState *state = lfirst(cell);
        WindowCall *call = &window->calls[state->wfuncno];

        /* Equal calls share a number, and the first is the one that is evaluated. */
        if (call->state != NULL)
            continue;
        call->state = state;
        call->result_size = get_typlen(state->wfunc->wintype);
        if (!read_call(window, call))
            return window;
    }
    for (int index = 0; index < NEAR_ROWS; index++)
        window->slots[index] = ExecInitExtraTupleSlot(node->ss.ps.state, type, &TTSOpsMinimalTuple);
    window->former = jit_new_former(type, CurrentMemoryContext);
    return window;
}

/* Has the Sort do its work. If the rows are not for us, the node finds the first one fetched. */
static void
begin_scan(StandIn *self)
{
    WindowAggState *node = (WindowAggState *) self->node;
    const WindowAgg *plan = (WindowAgg *) node->ss.ps.plan;
    SortState *sort = (SortState *) outerPlanState(node);
    Window *window = self->state;
    int64 offset = 0;

    if (window != NULL)
        window->sorting = NULL;
    /* The node evaluates its offsets first, which may fail. */
    for (int end = 0; end < 2; end++)
    {
        Node *expression = end ? plan->endOffset : plan->startOffset;

        if (expression != NULL && (!(plan->frameOptions & FRAMEOPTION_ROWS) ||
                                   !read_literal(expression, &offset) || offset < 0))
            return;
    }

    TupleTableSlot *first = ExecProcNode(&sort->ss.ps);
    Sorting *sorting = sort->tuplesortstate;

    if (TupIsNull(first))
        return;
    if (!sort->datumSort && jit_is_adopted(sorting) && sorting->status == SORTED_IN_MEMORY)
    {
        window = self->state = window != NULL ? window : new_window(node);
        window->sorting = window->former != NULL ? sorting : NULL;
    }
    if (window == NULL || window->sorting == NULL)
    {
        ExecCopySlot(node->first_part_slot, first);
        return;
    }
    memset(window->slot_positions, -1, sizeof window->slot_positions);
    begin_partition_at(window, 0);
    window->current = -1;
    node->all_first = false;
}

TupleTableSlot *
jit_next_window_row(StandIn *self)
{
    WindowAggState *node = (WindowAggState *) self->node;
    TupleTableSlot *row = NULL;

    if (unlikely(node->all_first))
        begin_scan(self);

    Window *window = self->state;

    if (window == NULL || window->sorting == NULL)
        return self->own(self->node);
    while (row == NULL && node->status != WINDOWAGG_DONE)
    {
        CHECK_FOR_INTERRUPTS();
        self->rows++;
        if (move_to_next_row(window))
            row = project_current(window);
        else
            node->status = WINDOWAGG_DONE;
    }
    count_fetched(window);
    return row;
}
