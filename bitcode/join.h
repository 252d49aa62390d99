/* What the helpers of hash joins share. They work on PostgreSQL's own table. */
#pragma once

#include "form.h"

#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "port/pg_bitutils.h"

/* Two values of `hj_JoinState`, which nodeHashjoin.c keeps private. */
#define NEEDS_OUTER_ROW 2
#define SCANS_BUCKET 3

INLINE HashJoinTable
table_of(Datum join)
{
    return ((HashJoinState *) join)->hj_HashTable;
}

INLINE uint32
bucket_of(HashJoinTable table, uint32 hash)
{
    return hash & (uint32) (table->nbuckets - 1);
}

INLINE int
batch_of(HashJoinTable table, uint32 hash)
{
    return (int) (pg_rotate_right32(hash, table->log2_nbuckets) & (uint32) (table->nbatch - 1));
}

INLINE HashJoinTuple
shared_row(HashJoinTable table, dsa_pointer row)
{
    return DsaPointerIsValid(row) ? dsa_get_address(table->area, row) : NULL;
}

/* A batch's file has each tuple right after its hash, for which `row` has padding to spare. */
INLINE void
write_to_batch(BufFile *file, HashJoinTuple row, uint32 hash)
{
    char *record = (char *) HJTUPLE_MINTUPLE(row) - sizeof hash;

    memcpy(record, &hash, sizeof hash);
    BufFileWrite(file, record, sizeof hash + HJTUPLE_MINTUPLE(row)->t_len);
}
