/* Keeps the state of a join node as its own function would, so that either can go on. */
#include "join.h"

#include "executor/nodeHashjoin.h"
#include "miscadmin.h"

/* See `Phase` in src/pg/node/join.rs. */
enum
{
    BUILDING,
    BUSY,
    STREAMING,
    IN_BATCH
};

typedef struct TableShape
{
    bool is_shared;
    bool has_batches;
    size_t bytes;
} TableShape;

INLINE HashJoinTuple
next_row(HashJoinTable table, HashJoinTuple row)
{
    return table->parallel_state != NULL ? shared_row(table, row->next.shared) : row->next.unshared;
}

/* An outer row that has had a partner is done with if its bucket has no more of its hash. */
static void
leave_finished_bucket(HashJoinState *join)
{
    HashJoinTuple row = join->hj_CurTuple;

    if (row == NULL || !join->hj_MatchedOuter)
        return;
    do
        row = next_row(join->hj_HashTable, row);
    while (row != NULL && row->hashvalue != join->hj_CurHashValue);
    if (row == NULL)
        join->hj_JoinState = NEEDS_OUTER_ROW;
}

int
jit_hash_join_phase(HashJoinState *join)
{
    HashJoinTable table = join->hj_HashTable;

    if (join->hj_JoinState < NEEDS_OUTER_ROW)
        return BUILDING;
    if (join->hj_JoinState == SCANS_BUCKET)
        leave_finished_bucket(join);
    if (join->hj_JoinState != NEEDS_OUTER_ROW || !TupIsNull(join->hj_FirstOuterTupleSlot))
        return BUSY;
    /* Workers that share a table write all outer rows out first, if it has several batches. */
    if (table->parallel_state != NULL ? table->nbatch > 1 : table->curbatch > 0)
        return IN_BATCH;
    return STREAMING;
}

void
jit_describe_table(HashJoinTable table, TableShape *shape)
{
    shape->is_shared = table->parallel_state != NULL;
    shape->has_batches = table->nbatch > 1;
    shape->bytes =
        shape->is_shared ? (size_t) (table->totalTuples / table->nbatch) * 48 : table->spaceUsed;
}

bool
jit_table_has_skew(HashJoinTable table)
{
    return table->skewEnabled;
}

/* It has no columns, and is the last of its bucket. */
Datum
jit_null_inner_row(void)
{
    enum
    {
        SIZE = MAXALIGN(SizeofMinimalTupleHeader + MaxTupleAttributeNumber / BITS_PER_BYTE)
    };
    static Datum row[(HJTUPLE_OVERHEAD + SIZE) / sizeof(Datum)];
    MinimalTuple tuple = HJTUPLE_MINTUPLE(row);

    tuple->t_len = SIZE;
    tuple->t_hoff = SIZE + MINIMAL_TUPLE_OFFSET;
    tuple->t_infomask = HEAP_HASNULL;
    tuple->t_infomask2 = MaxTupleAttributeNumber;
    return (Datum) row;
}

Datum
jit_store_join_row(Datum slot, Datum row)
{
    ExecForceStoreMinimalTuple(HJTUPLE_MINTUPLE(row), (TupleTableSlot *) slot, false);
    return slot;
}

Datum
jit_suspend_probe(Datum node, Datum row, Datum outer)
{
    HashJoinState *join = (HashJoinState *) node;

    join->js.ps.ps_ExprContext->ecxt_outertuple = (TupleTableSlot *) outer;
    join->hj_CurTuple = (HashJoinTuple) row;
    join->hj_CurHashValue = join->hj_CurTuple->hashvalue;
    join->hj_MatchedOuter = true;
    join->hj_JoinState = SCANS_BUCKET;
    return 0;
}

Datum
jit_save_outer_row(Datum join, Datum former, Datum slot, Datum hash)
{
    HashJoinTable table = table_of(join);
    HashJoinTuple row = jit_form_row((Former *) former, (TupleTableSlot *) slot);
    BufFile **file = &table->outerBatchFile[batch_of(table, hash)];
    /* Writing can make a file, or a further segment of one, which must outlast the row. */
    MemoryContext row_memory = MemoryContextSwitchTo(((Former *) former)->memory);

    if (likely(*file != NULL))
        write_to_batch(*file, row, hash);
    else
#if PG_VERSION_NUM >= 160000
        ExecHashJoinSaveTuple(HJTUPLE_MINTUPLE(row), hash, file, table);
#else
        ExecHashJoinSaveTuple(HJTUPLE_MINTUPLE(row), hash, file);
#endif
    MemoryContextSwitchTo(row_memory);
    return 0;
}

static bool
read_shared_row(HashJoinTable table, Former *former)
{
    uint32 hash;
    MinimalTuple tuple =
        sts_parallel_scan_next(table->batches[table->curbatch].outer_tuples, &hash);

    if (tuple == NULL)
        return false;
    memcpy(jit_make_room(former, tuple->t_len), tuple, tuple->t_len);
    former->row->hashvalue = hash;
    return true;
}

static bool
read_private_row(HashJoinTable table, Former *former)
{
    BufFile *file = table->outerBatchFile[table->curbatch];
    struct
    {
        uint32 hash;
        uint32 size;
    } head;
    size_t count = file != NULL ? BufFileRead(file, &head, sizeof head) : 0;

    if (count == 0)
        return false;
    if (count == sizeof head)
    {
        MinimalTuple tuple = jit_make_room(former, head.size);
        size_t rest = head.size - sizeof head.size;

        tuple->t_len = head.size;
        former->row->hashvalue = head.hash;
        if (BufFileRead(file, (char *) tuple + sizeof head.size, rest) == rest)
            return true;
    }
    ereport(ERROR, errcode_for_file_access(), errmsg("a hash join's temporary file is cut short"));
}

Datum
jit_next_saved_row(Datum join, Datum address)
{
    HashJoinTable table = table_of(join);
    Former *former = (Former *) address;
    MemoryContext row_memory = MemoryContextSwitchTo(former->memory);
    bool has_row = table->parallel_state != NULL ? read_shared_row(table, former)
                                                 : read_private_row(table, former);

    MemoryContextSwitchTo(row_memory);
    return has_row ? (Datum) former->row : 0;
}

/* Each pass starts loads that overlap. Those after the second need `room` for their rows. */
Datum
jit_prefetch_chains(Datum join, Datum buckets, int64 count, int64 room)
{
    HashJoinTable table = table_of(join);
    Datum *links = (Datum *) buckets;

    for (int depth = 0; depth < 2 || (count > 1 && count <= room); depth++)
    {
        int64 kept = 0;

        room -= count;
        for (int64 index = 0; index < count; index++)
        {
            /* A row's first member is its link to the next. */
            Datum row = *(Datum *) links[index];

            if (table->parallel_state != NULL)
                row = (Datum) shared_row(table, row);
            __builtin_prefetch((const char *) row);
            __builtin_prefetch((const char *) row + HJTUPLE_OVERHEAD + 3 * sizeof(Datum));
            links[kept] = row;
            kept += row != 0;
        }
        count = kept;
    }
    return 0;
}
