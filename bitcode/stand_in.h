/* A function of ours in the place of a node's own. See src/pg/node/stand_in.rs. */
#pragma once

#include "helper.h"

#include "executor/executor.h"
#include "miscadmin.h"

typedef struct StandIn
{
    PlanState *node;
    ExecProcNodeMtd own;
    /* In the query's memory, and NULL until the function needs some. */
    void *state;
    /* Those that it has dealt with itself. */
    uint64 rows;
    /* Likewise for the searches of an index. */
    uint64 searches;
    /* For its own use. */
    uint64 calls;
    /* Whether the node may have been called before it was routed to us. */
    bool has_node_run;
} StandIn;

extern StandIn *jit_stand_in_of(PlanState *node);
extern TupleTableSlot *jit_stand_in_row(PlanState *node);
extern Datum jit_reset_row_memory(Datum context);
extern bool jit_may_be_volatile(Node *expression);
extern bool jit_runs_only_c(Oid function, Oid type);

INLINE void
reset_row_memory(ExprContext *context)
{
    jit_reset_row_memory((Datum) context->ecxt_per_tuple_memory);
}

/* For a node that is not for us after all. A pipeline that has been put in front still calls us. */
INLINE void
step_aside(StandIn *self)
{
    if (self->node->ExecProcNodeReal == jit_stand_in_row)
        ExecSetExecProcNode(self->node, self->own);
}
