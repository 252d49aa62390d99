/*
 * Writes the rows for whose groups there is no room to the Agg node's own tapes, and reads them
 * back.
 *
 * Which groups come out together follows from the number of partitions and the estimates of their
 * sizes, so all of that is reckoned as the node would. This is for a node with one grouping set.
 */
#include "group.h"

#include <math.h>

#include "executor/execExpr.h"
#include "lib/hyperloglog.h"
#include "utils/logtape.h"
#include "utils/memutils.h"

/* HashAggSpill and HashAggBatch, which nodeAgg.c keeps private. Each is checked before its use. */
typedef struct Spill
{
    int count;
    LogicalTape **tapes;
    int64 *rows;
    uint32 mask;
    int shift;
    hyperLogLogState *groups;
} Spill;

typedef struct Batch
{
    int set;
    int used_bits;
    LogicalTape *tape;
    int64 rows;
    double groups;
} Batch;

#define ESTIMATE_BITS 5

INLINE bool
looks_like_first_spill(const Spill *spill)
{
    return spill->shift >= 22 && spill->shift <= 30 && spill->count == 1 << (32 - spill->shift) &&
           spill->mask == PG_UINT32_MAX << spill->shift;
}

static bool
looks_like_batch(Batch *batch)
{
    return batch->set == 0 && batch->used_bits >= 2 && batch->used_bits <= 20 && batch->rows > 0 &&
           batch->groups >= 0.5 && batch->groups <= 16.0 * (double) batch->rows;
}

/* The hash lies right before the tuple. */
INLINE void
write_row(Spill *spill, MinimalTuple tuple, uint32 hash)
{
    uint32 partition = (hash & spill->mask) >> spill->shift, *start = (uint32 *) tuple - 1;

    *start = hash;
    spill->rows[partition]++;
    addHyperLogLog(&spill->groups[partition], hash_bytes_uint32(hash));
    LogicalTapeWrite(spill->tapes[partition], start, sizeof hash + tuple->t_len);
}

/* For the row whose group has just been looked for in vain. It is in `spilled_row`. */
int64
jit_spill_row(Datum address)
{
    Grouper *grouper = (Grouper *) address;
    AggState *node = grouper->node;
    Spill *spill = (Spill *) node->hash_spills;

    if (!node->hash_spill_mode || !looks_like_first_spill(spill))
        return UNCOVERED;

    MemoryContext before = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);

    write_row(spill, HJTUPLE_MINTUPLE(jit_form_row(grouper->spill_former, grouper->spilled_row)),
              grouper->hash);
    MemoryContextSwitchTo(before);
    return 0;
}

/* Enough partitions for each to fit in memory by a half, with buffers in a quarter of it. */
static Spill
new_spill(AggState *node, const Batch *batch)
{
    double limit = (double) get_hash_memory_limit();
    double wanted = 1 + 1.5 * batch->groups * node->hashentrysize / limit;
    int count = (int) fmin(fmax(fmin(wanted, (limit * 0.25 - BLCKSZ) / BLCKSZ), 4), 1024);
    int bits = (int) pg_ceil_log2_32(count);
    Spill spill = {.count = 1 << bits, .shift = 32 - batch->used_bits - bits};

    spill.mask = (uint32) (spill.count - 1) << spill.shift;
    spill.tapes = (LogicalTape **) palloc(spill.count * sizeof(LogicalTape *));
    spill.rows = palloc0(spill.count * sizeof(int64));
    spill.groups = palloc0(spill.count * sizeof(hyperLogLogState));
    for (int index = 0; index < spill.count; index++)
    {
        spill.tapes[index] = LogicalTapeCreate(node->hash_tapeset);
        initHyperLogLog(&spill.groups[index], ESTIMATE_BITS);
    }
    return spill;
}

static void
queue_partitions(AggState *node, Spill spill)
{
    for (int index = 0; index < spill.count; index++)
    {
        if (spill.rows[index] == 0)
            continue;

        Batch *batch = palloc(sizeof *batch);

        *batch = (Batch) {0, 32 - spill.shift, spill.tapes[index], spill.rows[index],
                          estimateHyperLogLog(&spill.groups[index])};
        freeHyperLogLog(&spill.groups[index]);
        LogicalTapeRewindForRead(batch->tape, BLCKSZ);
        node->hash_batches = lappend(node->hash_batches, batch);
        node->hash_batches_used++;
    }
    pfree((void *) spill.tapes);
    pfree(spill.rows);
    pfree(spill.groups);
}

/* The size of a group in this batch sets the limits for the next. The rest is for EXPLAIN. */
static void
take_stock(AggState *node, int partitions)
{
    size_t bytes = MemoryContextMemAllocated(node->hashcontext->ecxt_per_tuple_memory, true);

    if (node->hash_ngroups_current > 0)
        node->hashentrysize =
            sizeof(TupleHashEntryData) + (double) bytes / (double) node->hash_ngroups_current;
    node->hash_mem_peak =
        Max(node->hash_mem_peak, jit_memory_of_groups(node) + (size_t) (partitions + 1) * BLCKSZ);
    node->hash_disk_used = Max(node->hash_disk_used,
                               (uint64) LogicalTapeSetBlocks(node->hash_tapeset) * (BLCKSZ / 1024));
}

/* The variant that reads stored tuples, which the node builds for its first batch. */
static ExprState *
transitions_for_batches(AggState *node)
{
    PlanState *state = &node->ss.ps;
    ExprState **known = &node->phase->evaltrans_cache[true][true];

    if (*known == NULL)
    {
        const TupleTableSlotOps *kind = state->outerops;
        bool is_fixed = state->outeropsfixed;

        state->outerops = &TTSOpsMinimalTuple;
        state->outeropsfixed = true;
        *known = ExecBuildAggTrans(node, node->phase, false, true, true);
        state->outerops = kind;
        state->outeropsfixed = is_fixed;
    }
    return node->phase->evaltrans = *known;
}

static void
forget_groups(AggState *node)
{
    ReScanExprContext(node->hashcontext);
#if PG_VERSION_NUM >= 180000
    MemoryContextReset(node->hash_tablecxt);
#endif
    ResetTupleHashTable(node->perhash->hashtable);
    node->hash_ngroups_current = 0;
    node->hash_pergroup[0] = NULL;
}

static MinimalTuple
read_row(Grouper *grouper, LogicalTape *tape)
{
    struct
    {
        uint32 hash, size;
    } head;

    if (LogicalTapeRead(tape, &head, sizeof head) == sizeof head)
    {
        MinimalTuple tuple = jit_make_room(grouper->spill_former, head.size);
        size_t rest = head.size - sizeof head.size;

        tuple->t_len = head.size;
        grouper->hash = head.hash;
        if (LogicalTapeRead(tape, &tuple->t_len + 1, rest) == rest)
            return tuple;
    }
    ereport(ERROR, errcode_for_file_access(), errmsg_internal("a spilled row is incomplete"));
}

/* False if the row has to be spilled again. */
INLINE bool
aggregate_row(Grouper *grouper, MinimalTuple tuple, ExprState *transitions)
{
    AggState *node = grouper->node;
    TupleTableSlot *slot = ExecStoreMinimalTuple(tuple, node->hash_spill_rslot, false);
    bool is_null;

    deform_row(grouper->spill_former, tuple, grouper->width, slot->tts_values, slot->tts_isnull);
    for (int index = 0; index < grouper->former->count; index++)
    {
        int column = grouper->set->hashGrpColIdxInput[index] - 1;

        grouper->row->tts_values[index] = slot->tts_values[column];
        grouper->row->tts_isnull[index] = slot->tts_isnull[column];
    }

    int64 states = jit_find_or_add_hashed_group(grouper);

    if (states != UNCOVERED && node->numtrans > 0)
    {
        node->hash_pergroup[0] = (AggStatePerGroup) states;
        node->tmpcontext->ecxt_outertuple = slot;
        /* From 18 on, transitions give no result and must not be asked for one. */
        MemoryContext before = MemoryContextSwitchTo(node->tmpcontext->ecxt_per_tuple_memory);

        transitions->evalfunc(transitions, node->tmpcontext,
                              PG_VERSION_NUM >= 180000 ? NULL : &is_null);
        MemoryContextSwitchTo(before);
    }
    reset_row_memory(node->tmpcontext);
    return states != UNCOVERED;
}

/* Gives the number of rows, which is zero if the next batch is for the node, or there is none. */
int64
jit_refill_groups(Grouper *grouper)
{
    AggState *node = grouper->node;

    if (node->hash_batches == NIL || !looks_like_batch(llast(node->hash_batches)))
        return 0;

    Batch batch = *(Batch *) llast(node->hash_batches);
    Spill spill = {0};

    pfree(llast(node->hash_batches));
    node->hash_batches = list_delete_last(node->hash_batches);
    hash_agg_set_limits(node->hashentrysize, batch.groups, batch.used_bits, &node->hash_mem_limit,
                        &node->hash_ngroups_limit, NULL);
    forget_groups(node);

    ExprState *transitions = transitions_for_batches(node);

    for (int64 row = 0; row < batch.rows; row++)
    {
        CHECK_FOR_INTERRUPTS();

        MinimalTuple tuple = read_row(grouper, batch.tape);

        if (aggregate_row(grouper, tuple, transitions))
            continue;
        if (spill.count == 0)
            spill = new_spill(node, &batch);
        write_row(&spill, tuple, grouper->hash);
    }
    ExecClearTuple(node->hash_spill_rslot);
    LogicalTapeClose(batch.tape);
    if (spill.count > 0)
        queue_partitions(node, spill);
    take_stock(node, spill.count);
    node->hash_spill_mode = false;
    ResetTupleHashIterator(node->perhash->hashtable, &node->perhash->hashiter);
    return batch.rows;
}
