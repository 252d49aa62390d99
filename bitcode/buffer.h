/*
 * Remembers in which shared buffer each block was last found, which spares the buffer table.
 *
 * All backends write the hints without a lock. A wrong one does no harm, since the server checks a
 * buffer's tag as it pins it.
 */
#pragma once

#include "form.h"

#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

/* Of one row. */
#define MOST_PREFETCHED_BYTES 384

typedef struct BufferHints
{
    Buffer *buffers;
    uint32 mask;
} BufferHints;

extern BufferHints jit_buffer_hints;

/* A relation's blocks have consecutive hints. */
INLINE Buffer *
hint_for(Relation relation, ForkNumber fork, BlockNumber block)
{
    uint32 start = (RelationGetRelid(relation) + fork * 77 + MyDatabaseId * 131) * 0x9e3779b1;

    return &jit_buffer_hints.buffers[(start + block) & jit_buffer_hints.mask];
}

/* It is not pinned, and so may hold anything. */
INLINE const char *
prefetch_page(Buffer buffer)
{
    const char *page = BufferBlocks + (size_t) (buffer - 1) * BLCKSZ;

    __builtin_prefetch(GetBufferDescriptor(buffer - 1), true);
    __builtin_prefetch(page);
#ifdef USE_VALGRIND
    /* Such a server marks the pages that it has not pinned as out of bounds. */
    page = NULL;
#endif
    return page;
}

/* Where the block may be. NULL without a hint. */
INLINE const char *
prefetch_buffer(Relation relation, BlockNumber block)
{
    Buffer buffer = *hint_for(relation, MAIN_FORKNUM, block);

    return buffer != InvalidBuffer ? prefetch_page(buffer) : NULL;
}

INLINE const ItemIdData *
line_pointer(const char *page, OffsetNumber row)
{
    return &((PageHeader) page)->pd_linp[Min(row - 1U, MaxHeapTuplesPerPage)];
}

/* A page may be NULL. A line pointer is read without a pin, and only to have an address. */
INLINE void
prefetch_heap_rows(const char *const *pages, const OffsetNumber *rows, int count)
{
    for (int index = 0; index < count; index++)
        if (pages[index] != NULL)
            __builtin_prefetch(line_pointer(pages[index], rows[index]));
    /* For a single row that would only mean waiting here. */
    for (int index = 0; index < count && count > 1; index++)
    {
        ItemIdData item =
            pages[index] != NULL ? *line_pointer(pages[index], rows[index]) : (ItemIdData) {0};

        if (item.lp_len > 0)
            prefetch_bytes(pages[index] + item.lp_off,
                           Min((int) item.lp_len, MOST_PREFETCHED_BYTES));
    }
}

/* As ReadBufferExtended does, for a relation that is not temporary. */
extern Buffer jit_pin_block(Relation relation, ForkNumber fork, BlockNumber block);
/* Likewise, but none unless the hint is right. */
extern Buffer jit_pin_recent_block(Relation relation, ForkNumber fork, BlockNumber block);

/* Of blocks that the server is about to look up in its own table. */
typedef struct LookUps
{
    int count;
    uint32 hashes[BURST];
    /* At the end, where each may be, or NULL. */
    const char *pages[BURST];
} LookUps;

/* Whether the buffer is a shared one, and that table is as we expect. The others need this. */
extern bool jit_knows_buffer_table(Buffer pinned);
/* For another block of the file that the buffer is of. */
extern void jit_begin_look_up(LookUps *all, Buffer pinned, BlockNumber block);
extern void jit_finish_look_ups(LookUps *all);
