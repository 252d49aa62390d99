/* Prefetches for the pages that a Seq Scan or a Bitmap Heap Scan is about to read. */
#include "buffer.h"
#include "form.h"
#include "stand_in.h"

#include "access/heapam.h"
#include "nodes/tidbitmap.h"
#include "portability/instr_time.h"

/* A table with fewer pages may well be in the processor's caches. */
#define FEWEST_PAGES 1024
/* A bitmap's first pages are left alone, since most bitmaps have no more. */
#define PAGES_BEFORE_LOOKING 3
/* A full set of look-ups that takes less has met no slow memory, and so has gained nothing. */
#define QUICK_SECONDS 400e-9
#define MOST_QUICK_SETS 2
#define MOST_SKIPPED_BITMAPS 1024

/* Gives the number of pages that it has prefetched for. The scan has just come to its page. */
int64
jit_look_ahead_of_seq_scan(HeapScanDesc scan)
{
    BlockNumber first = scan->rs_cblock + MOST_LOOK_UPS / 2;
    LookUps ahead;

    if (first % MOST_LOOK_UPS != 0 || scan->rs_nblocks < FEWEST_PAGES ||
        !jit_knows_buffer_table(scan->rs_cbuf))
        return 0;
    for (ahead.count = 0; ahead.count < MOST_LOOK_UPS;)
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
    int pages_before_looking, quick_sets;
    /* Bitmaps whose pages are at hand have it sit out ever more of the following. */
    int bitmaps_to_skip, pause;
} Scout;

/* The next page's first row. False at the end. */
INLINE bool
next_page(Scout *scout, BlockNumber *block, OffsetNumber *row)
{
#if PG_VERSION_NUM >= 180000
    TBMIterateResult result, *page = &result;

    if (!tbm_private_iterate(scout->iterator, page))
        return false;
    *row = FirstOffsetNumber;
    if (!page->lossy)
        tbm_extract_page_tuple(page, row, 1);
#else
    const TBMIterateResult *page = tbm_iterate(scout->iterator);

    if (page == NULL)
        return false;
    *row = page->ntuples > 0 ? page->offsets[0] : FirstOffsetNumber;
#endif
    *block = page->blockno;
    return true;
}

/* A line pointer is read here without a pin, and only to have an address to prefetch. */
INLINE void
prefetch_rows(const LookUps *ahead, const OffsetNumber *rows)
{
    for (int index = 0; index < ahead->count; index++)
        if (ahead->pages[index] != NULL)
            __builtin_prefetch(PageGetItemId((Page) ahead->pages[index], rows[index]));
    for (int index = 0; index < ahead->count; index++)
        if (ahead->pages[index] != NULL)
            prefetch_tuple(ahead->pages[index] +
                           PageGetItemId((Page) ahead->pages[index], rows[index])->lp_off);
}

/* Gives the number of pages that it has prefetched for. */
static pg_noinline int
look_ahead(Scout *scout, HeapScanDesc scan)
{
    BlockNumber blocks[MOST_LOOK_UPS];
    OffsetNumber rows[MOST_LOOK_UPS];
    LookUps ahead = {0};
    instr_time start, taken;

    while (ahead.count < MOST_LOOK_UPS &&
           next_page(scout, &blocks[ahead.count], &rows[ahead.count]))
    {
        CHECK_FOR_INTERRUPTS();
        if (blocks[ahead.count] > scan->rs_cblock)
            jit_begin_look_up(&ahead, scan->rs_cbuf, blocks[ahead.count]);
    }
    INSTR_TIME_SET_CURRENT(start);
    jit_finish_look_ups(&ahead);
    prefetch_rows(&ahead, rows);
    INSTR_TIME_SET_CURRENT(taken);
    INSTR_TIME_SUBTRACT(taken, start);

    bool is_quick = INSTR_TIME_GET_DOUBLE(taken) * MOST_LOOK_UPS < QUICK_SECONDS * ahead.count;

    scout->quick_sets = is_quick ? scout->quick_sets + 1 : 0;
    scout->pause = is_quick ? Min(2 * scout->pause + 1, MOST_SKIPPED_BITMAPS) : 0;
    scout->bitmaps_to_skip = scout->pause;
    scout->due = ahead.count < MOST_LOOK_UPS || scout->quick_sets == MOST_QUICK_SETS
                     ? InvalidBlockNumber
                     : blocks[MOST_LOOK_UPS - 2];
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
    scout->quick_sets = 0;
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
