/* Walks the buckets of a hash join's table. */
#include "join.h"

Datum
jit_first_in_bucket(Datum join, Datum hash)
{
    HashJoinTable table = table_of(join);

    return (Datum) table->buckets.unshared[bucket_of(table, hash)];
}

/* The rows of the commonest outer keys are in buckets of their own, whatever their batch. */
int64
jit_first_in_batch(Datum join, Datum hash)
{
    HashJoinTable table = table_of(join);
    int skewed = table->skewEnabled ? ExecHashGetSkewBucket(table, hash) : INVALID_SKEW_BUCKET_NO;

    if (skewed != INVALID_SKEW_BUCKET_NO)
        return (int64) table->skewBucket[skewed]->tuples;
    if (batch_of(table, hash) != table->curbatch)
        return UNCOVERED;
    return (int64) table->buckets.unshared[bucket_of(table, hash)];
}

Datum
jit_first_in_shared_bucket(Datum join, Datum hash)
{
    HashJoinTable table = table_of(join);
    dsa_pointer first = dsa_pointer_atomic_read(&table->buckets.shared[bucket_of(table, hash)]);

    return (Datum) shared_row(table, first);
}

Datum
jit_next_in_shared_bucket(Datum join, Datum row)
{
    return (Datum) shared_row(table_of(join), ((HashJoinTuple) row)->next.shared);
}

Datum
jit_is_matched(Datum row)
{
    return HeapTupleHeaderHasMatch(HJTUPLE_MINTUPLE((HashJoinTuple) row)) != 0;
}

/* Writing only what changes keeps a shared row in the caches of the other workers. */
Datum
jit_mark_matched(Datum row)
{
    if (!jit_is_matched(row))
        HeapTupleHeaderSetMatch(HJTUPLE_MINTUPLE((HashJoinTuple) row));
    return 0;
}

Datum
jit_has_hash(Datum join, Datum hash)
{
    HashJoinTable table = table_of(join);
    bool is_shared = table->parallel_state != NULL;
    Datum row =
        is_shared ? jit_first_in_shared_bucket(join, hash) : jit_first_in_bucket(join, hash);

    while (row != 0 && ((HashJoinTuple) row)->hashvalue != (uint32) hash)
        row = is_shared ? jit_next_in_shared_bucket(join, row)
                        : (Datum) ((HashJoinTuple) row)->next.unshared;
    return row != 0;
}

/* Private and shared buckets are both a word each. */
Datum
jit_prefetch_bucket(Datum join, Datum hash)
{
    HashJoinTable table = table_of(join);
    HashJoinTuple *bucket = &table->buckets.unshared[bucket_of(table, hash)];

    __builtin_prefetch((const void *) bucket);
    return (Datum) bucket;
}
