/* Questions about a plan's nodes that need the server's macros. */
#include "helper.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language_d.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

/* One that is polymorphic calls those of its elements or members, which may be a user's. */
bool
jit_runs_only_c(Oid function, Oid type)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

    if (!HeapTupleIsValid(row))
        return false;

    Form_pg_proc procedure = (Form_pg_proc) GETSTRUCT(row);
    Oid argument = procedure->proargtypes.values[0];
    bool is_c = procedure->prolang == INTERNALlanguageId || procedure->prolang == ClanguageId;
    bool has_parts =
        argument == RECORDOID || (IsPolymorphicType(argument) && argument != ANYENUMOID);
    bool is_known = type < FirstNormalObjectId && type != RECORDOID && type != RECORDARRAYOID;

    ReleaseSysCache(row);
    return is_c && (is_known || !has_parts);
}

static bool
is_dropped(Oid function, void *unused pg_attribute_unused())
{
    return !SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(function));
}

/* A cursor can go on calling such a function, but asking about it raises an error. */
static bool
calls_dropped_function(Node *node, void *unused)
{
    return node != NULL && (check_functions_in_node(node, is_dropped, unused) ||
                            expression_tree_walker(node, calls_dropped_function, unused));
}

bool
jit_may_be_volatile(Node *expression)
{
    return calls_dropped_function(expression, NULL) || contain_volatile_functions(expression);
}

bool
jit_may_be_mutable(Node *expression)
{
    return calls_dropped_function(expression, NULL) || contain_mutable_functions(expression);
}

static bool
keys_run_only_c(AggState *node, Agg *plan, FmgrInfo *hashes)
{
    TupleDesc input = ExecGetResultType(outerPlanState(node));

    for (int key = 0; key < plan->numCols; key++)
    {
        Oid type = TupleDescAttr(input, plan->grpColIdx[key] - 1)->atttypid;

        if (!jit_runs_only_c(get_opcode(plan->grpOperators[key]), type) ||
            (hashes != NULL && !jit_runs_only_c(hashes[key].fn_oid, type)))
            return false;
    }
    return true;
}

bool
jit_groups_by_c_functions(AggState *node)
{
    for (int set = 0; set < node->num_hashes; set++)
        if (!keys_run_only_c(node, node->perhash[set].aggnode, node->perhash[set].hashfunctions))
            return false;
    return node->aggstrategy == AGG_HASHED || keys_run_only_c(node, node->phases[1].aggnode, NULL);
}

/* The members of a UNION ALL are subqueries. */
bool
jit_appends_partitions(PlanState *node)
{
    const Bitmapset *parents = IsA(node, AppendState) ? ((Append *) node->plan)->apprelids : NULL;

    for (int parent = -1; (parent = bms_next_member(parents, parent)) >= 0;)
        if (exec_rt_fetch(parent, node->state)->rtekind != RTE_RELATION)
            return false;
    return !bms_is_empty(parents);
}

MemoryContext
jit_memory_of_sort(SortState *node)
{
    return GetMemoryChunkContext(node->tuplesortstate);
}
