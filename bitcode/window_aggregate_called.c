/*
 * The server's own aggregates over a window's frame. Each has the inputs that PostgreSQL would give
 * it, in the same order, and starts again where it would. So floats come out to the bit.
 */
#include "aggregate.h"
#include "window.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "optimizer/clauses.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

typedef struct WindowAggregate
{
    /* The last two may have no address. */
    FmgrInfo add, remove, finish;
    MemoryContext memory;
    NullableDatum initial, state;
    int16 state_size, result_size;
    bool is_state_by_value, is_result_by_value;
    int64 inputs;
    bool restarts;
    /* Is kept in `memory`, while later rows may have the same frame. */
    NullableDatum result;
    bool has_result;
} WindowAggregate;

/* The functions of such an aggregate would ask their expressions for their types. */
static bool
is_polymorphic(Oid function)
{
    Oid *types;
    int count;

    get_func_signature(function, &types, &count);
    return count > 1 || (count == 1 && IsPolymorphicType(types[0]));
}

static NullableDatum
initial_state(HeapTuple definition, AttrNumber column, Oid type)
{
    NullableDatum initial;
    Oid input, parameter;

    initial.value = SysCacheGetAttr(AGGFNOID, definition, column, &initial.isnull);
    if (initial.isnull)
        return (NullableDatum) {.isnull = true};
    getTypeInputInfo(type, &input, &parameter);
    initial.value = OidInputFunctionCall(input, TextDatumGetCString(initial.value), parameter, -1);
    return initial;
}

static void
use_native_sums(WindowAggregate *aggregate)
{
    if (aggregate->add.fn_oid != F_NUMERIC_AVG_ACCUM || !jit_has_known_states())
        return;
    aggregate->add.fn_addr = jit_add_to_numeric_sum;
    if (aggregate->finish.fn_oid == F_NUMERIC_SUM)
        aggregate->finish.fn_addr = jit_settled_sum;
    if (aggregate->finish.fn_oid == F_NUMERIC_AVG)
        aggregate->finish.fn_addr = jit_settled_avg;
}

WindowAggregate *
jit_new_window_aggregate(Window *window, WindowFunc *call)
{
    if (call->winfnoid >= FirstGenbkiObjectId || is_polymorphic(call->winfnoid) ||
        jit_may_be_volatile((Node *) call) || contain_subplans((Node *) call))
        return NULL;

    HeapTuple definition = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->winfnoid));
    Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(definition);
    bool moves = OidIsValid(form->aggminvtransfn) &&
                 !(window->node->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING);
    Oid type = moves ? form->aggmtranstype : form->aggtranstype;
    Oid finish = moves ? form->aggmfinalfn : form->aggfinalfn;
    WindowAggregate *aggregate = palloc0(sizeof *aggregate);

    fmgr_info(moves ? form->aggmtransfn : form->aggtransfn, &aggregate->add);
    if (moves)
        fmgr_info(form->aggminvtransfn, &aggregate->remove);
    if (OidIsValid(finish))
        fmgr_info(finish, &aggregate->finish);
    aggregate->initial = initial_state(
        definition, moves ? Anum_pg_aggregate_aggminitval : Anum_pg_aggregate_agginitval, type);
    ReleaseSysCache(definition);
    get_typlenbyval(type, &aggregate->state_size, &aggregate->is_state_by_value);
    get_typlenbyval(call->wintype, &aggregate->result_size, &aggregate->is_result_by_value);
    aggregate->memory =
        AllocSetContextCreate(CurrentMemoryContext, "jit_provider window", ALLOCSET_DEFAULT_SIZES);
    use_native_sums(aggregate);
    return aggregate;
}

INLINE Datum
copy_to(MemoryContext memory, Datum value, bool is_by_value, int size)
{
    if (is_by_value)
        return value;

    MemoryContext before = MemoryContextSwitchTo(memory);

    value = datumCopy(value, false, size);
    MemoryContextSwitchTo(before);
    return value;
}

INLINE void
keep_as_state(WindowAggregate *aggregate, NullableDatum state)
{
    if (!state.isnull)
        state.value = copy_to(aggregate->memory, state.value, aggregate->is_state_by_value,
                              aggregate->state_size);
    aggregate->state = state;
}

static void
start_again(WindowAggregate *aggregate)
{
    jit_reset_row_memory((Datum) aggregate->memory);
    keep_as_state(aggregate, aggregate->initial);
    aggregate->inputs = 0;
    aggregate->has_result = false;
}

INLINE NullableDatum
invoke(Window *window, const WindowCall *call, FmgrInfo *function, int count, NullableDatum input)
{
    LOCAL_FCINFO(fcinfo, 2);

    InitFunctionCallInfoData(*fcinfo, function, (short) count, call->state->wfunc->inputcollid,
                             (Node *) window->node, NULL);
    fcinfo->args[0] = call->aggregate->state;
    fcinfo->args[1] = input;
    window->node->curaggcontext = call->aggregate->memory;

    Datum result = FunctionCallInvoke(fcinfo);

    window->node->curaggcontext = NULL;
    return (NullableDatum) {result, fcinfo->isnull};
}

/* Adds a row to the state, or removes it. False if that could not be done. */
INLINE bool
advance(Window *window, const WindowCall *call, TupleTableSlot *row, bool removes)
{
    WindowAggregate *aggregate = call->aggregate;
    FmgrInfo *function = removes ? &aggregate->remove : &aggregate->add;
    ExprContext *context = window->node->tmpcontext;
    NullableDatum input = {0}, old = aggregate->state;

    if (call->state->aggfilter != NULL)
    {
        NullableDatum passes = evaluate_on(row, call->state->aggfilter, context);

        if (passes.isnull || !DatumGetBool(passes.value))
            return true;
    }
    if (call->state->args != NIL)
        input = evaluate_on(row, linitial(call->state->args), context);
    if (function->fn_strict && input.isnull)
        return true;
    if (removes && aggregate->inputs == 1)
    {
        start_again(aggregate);
        return true;
    }
    if (function->fn_strict && old.isnull)
    {
        if (aggregate->inputs++ == 0)
            keep_as_state(aggregate, input);
        return true;
    }

    NullableDatum new = invoke(window, call, function, 1 + list_length(call->state->args), input);

    if (removes && new.isnull)
        return false;
    aggregate->inputs += removes ? -1 : 1;
    if (aggregate->is_state_by_value || new.value == old.value)
    {
        aggregate->state = new;
        return true;
    }
    keep_as_state(aggregate, new);
    if (!old.isnull)
        pfree(DatumGetPointer(old.value));
    return true;
}

/* Runs a statement with each of them as `call`. */
#define FOR_EACH_AGGREGATE_CALL(window)                                                            \
    for (WindowCall *call = (window)->calls; call < (window)->calls + (window)->call_count;        \
         call++)                                                                                   \
        if (call->function == AGGREGATE)

/* Takes out the rows before `start`. True if any aggregate has had to start again instead. */
INLINE bool
remove_rows(Window *window, int64 start)
{
    int keeping = 0, all = 0;

    FOR_EACH_AGGREGATE_CALL(window)
    {
        call->aggregate->restarts =
            window->frame_end <= start ||
            (window->frame_start != start && call->aggregate->remove.fn_addr == NULL);
        keeping += !call->aggregate->restarts;
        all++;
    }
    for (int64 position = window->frame_start; position < start && keeping > 0; position++)
    {
        FOR_EACH_AGGREGATE_CALL(window)
        {
            if (!call->aggregate->restarts &&
                !advance(window, call, row_at(window, position), true))
            {
                call->aggregate->restarts = true;
                keeping--;
            }
        }
        reset_row_memory(window->node->tmpcontext);
    }
    FOR_EACH_AGGREGATE_CALL(window)
    {
        if (call->aggregate->restarts)
            start_again(call->aggregate);
    }
    return keeping < all;
}

INLINE void
move_frame(Window *window, int64 start, int64 end)
{
    ExprContext *context = window->node->tmpcontext;
    MemoryContext before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

    for (int64 position = remove_rows(window, start) ? start : window->frame_end; position < end;
         position++)
    {
        CHECK_FOR_INTERRUPTS();
        FOR_EACH_AGGREGATE_CALL(window)
        {
            if (call->aggregate->restarts || position >= window->frame_end)
                advance(window, call, row_at(window, position), false);
        }
        reset_row_memory(context);
    }
    window->frame_start = start;
    window->frame_end = end;
    MemoryContextSwitchTo(before);
}

INLINE NullableDatum
finish(Window *window, const WindowCall *call, bool is_needed_again)
{
    WindowAggregate *aggregate = call->aggregate;

    if (aggregate->finish.fn_addr == NULL ||
        (aggregate->finish.fn_strict && aggregate->state.isnull))
        return aggregate->state;
    if (aggregate->has_result && !aggregate->is_result_by_value && !aggregate->result.isnull)
        pfree(DatumGetPointer(aggregate->result.value));

    NullableDatum result = invoke(window, call, &aggregate->finish, 1, (NullableDatum) {0});

    if (is_needed_again && !result.isnull)
        result.value = copy_to(aggregate->memory, result.value, aggregate->is_result_by_value,
                               aggregate->result_size);
    aggregate->has_result = is_needed_again;
    return aggregate->result = result;
}

void
jit_aggregate_frame(Window *window, int64 start, int64 end)
{
    ExprContext *context = window->node->ss.ps.ps_ExprContext;
    bool has_moved = start != window->frame_start || end != window->frame_end;
    bool is_needed_again =
        end > window->current + 1 && window->current + 1 - window->preceding <= window->start;

    if (has_moved)
        move_frame(window, start, end);
    FOR_EACH_AGGREGATE_CALL(window)
    {
        NullableDatum result = !has_moved && call->aggregate->has_result
                                   ? call->aggregate->result
                                   : finish(window, call, is_needed_again);

        context->ecxt_aggvalues[call - window->calls] = result.value;
        context->ecxt_aggnulls[call - window->calls] = result.isnull;
    }
}
