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
} StandIn;

extern Datum jit_reset_row_memory(Datum context);
extern bool jit_runs_only_c(Oid function, Oid type);

INLINE void
reset_row_memory(ExprContext *context)
{
    jit_reset_row_memory((Datum) context->ecxt_per_tuple_memory);
}
