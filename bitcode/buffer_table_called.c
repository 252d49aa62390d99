/*
 * Prefetches what the server will touch as it looks blocks up in its table of buffers.
 *
 * A look-up is a chain of cache misses. Here the chains of several blocks are followed side by
 * side. That takes no lock: a link always leads to an entry, if perhaps to another block's, and
 * nothing comes of it but addresses to prefetch.
 */
#include "buffer.h"

#include "port/pg_bitutils.h"
#include "storage/shmem.h"

/* The buckets in one segment of a table of dynahash.c. */
#define SEGMENT_SIZE 256
/* There are more buckets than entries, so few chains are longer. */
#define MOST_LINKS 4

/* An element that holds a BufferLookupEnt of buf_table.c. */
typedef struct Entry
{
    HASHELEMENT element;
    BufferTag tag;
    int buffer_index;
} Entry;

/* A partitioned table never grows. */
static const Entry ***segments;
static uint32 bucket_mask;

INLINE const Entry **
bucket_of(uint32 hash)
{
    return &segments[(hash & bucket_mask) / SEGMENT_SIZE][hash & bucket_mask & (SEGMENT_SIZE - 1)];
}

/* The directory of segments ends the table's own piece of shared memory. */
static void
locate_segments(void)
{
    long entries = NBuffers + NUM_BUFFER_PARTITIONS, count = hash_select_dirsize(entries);
    Size size = hash_get_shared_size(&(HASHCTL) {.dsize = count, .max_dsize = count}, HASH_DIRSIZE);
    MemoryContext before = CurrentMemoryContext;

    bucket_mask = pg_nextpower2_32(entries) - 1;
    PG_TRY();
    {
        bool exists;
        char *table = ShmemInitStruct("Shared Buffer Lookup Table", size, &exists);

        segments = exists ? (const Entry ***) (table + size) - count : NULL;
    }
    PG_CATCH();
    {
        /* It has another size. The server has let go of its lock before saying so. */
        MemoryContextSwitchTo(before);
        FlushErrorState();
    }
    PG_END_TRY();
}

static bool
has_entry_for(Buffer pinned)
{
    BufferTag *tag = &GetBufferDescriptor(pinned - 1)->tag;
    uint32 hash = BufTableHashCode(tag);
    const Entry *entry;

    for (uint32 segment = 0; segment <= bucket_mask / SEGMENT_SIZE; segment++)
        if (!ShmemAddrIsValid((const void *) segments[segment]))
            return false;
    LWLockAcquire(BufMappingPartitionLock(hash), LW_SHARED);
    entry = *bucket_of(hash);
    while (ShmemAddrIsValid(entry) && memcmp(&entry->tag, tag, sizeof *tag) != 0)
        entry = (const Entry *) entry->element.link;

    bool has = ShmemAddrIsValid(entry) && entry->element.hashvalue == hash &&
               entry->buffer_index == pinned - 1;

    LWLockRelease(BufMappingPartitionLock(hash));
    return has;
}

bool
jit_knows_buffer_table(Buffer pinned)
{
    static bool has_probed, knows;

    if (pinned <= InvalidBuffer)
        return false;
    if (unlikely(!has_probed))
    {
        has_probed = true;
        locate_segments();
        knows = segments != NULL && has_entry_for(pinned);
    }
    return knows;
}

void
jit_begin_look_up(LookUps *all, Buffer pinned, BlockNumber block)
{
    BufferTag tag = GetBufferDescriptor(pinned - 1)->tag;

    tag.blockNum = block;
    all->hashes[all->count] = BufTableHashCode(&tag);
    __builtin_prefetch((const void *) bucket_of(all->hashes[all->count++]));
}

/* Reads a link once, since it may be changing. */
INLINE const Entry *
follow(const Entry *const volatile *link)
{
    const Entry *entry = *link;

    __builtin_prefetch(entry);
    __builtin_prefetch((const char *) entry + sizeof *entry - 1);
    return entry;
}

void
jit_finish_look_ups(LookUps *all)
{
    const Entry *entries[BURST];

    for (int index = 0; index < all->count; index++)
    {
        entries[index] = follow(bucket_of(all->hashes[index]));
        all->pages[index] = NULL;
    }
    for (int links = 0; links < MOST_LINKS; links++)
        for (int index = 0; index < all->count; index++)
        {
            const Entry *entry = entries[index];

            if (entry == NULL)
                continue;

            uint32 buffer_index = *(const volatile int *) &entry->buffer_index;
            bool is_found = entry->element.hashvalue == all->hashes[index];

            entries[index] = is_found ? NULL : follow((const Entry *const *) &entry->element.link);
            if (is_found && buffer_index < (uint32) NBuffers)
                all->pages[index] = prefetch_page((Buffer) buffer_index + 1);
        }
}
