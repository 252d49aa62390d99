/*
 * Stands in for a WindowAgg node over a Sort, or over another that has a stand-in.
 *
 * The node would copy each row into a store and out again. We read them where they lie, if the Sort
 * has all in memory. We look at as many rows ahead as the node would have fetched, because EXPLAIN
 * counts them and a run condition has them projected.
 */
#include "bytes.h"
#include "window.h"

#include "utils/datum.h"
#include "utils/expandeddatum.h"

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

static void
fetch(Window *window)
{
    MemoryContext before = MemoryContextSwitchTo(window->node->ss.ps.state->es_query_cxt);
    TupleTableSlot *row = ExecProcNode(outerPlanState(window->node));

    window->has_fetched_all = TupIsNull(row);
    if (!window->has_fetched_all)
    {
        jit_add_to_backlog(window->backlog, row);
        window->fetched++;
    }
    MemoryContextSwitchTo(before);
}

/* All rows before it exist. */
INLINE bool
exists(Window *window, int64 position)
{
    if (position == window->fetched && !window->has_fetched_all)
        fetch(window);
    return position < window->fetched;
}

/* Looks ahead up to a position, and tells whether that is in the partition. */
INLINE bool
reaches(Window *window, int64 position)
{
    while (window->unseen <= position && !window->has_ended)
    {
        CHECK_FOR_INTERRUPTS();
        window->has_ended =
            !exists(window, window->unseen) || !continues(window, window->unseen, false);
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

/* For rows that nobody will see. */
static void
skip_partition(Window *window)
{
    for (; !window->has_ended; reaches(window, window->unseen))
        jit_trim_backlog(window->backlog, window->unseen - 1);
    window->current = window->unseen;
}

/* False after the last. */
INLINE bool
move_to_next_row(Window *window)
{
    if (window->sorting == NULL && window->node->status == WINDOWAGG_PASSTHROUGH_STRICT)
        skip_partition(window);
    else if (window->sorting == NULL)
        jit_trim_backlog(window->backlog, Max(window->current - window->hindsight, window->start));
    if (window->node->status != WINDOWAGG_RUN)
        reaches(window, UNBOUNDED);
    if (reaches(window, ++window->current))
        return true;
    begin_partition_at(window, window->unseen);
    if (window->sorting == NULL)
        jit_trim_backlog(window->backlog, window->start);
    return window->start < window->fetched;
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
        const WindowCall *call = &window->calls[index];

        if (call->function == AGGREGATE)
            continue;

        NullableDatum result = result_of(window, call);

        if (unlikely(window->has_fleeting_rows) && !result.isnull)
            result.value = datumCopy(result.value, call->is_result_by_value, call->result_size);
        /* Equal calls share the value, so the first to read it must not change it. */
        context->ecxt_aggvalues[index] =
            MakeExpandedObjectReadOnly(result.value, result.isnull, call->result_size);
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

/* NULL unless the node is a Sort that has all its rows in memory. */
static Sorting *
sorting_in_memory(PlanState *node)
{
    const SortState *sort = (SortState *) node;

    if (!IsA(node, SortState) || sort->datumSort)
        return NULL;

    Sorting *sorting = sort->tuplesortstate;

    return jit_is_adopted(sorting) && sorting->status == SORTED_IN_MEMORY ? sorting : NULL;
}

/* Has the Sort do its work. If the rows are not for us, the node finds the first one fetched. */
static void
begin_scan(StandIn *self)
{
    WindowAggState *node = (WindowAggState *) self->node;
    Window *window = self->state;

    if (window != NULL)
        window->has_rows = false;
    if (!jit_has_plain_offsets((WindowAgg *) node->ss.ps.plan))
        return;

    TupleTableSlot *first = ExecProcNode(outerPlanState(node));

    if (TupIsNull(first))
        return;
    window = self->state = window != NULL ? window : jit_new_window(node);
    window->sorting = sorting_in_memory(outerPlanState(node));
    window->has_rows =
        window->former != NULL && (window->sorting != NULL || jit_may_fetch_ahead(window));
    if (!window->has_rows)
    {
        ExecCopySlot(node->first_part_slot, first);
        return;
    }
    window->has_fetched_all = window->sorting != NULL;
    window->fetched = window->sorting != NULL ? window->sorting->memtupcount : 1;
    if (window->sorting == NULL && window->backlog == NULL)
        window->backlog = jit_new_backlog(self->node, window->former);
    if (window->sorting == NULL)
        jit_add_to_backlog(window->backlog, first);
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

    if (window == NULL || !window->has_rows)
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
    if (window->sorting != NULL)
        count_fetched(window);
    else if (row == NULL)
        jit_empty_backlog(window->backlog);
    return row;
}
