/*
 * Inserts rows into a hash join's table. Whatever is rare, such as a new chunk or more batches, is
 * left to PostgreSQL's function. So the table grows at the same rows, and has the same order.
 */
#include "join.h"

typedef struct Unlinked
{
    HashJoinTuple row;
    dsa_pointer shared;
    uint32 bucket;
} Unlinked;

typedef struct TableBuilder
{
    HashState *node;
    Former *former;
    /* These wait until there are enough to fetch their buckets together. */
    int waiting;
    Unlinked unlinked[2 * BURST];
} TableBuilder;

TableBuilder *
jit_new_table_builder(HashState *node, Former *former)
{
    TableBuilder *builder = MemoryContextAllocZero(former->memory, sizeof(TableBuilder));

    builder->node = node;
    builder->former = former;
    return builder;
}

INLINE void
link_row(HashJoinTable table, Unlinked new)
{
    if (table->parallel_state == NULL)
    {
        new.row->next.unshared = table->buckets.unshared[new.bucket];
        table->buckets.unshared[new.bucket] = new.row;
        return;
    }

    dsa_pointer_atomic *bucket = &table->buckets.shared[new.bucket];

    new.row->next.shared = dsa_pointer_atomic_read(bucket);
    while (!dsa_pointer_atomic_compare_exchange(bucket, &new.row->next.shared, new.shared))
        continue;
}

/* It must come before PostgreSQL's code next sees the table. */
void
jit_link_all_rows(TableBuilder *builder)
{
    HashJoinTable table = builder->node->hashtable;

    for (int index = 0; index < builder->waiting; index++)
        __builtin_prefetch((const void *) &table->buckets.unshared[builder->unlinked[index].bucket],
                           1);
    for (int index = 0; index < builder->waiting; index++)
        link_row(table, builder->unlinked[index]);
    builder->waiting = 0;
}

/* False if the chunk has no room, or the row would get one of its own. */
INLINE bool
store(TableBuilder *builder, HashJoinTable table, HashMemoryChunk chunk, uint32 hash)
{
    HashJoinTuple formed = builder->former->row;
    size_t size = MAXALIGN(HJTUPLE_OVERHEAD + HJTUPLE_MINTUPLE(formed)->t_len);

    if (chunk == NULL || size > HASH_CHUNK_THRESHOLD || size > chunk->maxlen - chunk->used)
        return false;
    if (builder->waiting == lengthof(builder->unlinked))
        jit_link_all_rows(builder);

    Unlinked new = {
        .row = (HashJoinTuple) (HASH_CHUNK_DATA(chunk) + chunk->used),
        .shared = table->current_chunk_shared + HASH_CHUNK_HEADER_SIZE + chunk->used,
        .bucket = bucket_of(table, hash),
    };

    formed->hashvalue = hash;
    HeapTupleHeaderClearMatch(HJTUPLE_MINTUPLE(formed));
    memcpy(new.row, formed, size);
    chunk->used += size;
    builder->unlinked[builder->waiting++] = new;
    return true;
}

INLINE bool
insert_privately(TableBuilder *builder, HashJoinTable table, TupleTableSlot *slot, uint32 hash)
{
    HashJoinTuple row = jit_form_row(builder->former, slot);
    int batch = batch_of(table, hash);

    if (batch != table->curbatch)
    {
        BufFile *file = table->innerBatchFile[batch];
        MemoryContext row_memory = MemoryContextSwitchTo(builder->former->memory);

        if (file != NULL)
            write_to_batch(file, row, hash);
        MemoryContextSwitchTo(row_memory);
        return file != NULL;
    }

    size_t used = table->spaceUsed + HJTUPLE_OVERHEAD + HJTUPLE_MINTUPLE(row)->t_len;
    bool is_crowded =
        table->nbatch == 1 && table->totalTuples - table->skewTuples > table->nbuckets_optimal;
    bool is_full = used + table->nbuckets_optimal * sizeof(HashJoinTuple) > table->spaceAllowed;

    /* A table that has given up on more batches stays full. */
    if (is_crowded || (is_full && table->growEnabled) ||
        !store(builder, table, table->chunks, hash))
        return false;
    table->chunks->ntuples++;
    table->spaceUsed = used;
    table->spacePeak = Max(table->spacePeak, used);
    return true;
}

INLINE bool
insert_shared(TableBuilder *builder, HashJoinTable table, TupleTableSlot *slot, uint32 hash)
{
    if (batch_of(table, hash) != 0)
        return false;
    jit_form_row(builder->former, slot);
    if (!store(builder, table, table->current_chunk, hash))
        return false;
    table->batches[0].ntuples++;
    return true;
}

int64
jit_insert_inner_row(Datum address, Datum row, Datum hash)
{
    TableBuilder *builder = (TableBuilder *) address;
    TupleTableSlot *slot = (TupleTableSlot *) row;
    HashJoinTable table = builder->node->hashtable;
    bool is_shared = table->parallel_state != NULL;

    if (table->skewEnabled && ExecHashGetSkewBucket(table, hash) != INVALID_SKEW_BUCKET_NO)
        return UNCOVERED;
    if (!(is_shared ? insert_shared : insert_privately)(builder, table, slot, hash))
    {
        MemoryContext row_memory = MemoryContextSwitchTo(builder->former->memory);

        jit_link_all_rows(builder);
        (is_shared ? ExecParallelHashTableInsert : ExecHashTableInsert)(table, slot, hash);
        MemoryContextSwitchTo(row_memory);
    }
    *(is_shared ? &table->partialTuples : &table->totalTuples) += 1;
    return 0;
}

/* EXPLAIN counts it among the rows of a Parallel Hash, but not among those of a private one. */
Datum
jit_skip_inner_row(Datum builder)
{
    HashJoinTable table = ((TableBuilder *) builder)->node->hashtable;

    table->partialTuples += table->parallel_state != NULL;
    return 0;
}
