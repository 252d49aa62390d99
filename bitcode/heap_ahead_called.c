/* Prefetches for the pages that a Seq Scan or a Bitmap Heap Scan is about to read. */
#include "buffer.h"
#include "stand_in.h"

#include "access/heapam.h"
#include "nodes/tidbitmap.h"
#include "portability/instr_time.h"

/* A table with fewer pages may well be in the processor's caches. */
#define FEWEST_PAGES 1024
/* A bitmap's first pages are left alone, since most bitmaps have no more. */
#define PAGES_BEFORE_LOOKING 3
/* Of one page. */
#define MOST_ROWS 64
/* A burst that takes less has met no slow memory, and so has gained nothing. */
#define QUICK_PAGE_SECONDS 25e-9
#define QUICK_ROW_SECONDS 3e-9
#define MOST_QUICK_BURSTS 2
#define MOST_SKIPPED_BITMAPS 1024

/* Gives the number of pages that it has prefetched for. The scan has just come to its page. */
int64
jit_look_ahead_of_seq_scan(HeapScanDesc scan)
{
    BlockNumber first = scan->rs_cblock + BURST / 2;
    LookUps ahead;

    if (first % BURST != 0 || scan->rs_nblocks < FEWEST_PAGES ||
        !jit_knows_buffer_table(scan->rs_cbuf))
        return 0;
    for (ahead.count = 0; ahead.count < BURST;)
        jit_begin_look_up(&ahead, scan->rs_cbuf, first + ahead.count);
    jit_finish_look_ups(&ahead);
    return ahead.count;
}

#if PG_VERSION_NUM < 180000
#define TBMPrivateIterator TBMIterator
#define tbm_begin_private_iterate tbm_begin_iterate
#define tbm_end_private_iterate tbm_end_iterate
#endif

/* Goes through a bitmap ahead of the node. */
typedef struct Scout
{
    TBMPrivateIterator *iterator;
    /* It goes on when the scan has come to this block. */
    BlockNumber due;
    int pages_before_looking, quick_bursts;
    /* It starts small for each bitmap, since a LIMIT may end the scan. */
    int burst;
    /* Bitmaps whose pages are at hand have it sit out ever more of the following. */
    int bitmaps_to_skip, pause;
} Scout;

/* Gives the number of the page's rows that it has listed, which is none for a lossy one, or -1 at
 * the end. */
INLINE int
next_page(Scout *scout, BlockNumber *block, OffsetNumber *rows)
{
#if PG_VERSION_NUM >= 180000
    TBMIterateResult page;

    if (!tbm_private_iterate(scout->iterator, &page))
        return -1;

    int count = page.lossy ? 0 : tbm_extract_page_tuple(&page, rows, MOST_ROWS);

    *block = page.blockno;
    return Min(count, MOST_ROWS);
#else
    const TBMIterateResult *page = tbm_iterate(scout->iterator);

    if (page == NULL)
        return -1;

    int count = Min(Max(page->ntuples, 0), MOST_ROWS);

    *block = page->blockno;
    memcpy(rows, page->offsets, count * sizeof *rows);
    return count;
#endif
}

/* Gives the number of pages that it has prefetched for. */
static pg_noinline int
look_ahead(Scout *scout, HeapScanDesc scan)
{
    BlockNumber blocks[BURST];
    OffsetNumber rows[BURST * MOST_ROWS];
    const char *pages[BURST * MOST_ROWS];
    uint8 page_of[BURST * MOST_ROWS];
    int listed = 0, count;
    LookUps ahead = {0};
    instr_time start, taken;

    scout->burst = Min(Max(2 * scout->burst, BURST / 4), BURST);
    while (ahead.count < scout->burst &&
           (count = next_page(scout, &blocks[ahead.count], rows + listed)) >= 0)
    {
        CHECK_FOR_INTERRUPTS();
        if (blocks[ahead.count] <= scan->rs_cblock)
            continue;
        for (; count > 0; count--)
            page_of[listed++] = (uint8) ahead.count;
        jit_begin_look_up(&ahead, scan->rs_cbuf, blocks[ahead.count]);
    }
    INSTR_TIME_SET_CURRENT(start);
    jit_finish_look_ups(&ahead);
    for (int row = 0; row < listed; row++)
        pages[row] = ahead.pages[page_of[row]];
    prefetch_heap_rows(pages, rows, listed);
    INSTR_TIME_SET_CURRENT(taken);
    INSTR_TIME_SUBTRACT(taken, start);

    bool is_quick = INSTR_TIME_GET_DOUBLE(taken) <
                    QUICK_PAGE_SECONDS * ahead.count + QUICK_ROW_SECONDS * listed;

    scout->quick_bursts = is_quick ? scout->quick_bursts + 1 : 0;
    scout->pause = is_quick ? Min(2 * scout->pause + 1, MOST_SKIPPED_BITMAPS) : 0;
    scout->bitmaps_to_skip = scout->pause;
    scout->due = ahead.count < scout->burst || scout->quick_bursts == MOST_QUICK_BURSTS
                     ? InvalidBlockNumber
                     : blocks[ahead.count - 2];
    return ahead.count;
}

static void
forget_bitmap(Scout *scout)
{
    if (scout->iterator != NULL)
        tbm_end_private_iterate(scout->iterator);
    scout->iterator = NULL;
    scout->due = scout->bitmaps_to_skip > 0 ? InvalidBlockNumber : 0;
    scout->bitmaps_to_skip -= scout->bitmaps_to_skip > 0;
    scout->pages_before_looking = PAGES_BEFORE_LOOKING;
    scout->quick_bursts = scout->burst = 0;
}

/* A bitmap is made by the node's own function, and so after a call in which there was none. */
TupleTableSlot *
jit_next_bitmap_row(StandIn *self)
{
    BitmapHeapScanState *node = (BitmapHeapScanState *) self->node;
    HeapScanDesc scan = (HeapScanDesc) node->ss.ss_currentScanDesc;
    Scout *scout = self->state;

    if (unlikely(scout == NULL))
        scout = self->state =
            MemoryContextAllocZero(self->node->state->es_query_cxt, sizeof *scout);
    if (!node->initialized)
        forget_bitmap(scout);
    else if (scan->rs_cblock >= scout->due && scan->rs_cblock != InvalidBlockNumber &&
             scan->rs_nblocks >= FEWEST_PAGES && jit_knows_buffer_table(scan->rs_cbuf))
    {
        scout->due = scan->rs_cblock + 1;
        if (scout->pages_before_looking > 0)
            scout->pages_before_looking--;
        else
        {
            MemoryContext before = MemoryContextSwitchTo(self->node->state->es_query_cxt);

            if (scout->iterator == NULL)
                scout->iterator = tbm_begin_private_iterate(node->tbm);
            MemoryContextSwitchTo(before);
            self->rows += look_ahead(scout, scan);
        }
    }
    return self->own(self->node);
}
