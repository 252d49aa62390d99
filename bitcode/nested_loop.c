/* The inner side of a nested loop, which is any plan. It runs in the query's memory. */
#include "helper.h"

#include "executor/executor.h"

/* The code has set the parameters' values. */
Datum
jit_restart_inner(Datum node)
{
    PlanState *join = (PlanState *) node;
    PlanState *inner = innerPlanState(join);
    MemoryContext row_memory = MemoryContextSwitchTo(join->state->es_query_cxt);
    ListCell *cell;

    foreach (cell, ((NestLoop *) join->plan)->nestParams)
        inner->chgParam =
            bms_add_member(inner->chgParam, ((NestLoopParam *) lfirst(cell))->paramno);
    ExecReScan(inner);
    MemoryContextSwitchTo(row_memory);
    return 0;
}

Datum
jit_pull_inner(Datum node)
{
    PlanState *join = (PlanState *) node;
    MemoryContext row_memory = MemoryContextSwitchTo(join->state->es_query_cxt);
    TupleTableSlot *slot = ExecProcNode(innerPlanState(join));

    MemoryContextSwitchTo(row_memory);
    return TupIsNull(slot) ? 0 : (Datum) slot;
}

Datum
jit_suspend_loop(Datum node, Datum outer)
{
    NestLoopState *join = (NestLoopState *) node;

    join->js.ps.ps_ExprContext->ecxt_outertuple = (TupleTableSlot *) outer;
    join->nl_MatchedOuter = true;
    join->nl_NeedNewOuter = false;
    return 0;
}
