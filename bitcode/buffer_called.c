#include "buffer.h"

#include <sys/mman.h>

#include "pgstat.h"
#include "port/pg_bitutils.h"

#define MOST_HINTS (1 << 24)

static Buffer only_hint;

BufferHints jit_buffer_hints = {&only_hint, 0};

/* The backends of a postmaster that calls this share the memory. None is used before it is written.
 */
void
jit_map_buffer_hints(void)
{
    uint32 count = pg_nextpower2_32(Min(Max(NBuffers, 1024), MOST_HINTS / 2) * 2);
    void *memory = mmap(NULL, count * sizeof(Buffer), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory != MAP_FAILED)
        jit_buffer_hints = (BufferHints) {memory, count - 1};
}

void
jit_unmap_buffer_hints(void)
{
    if (jit_buffer_hints.buffers != &only_hint)
        munmap(jit_buffer_hints.buffers, (jit_buffer_hints.mask + 1) * sizeof(Buffer));
    jit_buffer_hints = (BufferHints) {&only_hint, 0};
}

/* ReadRecentBuffer does not count the use, which would have a hot page evicted. One try is enough.
 */
INLINE void
count_use(Buffer buffer)
{
    pg_atomic_uint32 *state = &GetBufferDescriptor(buffer - 1)->state;
    uint32 old = pg_atomic_read_u32(state);

    if (!(old & BM_LOCKED) && BUF_STATE_GET_USAGECOUNT(old) < BM_MAX_USAGE_COUNT)
        pg_atomic_compare_exchange_u32(state, &old, old + BUF_USAGECOUNT_ONE);
}

Buffer
jit_pin_recent_block(Relation relation, ForkNumber fork, BlockNumber block)
{
    Buffer buffer = *(volatile Buffer *) hint_for(relation, fork, block);

#if PG_VERSION_NUM >= 160000
    if (buffer == InvalidBuffer || !ReadRecentBuffer(relation->rd_locator, fork, block, buffer))
#else
    if (buffer == InvalidBuffer || !ReadRecentBuffer(relation->rd_node, fork, block, buffer))
#endif
        return InvalidBuffer;
    count_use(buffer);
    pgstat_count_buffer_read(relation);
    pgstat_count_buffer_hit(relation);
#if PG_VERSION_NUM >= 180000
    pgstat_count_io_op(IOOBJECT_RELATION, IOCONTEXT_NORMAL, IOOP_HIT, 1, 0);
#elif PG_VERSION_NUM >= 160000
    pgstat_count_io_op(IOOBJECT_RELATION, IOCONTEXT_NORMAL, IOOP_HIT);
#endif
    return buffer;
}

Buffer
jit_pin_block(Relation relation, ForkNumber fork, BlockNumber block)
{
    Buffer buffer = jit_pin_recent_block(relation, fork, block);

    if (buffer == InvalidBuffer)
    {
        buffer = ReadBufferExtended(relation, fork, block, RBM_NORMAL, NULL);
        *hint_for(relation, fork, block) = buffer;
    }
    return buffer;
}
