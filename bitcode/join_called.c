/* Reads a hash join's finished table, private or shared. */
#include "helper.h"

#include "executor/hashjoin.h"
#include "miscadmin.h"

MemoryContext
jit_table_memory(HashJoinTable table)
{
    return table->hashCxt;
}

/* Negative if some of the rows are in other batches. */
int64
jit_table_rows(HashJoinTable table)
{
    return table->nbatch == 1 && table->curbatch == 0 ? (int64) table->totalTuples : -1;
}

static HashMemoryChunk
shared_chunk(HashJoinTable table, dsa_pointer chunk)
{
    return DsaPointerIsValid(chunk) ? dsa_get_address(table->area, chunk) : NULL;
}

/* In the order of memory, which is much quicker than that of the buckets. True if it met all. */
bool
jit_mark_hashes(HashJoinTable table, uint64 *words, uint32 mask)
{
    bool is_shared = table->parallel_state != NULL;
    HashMemoryChunk chunk =
        is_shared ? shared_chunk(table, table->batches[0].shared->chunks) : table->chunks;
    int64 rows = 0;

    while (chunk != NULL)
    {
        CHECK_FOR_INTERRUPTS();
        for (size_t at = 0; at < chunk->used; rows++)
        {
            HashJoinTuple row = (HashJoinTuple) (HASH_CHUNK_DATA(chunk) + at);
            uint32 bit = row->hashvalue & mask;

            words[bit / 64] |= UINT64CONST(1) << bit % 64;
            at += MAXALIGN(HJTUPLE_OVERHEAD + HJTUPLE_MINTUPLE(row)->t_len);
        }
        chunk = is_shared ? shared_chunk(table, chunk->next.shared) : chunk->next.unshared;
    }
    return rows == jit_table_rows(table);
}
