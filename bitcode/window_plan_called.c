/* Reads a WindowAgg node, to see whether its stand-in can do its work. */
#include "window.h"

#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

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

/* A frame that never loses a row is never aggregated again. */
static int64
hindsight_of(const Window *window, const WindowCall *call)
{
    if (call->function == NEIGHBOUR)
        return -call->number;
    if (call->function == AGGREGATE && window->preceding < UNBOUNDED)
        return window->preceding + 1;
    return call->function == FIRST_VALUE ? window->preceding : 0;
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

Window *
jit_new_window(WindowAggState *node)
{
    const WindowAgg *plan = (WindowAgg *) node->ss.ps.plan;
    TupleDesc type = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
    Window *window = palloc0(offsetof(Window, calls) + node->numfuncs * sizeof(WindowCall));
    ListCell *cell;

    window->node = node;
    window->call_count = node->numfuncs;
    window->hindsight = 1;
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
        get_typlenbyval(state->wfunc->wintype, &call->result_size, &call->is_result_by_value);
        if (!read_call(window, call))
            return window;
        window->hindsight = Max(window->hindsight, hindsight_of(window, call));
    }
    for (int index = 0; index < NEAR_ROWS; index++)
        window->slots[index] = ExecInitExtraTupleSlot(node->ss.ps.state, type, &TTSOpsMinimalTuple);
    window->former = jit_new_former(type, CurrentMemoryContext);
    return window;
}

bool
jit_has_plain_offsets(const WindowAgg *plan)
{
    for (int end = 0; end < 2; end++)
    {
        Node *expression = end ? plan->endOffset : plan->startOffset;
        int64 offset;

        if (expression != NULL && (!(plan->frameOptions & FRAMEOPTION_ROWS) ||
                                   !read_literal(expression, &offset) || offset < 0))
            return false;
    }
    return true;
}

static bool
projects_plainly(const Window *window)
{
    ListCell *cell;

    foreach (cell, window->node->ss.ps.plan->targetlist)
    {
        const Expr *column = lfirst_node(TargetEntry, cell)->expr;

        if (!IsA(column, Var) && !IsA(column, WindowFunc))
            return false;
    }
    return true;
}

static bool
cannot_fail(const WindowCall *call)
{
    const WindowFunc *function = call->state->wfunc;
    ListCell *cell;

    foreach (cell, function->args)
        if (!IsA(lfirst(cell), Var) && !IsA(lfirst(cell), Const))
            return false;
    if (call->function != AGGREGATE || function->aggfilter != NULL)
        return function->aggfilter == NULL;
    if (function->winfnoid == F_COUNT_ || function->winfnoid == F_COUNT_ANY)
        return true;

    Oid type = exprType(linitial(function->args));

    /* These have room to spare in every aggregate, as has a numeric with a declared precision. */
    return type == INT2OID || type == INT4OID || type == INT8OID ||
           (type == NUMERICOID && exprTypmod(linitial(function->args)) >= VARHDRSZ);
}

/* Whether fetching from a lower window has no effect. */
static bool
is_quiet(const Window *window)
{
    if (window == NULL || !window->has_rows || window->node->runcondition != NULL ||
        window->node->ss.ps.qual != NULL || !projects_plainly(window))
        return false;
    for (int index = 0; index < window->call_count; index++)
        if (!cannot_fail(&window->calls[index]))
            return false;
    return true;
}

/*
 * Once its own store has spilled, the node fetches whole partitions. EXPLAIN counts those rows, and
 * they are projected after a run condition has failed.
 */
bool
jit_may_fetch_ahead(const Window *window)
{
    PlanState *below = outerPlanState(window->node);

    return below->instrument == NULL &&
           (window->node->runcondition == NULL || projects_plainly(window)) &&
           (IsA(below, SortState) || is_quiet(jit_stand_in_of(below)->state));
}
