/*
 * Stands in for a forward Index Scan or Index Only Scan of a B-tree over a heap.
 *
 * The position is kept in the access method's own struct, and it is called for all but the usual
 * steps: to turn a leaf, to kill a dead entry, and for keys that we do not look up ourselves.
 */
#include "btree.h"
#include "stand_in.h"

#include "access/heapam.h"
#include "access/visibilitymap.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_type_d.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

/* A scan is left alone for so many calls, which most never get. */
#define CALLS_BEFORE_SETUP 32
/* Two bits each, after the page's header. */
#define BLOCKS_PER_MAP_PAGE ((BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * 4)

typedef struct Walker
{
    /* False if the scan is not for us. */
    bool is_suited;
    Finder *finder;
    StandIn *stand_in;
    /* The entries of the current leaf before this have been prefetched for. */
    int prefetched;
} Walker;

static bool
is_suited(IndexScanDesc scan, ScanDirection direction, const EState *executor)
{
    for (int column = 0; scan->xs_want_itup && column < scan->indexRelation->rd_att->natts;
         column++)
        /* The node turns these back into names. */
        if (TupleDescAttr(scan->indexRelation->rd_att, column)->atttypid == CSTRINGOID)
            return false;
#if PG_VERSION_NUM < 170000
    if (old_snapshot_threshold >= 0)
        return false;
#endif
    return scan->indexRelation->rd_rel->relam == BTREE_AM_OID &&
           scan->heapRelation->rd_tableam == GetHeapamTableAmRoutine() &&
           !RelationUsesLocalBuffers(scan->heapRelation) && IsMVCCSnapshot(scan->xs_snapshot) &&
           !ScanDirectionIsBackward(direction) && !(executor->es_top_eflags & EXEC_FLAG_BACKWARD);
}

/* False if this call is for the node's own function. */
INLINE bool
is_ready(StandIn *self, IndexScanDesc scan, ScanDirection direction, bool has_keys)
{
    Walker *walker = self->state;

    if (unlikely(walker == NULL))
    {
        if (++self->calls < CALLS_BEFORE_SETUP || scan == NULL || !has_keys)
            return false;

        MemoryContext before = MemoryContextSwitchTo(self->node->state->es_query_cxt);

        walker = self->state = palloc0(sizeof *walker);
        walker->stand_in = self;
        walker->is_suited = is_suited(scan, direction, self->node->state);
        walker->finder = walker->is_suited ? jit_new_finder(scan) : NULL;
        MemoryContextSwitchTo(before);
        if (!walker->is_suited)
            step_aside(self);
    }
    return walker->is_suited && has_keys;
}

/* Whether the access method would do no more than let go of the leaf. */
INLINE bool
ends_quietly(IndexScanDesc scan, BTScanOpaque state)
{
    return !state->currPos.moreRight && state->numKilled == 0 && state->markItemIndex < 0 &&
           state->numArrayKeys == 0 && scan->parallel_scan == NULL;
}

/* Moves to the next entry of the index. False at the end. */
INLINE bool
next_entry(Walker *walker, IndexScanDesc scan)
{
    BTScanOpaque state = scan->opaque;
    BTScanPos position = &state->currPos;
    Finding finding = NOT_SEARCHED;

    if (!BTScanPosIsValid(*position))
    {
        walker->prefetched = 0;
        if (walker->finder != NULL)
            finding = jit_find_matches(walker->finder, scan);
        walker->stand_in->searches += finding != NOT_SEARCHED;
    }
    else if (!scan->kill_prior_tuple && position->itemIndex < position->lastItem)
    {
        position->itemIndex++;
        finding = AT_FIRST_MATCH;
    }
    else if (!scan->kill_prior_tuple && ends_quietly(scan, state))
    {
        BTScanPosUnpinIfPinned(*position);
        BTScanPosInvalidate(*position);
        finding = NO_MATCH;
    }
    if (finding == NOT_SEARCHED)
    {
        walker->prefetched = 0;
        return index_getnext_tid(scan, ForwardScanDirection) != NULL;
    }
    scan->kill_prior_tuple = scan->xs_heap_continue = false;
    if (finding == NO_MATCH)
    {
        table_index_fetch_reset(scan->xs_heapfetch);
        return false;
    }

    const BTScanPosItem *item = &position->items[position->itemIndex];

    scan->xs_heaptid = item->heapTid;
    if (scan->xs_want_itup)
        scan->xs_itup = (IndexTuple) (state->currTuples + item->tupleOffset);
    pgstat_count_index_tuples(scan->indexRelation, 1);
    return true;
}

/* A leaf's first rows come in a smaller burst, since a join may want only one. */
static void
prefetch_rows(Walker *walker, IndexScanDesc scan)
{
    BTScanPos position = &((BTScanOpaque) scan->opaque)->currPos;
    const BTScanPosItem *items = &position->items[position->itemIndex];
    int count = Min(walker->prefetched == 0 ? BURST / 2 : BURST,
                    position->lastItem + 1 - position->itemIndex);
    const char *pages[BURST];
    OffsetNumber rows[BURST];
    BlockNumber before = InvalidBlockNumber;

    for (int index = 0; index < count; index++)
    {
        BlockNumber block = ItemPointerGetBlockNumberNoCheck(&items[index].heapTid);

        pages[index] = index > 0 && block == before ? pages[index - 1]
                                                    : prefetch_buffer(scan->heapRelation, block);
        before = block;
        rows[index] = ItemPointerGetOffsetNumberNoCheck(&items[index].heapTid);
    }
    prefetch_heap_rows(pages, rows, count);
    walker->prefetched = position->itemIndex + count;
}

/* The heap's own fetch then finds the page pinned, and pruned as it would have. */
INLINE bool
fetch_row(IndexScanDesc scan, TupleTableSlot *slot)
{
    Buffer *buffer = &((IndexFetchHeapData *) scan->xs_heapfetch)->xs_cbuf;
    BlockNumber block = ItemPointerGetBlockNumber(&scan->xs_heaptid);

    if (!BufferIsValid(*buffer) || GetBufferDescriptor(*buffer - 1)->tag.blockNum != block)
    {
        table_index_fetch_reset(scan->xs_heapfetch);
        *buffer = jit_pin_block(scan->heapRelation, MAIN_FORKNUM, block);
        heap_page_prune_opt(scan->heapRelation, *buffer);
    }
    return index_fetch_heap(scan, slot);
}

static TupleTableSlot *
next_heap_row(ScanState *state)
{
    IndexScanState *node = (IndexScanState *) state;
    Walker *walker = jit_stand_in_of(&state->ps)->state;

    while (next_entry(walker, node->iss_ScanDesc))
    {
        CHECK_FOR_INTERRUPTS();
        if (((BTScanOpaque) node->iss_ScanDesc->opaque)->currPos.itemIndex >= walker->prefetched)
            prefetch_rows(walker, node->iss_ScanDesc);
        walker->stand_in->rows++;
        if (fetch_row(node->iss_ScanDesc, state->ss_ScanTupleSlot))
            return state->ss_ScanTupleSlot;
    }
    node->iss_ReachedEnd = true;
    return ExecClearTuple(state->ss_ScanTupleSlot);
}

/* Rows in the order of an index go back and forth between the pages of the map. */
INLINE bool
is_all_visible(Relation heap, BlockNumber block, Buffer *map)
{
    BlockNumber wanted = block / BLOCKS_PER_MAP_PAGE;

    if (!BufferIsValid(*map) || GetBufferDescriptor(*map - 1)->tag.blockNum == wanted)
        return VM_ALL_VISIBLE(heap, block, map);
    ReleaseBuffer(*map);
    *map = jit_pin_recent_block(heap, VISIBILITYMAP_FORKNUM, wanted);

    bool had_hint = BufferIsValid(*map), is_visible = VM_ALL_VISIBLE(heap, block, map);

    if (!had_hint)
        *hint_for(heap, VISIBILITYMAP_FORKNUM, wanted) = *map;
    return is_visible;
}

static TupleTableSlot *
next_index_row(ScanState *state)
{
    IndexOnlyScanState *node = (IndexOnlyScanState *) state;
    Walker *walker = jit_stand_in_of(&state->ps)->state;
    IndexScanDesc scan = node->ioss_ScanDesc;
    TupleTableSlot *slot = ExecClearTuple(state->ss_ScanTupleSlot);

    while (next_entry(walker, scan))
    {
        BlockNumber block = ItemPointerGetBlockNumber(&scan->xs_heaptid);

        CHECK_FOR_INTERRUPTS();
        walker->stand_in->rows++;
        if (is_all_visible(scan->heapRelation, block, &node->ioss_VMBuffer))
            PredicateLockPage(scan->heapRelation, block, scan->xs_snapshot);
        else
        {
            InstrCountTuples2(node, 1);
            if (!fetch_row(scan, node->ioss_TableSlot))
                continue;
            ExecClearTuple(node->ioss_TableSlot);
        }
        index_deform_tuple(scan->xs_itup, scan->xs_itupdesc, slot->tts_values, slot->tts_isnull);
        return ExecStoreVirtualTuple(slot);
    }
    return slot;
}

/* EvalPlanQual, for which ExecScan would want a recheck, never runs with a JIT provider. */
TupleTableSlot *
jit_next_index_scan_row(StandIn *self)
{
    IndexScanState *node = (IndexScanState *) self->node;
    bool has_keys = node->iss_NumRuntimeKeys == 0 || node->iss_RuntimeKeysReady;

    if (!is_ready(self, node->iss_ScanDesc, ((IndexScan *) self->node->plan)->indexorderdir,
                  has_keys))
        return self->own(self->node);
    return ExecScan(&node->ss, next_heap_row, NULL);
}

TupleTableSlot *
jit_next_index_only_row(StandIn *self)
{
    IndexOnlyScanState *node = (IndexOnlyScanState *) self->node;
    bool has_keys = node->ioss_NumRuntimeKeys == 0 || node->ioss_RuntimeKeysReady;

    if (!is_ready(self, node->ioss_ScanDesc, ((IndexOnlyScan *) self->node->plan)->indexorderdir,
                  has_keys))
        return self->own(self->node);
    return ExecScan(&node->ss, next_index_row, NULL);
}
