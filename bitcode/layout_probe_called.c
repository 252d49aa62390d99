/*
 * Whether the running server has the layouts that we were built for.
 *
 * The server's own executor takes the first row of a few queries on its catalogs. Then a late
 * member of each struct that we read must have the value that is known from elsewhere: one that was
 * inserted before it would have moved it. A pointer is followed only after such a comparison.
 */
#include "merge_join.h"

#include "access/heapam.h"
#include "access/nbtree.h"
#include "access/xact.h"
#include "executor/execExpr.h"
#include "executor/executor.h"
#include "executor/hashjoin.h"
#include "executor/nodeAgg.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "storage/buf_internals.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

typedef struct Sample
{
    /* The plan must have such a node. It is planned without what the settings name. */
    NodeTag wanted;
    const char *disabled[4], *query;
} Sample;

typedef struct Probe
{
    EState *executor;
    NodeTag wanted;
    bool has_met_wanted;
    const char *unlike;
} Probe;

#define TYPES "pg_catalog.pg_type"
#define JOIN "SELECT a.typname, b.typlen FROM " TYPES " a, " TYPES " b WHERE a.typelem = b.oid"
#define GROUPS "SELECT typlen, pg_catalog.count(typmodin) FROM " TYPES " GROUP BY 1"

static const Sample samples[] = {
    {T_SeqScanState, {0}, "SELECT typname FROM " TYPES " WHERE typlen > '4'::pg_catalog.int2"},
    {T_AppendState, {0}, "SELECT 1 WHERE pg_catalog.now() IS NOT NULL UNION ALL SELECT 2"},
    {T_IncrementalSortState,
     {0},
     "SELECT * FROM (SELECT typlen, typname FROM " TYPES
     " ORDER BY 1 OFFSET 0) t ORDER BY 1, 2 LIMIT 1"},
    {T_SubqueryScanState,
     {0},
     "SELECT FROM (SELECT typbyval FROM " TYPES " OFFSET 0) t WHERE typbyval"},
    {T_AggState, {"enable_sort"}, GROUPS},
    {T_SortState, {"enable_hashagg"}, GROUPS},
    {T_HashJoinState, {"enable_nestloop", "enable_mergejoin"}, JOIN},
    {T_NestLoopState, {"enable_hashjoin", "enable_mergejoin"}, JOIN},
    {T_MergeJoinState, {"enable_hashjoin", "enable_nestloop"}, JOIN},
    {T_IndexScanState,
     {"enable_seqscan", "enable_bitmapscan"},
     "SELECT typlen FROM " TYPES " WHERE oid > 20"},
    {T_IndexOnlyScanState,
     {"enable_seqscan", "enable_bitmapscan"},
     "SELECT oid FROM " TYPES " WHERE oid > 20"},
    {T_BitmapHeapScanState,
     {"enable_seqscan", "enable_indexscan"},
     "SELECT typlen FROM " TYPES " WHERE oid > 20"},
    {T_WindowAggState, {0}, "SELECT pg_catalog.rank() OVER (ORDER BY typlen) FROM " TYPES},
    {T_SetOpState,
     {"enable_sort"},
     "SELECT typlen FROM " TYPES " EXCEPT SELECT '1'::pg_catalog.int2"},
    {T_FunctionScanState,
     {0},
     "SELECT FROM pg_catalog.generate_series(1, 3) WHERE 1 NOT IN (SELECT 2 FROM " TYPES ")"},
};

#define REQUIRE(name, condition)                                                                   \
    do                                                                                             \
    {                                                                                              \
        if (!(condition))                                                                          \
            return name;                                                                           \
    } while (0)

static bool
is_slot(const Probe *probe, TupleTableSlot *slot)
{
    return list_member_ptr(probe->executor->es_tupleTable, slot);
}

static ExprEvalOp
opcode_at(ExprState *expression, int index)
{
    return ExecEvalStepOp(expression, &expression->steps[index]);
}

static const char *
check_heap_scan(ScanState *node)
{
    HeapScanDesc scan = (HeapScanDesc) node->ss_currentScanDesc;
    TupleTableSlot *slot = node->ss_ScanTupleSlot;

    /* Only a scan that stands on a row shows anything. */
    if (scan == NULL || TTS_EMPTY(slot))
        return NULL;
    REQUIRE("TableScanDescData", scan->rs_base.rs_rd == node->ss_currentRelation);
    REQUIRE("TupleTableSlot", slot->tts_tableOid == RelationGetRelid(node->ss_currentRelation));
    REQUIRE("HeapScanDescData",
            ItemPointerEquals(&scan->rs_ctup.t_self, &slot->tts_tid) &&
                scan->rs_cbuf == ((BufferHeapTupleTableSlot *) slot)->buffer &&
                scan->rs_vistuples[scan->rs_cindex - IsA(node, BitmapHeapScanState)] ==
                    slot->tts_tid.ip_posid);
    REQUIRE("BufferDesc", GetBufferDescriptor(scan->rs_cbuf - 1)->buf_id == scan->rs_cbuf - 1 &&
                              GetBufferDescriptor(scan->rs_cbuf - 1)->tag.blockNum ==
                                  ItemPointerGetBlockNumber(&slot->tts_tid));
    REQUIRE("RelationData", node->ss_currentRelation->rd_tableam == GetHeapamTableAmRoutine());
    return NULL;
}

static const char *
check_index_scan(ScanState *node, IndexScanDesc scan)
{
    if (scan == NULL || TTS_EMPTY(node->ss_ScanTupleSlot))
        return NULL;
    REQUIRE("IndexScanDescData", scan->heapRelation == node->ss_currentRelation &&
                                     scan->xs_itupdesc == RelationGetDescr(scan->indexRelation));
    REQUIRE("IndexFetchHeapData",
            !IsA(node, IndexScanState) ||
                ((IndexFetchHeapData *) scan->xs_heapfetch)->xs_cbuf ==
                    ((BufferHeapTupleTableSlot *) node->ss_ScanTupleSlot)->buffer);

    BTScanPos position = &((BTScanOpaque) scan->opaque)->currPos;

    REQUIRE("BTScanOpaqueData", position->itemIndex >= 0 &&
                                    position->itemIndex <= position->lastItem &&
                                    position->lastItem < (int) MaxTIDsPerBTreePage &&
                                    position->items[position->itemIndex].heapTid.ip_blkid.bi_lo ==
                                        scan->xs_heaptid.ip_blkid.bi_lo);
    return NULL;
}

static const char *
check_aggregation(const Probe *probe, AggState *node)
{
    const Agg *plan = (Agg *) node->ss.ps.plan;

    REQUIRE("AggState",
            node->numaggs == 1 && node->numtrans == 1 && node->aggstrategy == plan->aggstrategy);
    if (plan->aggstrategy != AGG_HASHED)
        return NULL;
    REQUIRE("AggState", is_slot(probe, node->hash_spill_wslot) && node->hash_batches_used == 1 &&
                            node->num_hashes == 1 && node->hash_pergroup == node->all_pergroups);
    REQUIRE("AggStatePerHashData", node->perhash->aggnode == plan);
    REQUIRE("AggStatePerAggData",
            node->peragg->resulttypeLen == 8 && node->peragg->resulttypeByVal);
    REQUIRE("AggStatePerTransData", node->pertrans->transfn.fn_oid == node->pertrans->transfn_oid &&
                                        node->pertrans->transtypeLen == 8 &&
                                        node->pertrans->transfn_fcinfo != NULL &&
                                        node->pertrans->serialfn_fcinfo == NULL);
    REQUIRE("TupleHashTableData",
            node->perhash->hashtable->keyColIdx == node->perhash->hashGrpColIdxHash &&
                node->perhash->hashtable->inputslot == node->perhash->hashslot);
    REQUIRE("AggStatePerPhaseData", node->phases->aggnode == plan);

    /* The transitions are among the last of the opcodes. */
    ExprState *transitions = node->phases->evaltrans;

    REQUIRE("ExprEvalOp", transitions->parent == &node->ss.ps &&
                              opcode_at(transitions, transitions->steps_len - 2) ==
                                  EEOP_AGG_PLAIN_TRANS_STRICT_BYVAL);
    REQUIRE("ExprEvalStep",
            transitions->steps[transitions->steps_len - 2].d.agg_trans.pertrans == node->pertrans);
    return NULL;
}

static const char *
check_hash_join(const Probe *probe, HashJoinState *node)
{
    HashJoinTable table = node->hj_HashTable;

    REQUIRE("HashJoinState", is_slot(probe, node->hj_OuterTupleSlot) && node->hj_OuterNotEmpty &&
                                 node->hj_MatchedOuter);
    REQUIRE("HashState", table == ((HashState *) innerPlanState(node))->hashtable);
    REQUIRE("HashJoinTableData", table->nbuckets == 1 << table->log2_nbuckets &&
                                     table->spaceAllowed == get_hash_memory_limit() &&
                                     table->chunks != NULL && table->area == NULL);
    return NULL;
}

static const char *
check_node(const Probe *probe, PlanState *node)
{
    ScanState *scan = (ScanState *) node;
    WindowAggState *window = (WindowAggState *) node;
    IndexScanState *index = (IndexScanState *) node;
    IndexOnlyScanState *index_only = (IndexOnlyScanState *) node;
    BitmapHeapScanState *bitmap = (BitmapHeapScanState *) node;
    IncrementalSortState *incremental = (IncrementalSortState *) node;
    MergeJoinState *merge = (MergeJoinState *) node;
    AppendState *append = (AppendState *) node;
    ListCell *cell;

    REQUIRE("PlanState",
            node->state == probe->executor && node->ps_ResultTupleDesc == ExecGetResultType(node));
    REQUIRE("ExprContext",
            node->ps_ExprContext == NULL ||
                (list_member_ptr(probe->executor->es_exprcontexts, node->ps_ExprContext) &&
                 node->ps_ExprContext->ecxt_estate == probe->executor));
    REQUIRE("ExprState", node->qual == NULL || node->qual->parent == node);
    REQUIRE("ProjectionInfo",
            node->ps_ProjInfo == NULL || node->ps_ProjInfo->pi_exprContext == node->ps_ExprContext);
    foreach (cell, node->subPlan)
    {
        const SubPlanState *subplan = lfirst(cell);

        REQUIRE("SubPlanState", subplan->parent == node && subplan->numCols == 1 &&
                                    subplan->projLeft != NULL && subplan->cur_eq_comp != NULL);
    }
    switch (nodeTag(node))
    {
    case T_BitmapHeapScanState:
        REQUIRE("BitmapHeapScanState",
                bitmap->initialized && bitmap->pstate == NULL && bitmap->bitmapqualorig != NULL);
        __attribute__((fallthrough));
    case T_SeqScanState:
        REQUIRE("ScanState", is_slot(probe, scan->ss_ScanTupleSlot));
        return check_heap_scan(scan);
    case T_IndexScanState:
        REQUIRE("IndexScanState",
                index->iss_RelationDesc != NULL && index->iss_NumOrderByKeys == 0);
        return check_index_scan(scan, index->iss_ScanDesc);
    case T_IndexOnlyScanState:
        REQUIRE("IndexOnlyScanState", is_slot(probe, index_only->ioss_TableSlot));
        return check_index_scan(scan, index_only->ioss_ScanDesc);
    case T_AggState:
        return check_aggregation(probe, (AggState *) node);
    case T_HashJoinState:
        return check_hash_join(probe, (HashJoinState *) node);
    case T_NestLoopState:
        REQUIRE("NestLoopState", ((NestLoopState *) node)->nl_MatchedOuter);
        return NULL;
    case T_MergeJoinState:
        REQUIRE("MergeJoinState",
                merge->mj_MatchedOuter && is_slot(probe, merge->mj_MarkedTupleSlot));
        REQUIRE("MergeJoinClauseData", jit_knows_merge_keys(merge) &&
                                           merge_keys(merge)->outer == merge_keys(merge)->inner);
        REQUIRE("mj_JoinState",
                merge->mj_JoinState == (merge->js.single_match ? AFTER_MATCH : AMONG_MATCHES));
        return NULL;
    case T_SortState:
        REQUIRE("SortState",
                ((SortState *) node)->sort_Done && ((SortState *) node)->tuplesortstate != NULL);
        return NULL;
    case T_WindowAggState:
        REQUIRE("WindowAggState", window->numfuncs == 1 && is_slot(probe, window->temp_slot_2));
        REQUIRE("WindowFuncExprState",
                ((WindowFuncExprState *) linitial(window->funcs))->wfuncno == 0);
        return NULL;
    case T_IncrementalSortState:
        REQUIRE("IncrementalSortState",
                incremental->bound == 1 && incremental->fullsort_state != NULL &&
                    incremental->transfer_tuple != NULL && incremental->shared_info == NULL);
        return NULL;
    case T_AppendState:
        REQUIRE("AppendState", append->as_nplans == 2 && append->as_nasyncplans == 0 &&
                                   append->as_first_partial_plan == 2);
        return NULL;
    case T_SubqueryScanState:
        REQUIRE("SubqueryScanState",
                ((SubqueryScanState *) node)->subplan != NULL &&
                    ((SubqueryScanState *) node)->subplan->state == probe->executor);
        return NULL;
    case T_ResultState:
        REQUIRE("ResultState", (((ResultState *) node)->resconstantqual == NULL) ==
                                   (((Result *) node->plan)->resconstantqual == NULL));
        return NULL;
    case T_SetOpState:
        REQUIRE("SetOpState",
                ((SetOpState *) node)->table_filled && ((SetOpState *) node)->hashtable != NULL);
        return NULL;
    case T_FunctionScanState:
        REQUIRE("FunctionScanState",
                ((FunctionScanState *) node)->simple && ((FunctionScanState *) node)->nfuncs == 1);
        return NULL;
    default:
        return NULL;
    }
}

static bool
finds_unlike(PlanState *node, void *context)
{
    Probe *probe = context;

    probe->has_met_wanted |= nodeTag(node) == probe->wanted;
    probe->unlike = check_node(probe, node);
    return probe->unlike != NULL || planstate_tree_walker(node, finds_unlike, probe);
}

/* Other extensions' hooks are passed over: this is no query of a user's. */
static const char *
check_sample(const Sample *sample)
{
    int settings = NewGUCNestLevel();

    for (const char *const *name = sample->disabled; *name != NULL; name++)
        set_config_option(*name, "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
                          false);

    RawStmt *parsed = linitial(pg_parse_query(sample->query));
    List *queries = pg_analyze_and_rewrite_fixedparams(parsed, sample->query, NULL, 0, NULL);
    PlannedStmt *plan = standard_planner(linitial(queries), sample->query, 0, NULL);
    QueryDesc *query = CreateQueryDesc(plan, sample->query, GetActiveSnapshot(), NULL,
                                       None_Receiver, NULL, NULL, 0);

    /* Alone, this flag compiles nothing. */
    plan->jitFlags = PGJIT_DEFORM;
    standard_ExecutorStart(query, 0);
    REQUIRE("EState", query->estate->es_plannedstmt == plan &&
                          query->estate->es_sourceText == sample->query &&
                          query->estate->es_jit_flags == PGJIT_DEFORM);
#if PG_VERSION_NUM >= 180000
    standard_ExecutorRun(query, ForwardScanDirection, 1);
#else
    standard_ExecutorRun(query, ForwardScanDirection, 1, false);
#endif

    Probe probe = {query->estate, sample->wanted};

    finds_unlike(query->planstate, &probe);
    standard_ExecutorFinish(query);
    standard_ExecutorEnd(query);
    FreeQueryDesc(query);
    AtEOXact_GUC(true, settings);
    return probe.unlike != NULL || probe.has_met_wanted ? probe.unlike : "NodeTag";
}

static const char *
check_all(void)
{
    static const char *const defaults[] = {
        "enable_seqscan",   "enable_indexscan",       "enable_indexonlyscan", "enable_bitmapscan",
        "enable_sort",      "enable_hashagg",         "enable_hashjoin",      "enable_nestloop",
        "enable_mergejoin", "enable_incremental_sort"};
    const char *unlike = NULL;

    REQUIRE("TupleTableSlot",
            TTSOpsVirtual.base_slot_size == sizeof(VirtualTupleTableSlot) &&
                TTSOpsMinimalTuple.base_slot_size == sizeof(MinimalTupleTableSlot) &&
                TTSOpsBufferHeapTuple.base_slot_size == sizeof(BufferHeapTupleTableSlot));

    /* The second of two is where its size says. */
    const Instrumentation *second = InstrAlloc(2, INSTRUMENT_ALL, true) + 1;

    REQUIRE("Instrumentation", second->need_timer && second->need_bufusage && second->async_mode);
    /* These last until the subtransaction ends. */
    for (size_t index = 0; index < lengthof(defaults); index++)
        set_config_option(defaults[index], "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
                          0, false);
    set_config_option("search_path", "pg_catalog", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
                      true, 0, false);
    set_config_option("work_mem", "4MB", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0,
                      false);
    for (size_t index = 0; index < lengthof(samples) && unlike == NULL; index++)
        unlike = check_sample(&samples[index]);
    return unlike;
}

bool
jit_can_probe_layouts(void)
{
    return IsTransactionState() && !IsInParallelMode() && ActiveSnapshotSet();
}

/* The name of a struct that differs, "" if none does, or NULL if a query has failed. */
const char *
jit_probe_layouts(void)
{
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    const char *volatile verdict = NULL;
    ErrorData *volatile error = NULL;

    BeginInternalSubTransaction(NULL);
    PG_TRY();
    {
        const char *unlike = check_all();

        verdict = unlike != NULL ? unlike : "";
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        error = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();
    RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
    if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
        ReThrowError(error);
    return verdict;
}
