/* What extensions do around the executor. */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/spi.h"
#include "nodes/nodeFuncs.h"
#include "storage/ipc.h"
#include "utils/builtins.h"

#define MOST_NODES 32

PG_FUNCTION_INFO_V1(probe_with_cleanup);
PG_FUNCTION_INFO_V1(probe_wrap_nodes);
PG_FUNCTION_INFO_V1(probe_rows_seen);

static void
clean_up(int code, Datum argument)
{
    (void) code;
    (void) argument;
}

/* Runs a query while an exit callback is in force, which must still be the latest afterwards. */
Datum
probe_with_cleanup(PG_FUNCTION_ARGS)
{
    const char *query = text_to_cstring(PG_GETARG_TEXT_PP(0));

    SPI_connect();
    PG_ENSURE_ERROR_CLEANUP(clean_up, 0);
    SPI_execute(query, true, 0);
    PG_END_ENSURE_ERROR_CLEANUP(clean_up, 0);
    SPI_finish();
    PG_RETURN_VOID();
}

static bool wraps_appends;
static bool wraps_outermost;
static ExecProcNodeMtd wrapped[MOST_NODES];
static int64 rows_seen;

static TupleTableSlot *
count_rows(PlanState *node)
{
    TupleTableSlot *row = wrapped[node->plan->plan_node_id](node);

    rows_seen += !TupIsNull(row);
    return row;
}

static bool
wrap_tree(PlanState *node, void *context)
{
    if (nodeTag(node) == (wraps_appends ? T_AppendState : T_SeqScanState) &&
        node->plan->plan_node_id < MOST_NODES)
    {
        wrapped[node->plan->plan_node_id] = node->ExecProcNodeReal;
        if (wraps_outermost)
            node->ExecProcNode = count_rows;
        else
            ExecSetExecProcNode(node, count_rows);
    }
    return planstate_tree_walker(node, wrap_tree, context);
}

static void
start_and_wrap(QueryDesc *query, int flags)
{
    standard_ExecutorStart(query, flags);
    wrap_tree(query->planstate, NULL);
}

/* Counts the rows of each Seq Scan or Append from now on, in one of the two ways to wrap a node. */
Datum
probe_wrap_nodes(PG_FUNCTION_ARGS)
{
    wraps_appends = PG_GETARG_BOOL(0);
    wraps_outermost = PG_GETARG_BOOL(1);
    rows_seen = 0;
    ExecutorStart_hook = start_and_wrap;
    PG_RETURN_VOID();
}

Datum
probe_rows_seen(PG_FUNCTION_ARGS)
{
    (void) fcinfo;
    PG_RETURN_INT64(rows_seen);
}
