/*
 * A descent keeps nbtree's protocol: one page is locked at a time, and a page that has split or
 * been deleted is left by its right link.
 *
 * Copies of inner pages only guess the leaf, and may be of any age. A guess stands if, under its
 * lock, the page is a live leaf with a lesser key before the matches and a greater one after them.
 * No other page can then hold a match, whatever this one was when it was copied.
 */
#include "btree.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/uuid.h"

#define MOST_KEYS 2
/* A copy costs about as much as a descent. */
#define SEARCHES_PER_COPY 8
#define MOST_COPIED_BYTES (4 << 20)
/* If half of so many guesses are wrong, the copies are dropped. */
#define GUESSES_PER_REVIEW 256

/* Two integers, or one UUID, in the order of the index. */
typedef struct Key
{
    int64 words[2];
} Key;

/* A copy of an inner page. The first bound is that of the page itself, and unknown. */
typedef struct Guide
{
    int count;
    Key *bounds;
    BlockNumber *blocks;
    /* NULL on the level above the leaves. */
    struct Guide **children;
} Guide;

struct Finder
{
    Relation index;
    int key_count;
    bool is_uuid;
    int column_sizes[MOST_KEYS], argument_sizes[MOST_KEYS];
    Key wanted;

    MemoryContext memory;
    Guide *root;
    /* The searches that have not been spent on copies. */
    int64 credit;
    int guesses, wrong_guesses;
    /* How the leaf of the last guess was filled. */
    int pointer_bytes, row_bytes;
    /* Those whose matches reach the end of a leaf are made again by the access method. */
    int64 searches, wasted_searches;
};

static bool
is_plain_equality(Oid function)
{
    static const Oid functions[] = {F_INT2EQ,  F_INT4EQ,  F_INT8EQ,       F_INT24EQ,
                                    F_INT42EQ, F_INT28EQ, F_INT82EQ,      F_INT48EQ,
                                    F_INT84EQ, F_DATE_EQ, F_TIMESTAMP_EQ, F_TIMESTAMPTZ_EQ};

    for (size_t index = 0; index < lengthof(functions); index++)
        if (functions[index] == function)
            return true;
    return false;
}

Finder *
jit_new_finder(IndexScanDesc scan)
{
    Relation index = scan->indexRelation;
    Finder finder = {.index = index, .key_count = scan->numberOfKeys};
    bool has_unique_bounds, ignored;

    if (finder.key_count < 1 || finder.key_count > MOST_KEYS || scan->parallel_scan != NULL)
        return NULL;
    finder.is_uuid = finder.key_count == 1 && scan->keyData->sk_func.fn_oid == F_UUID_EQ;
    for (int column = 0; column < finder.key_count; column++)
    {
        ScanKey key = &scan->keyData[column];

        if (key->sk_attno != column + 1 || (key->sk_flags & (SK_ROW_HEADER | SK_SEARCHARRAY)) ||
            key->sk_strategy != BTEqualStrategyNumber || index->rd_indoption[column] != 0 ||
            index->rd_opfamily[column] >= FirstGenbkiObjectId ||
            !(finder.is_uuid || is_plain_equality(key->sk_func.fn_oid)))
            return NULL;
        finder.column_sizes[column] = TupleDescAttr(index->rd_att, column)->attlen;
        finder.argument_sizes[column] =
            OidIsValid(key->sk_subtype) ? get_typlen(key->sk_subtype) : finder.column_sizes[column];
    }
    /* An index from before version 12 has other rules for keys that equal a bound. */
    _bt_metaversion(index, &has_unique_bounds, &ignored);
    if (!has_unique_bounds)
        return NULL;
    finder.memory =
        AllocSetContextCreate(CurrentMemoryContext, "jit_provider index", ALLOCSET_DEFAULT_SIZES);
    return memcpy(palloc(sizeof finder), &finder, sizeof finder);
}

INLINE Key
key_of_uuid(const void *uuid)
{
    uint64 halves[2];

    memcpy(halves, uuid, UUID_LEN);
    return (Key) {{(int64) (__builtin_bswap64(halves[0]) ^ PG_INT64_MIN),
                   (int64) (__builtin_bswap64(halves[1]) ^ PG_INT64_MIN)}};
}

INLINE int128
as_integer(Key key)
{
    return (int128) ((uint128) key.words[0] << 64 | ((uint64) key.words[1] ^ PG_INT64_MIN));
}

/* Reads up to `count` columns, and gives how many come before a NULL. The rest are the least. */
INLINE int
read_key(const Finder *finder, IndexTuple tuple, int count, Key *key)
{
    const char *at = (const char *) tuple + IndexInfoFindDataOffset(tuple->t_info);
    const bits8 *present = (const bits8 *) (tuple + 1);

    *key = (Key) {{PG_INT64_MIN, PG_INT64_MIN}};
    for (int column = 0; column < count; column++)
    {
        int size = finder->column_sizes[column];

        if (unlikely(IndexTupleHasNulls(tuple)) && att_isnull(column, present))
            return column;
        if (finder->is_uuid)
        {
            *key = key_of_uuid(at);
            break;
        }
        at = (const char *) TYPEALIGN(size, at);
        key->words[column] = size == 4 ? *(int32 *) at : size == 8 ? *(int64 *) at : *(int16 *) at;
        at += size;
    }
    return count;
}

INLINE IndexTuple
tuple_at(Page page, OffsetNumber offset)
{
    return (IndexTuple) PageGetItem(page, PageGetItemId(page, offset));
}

/* Negative if a row of a leaf comes before the matches, and positive if after. NULLs come last. */
INLINE int
compare_row(const Finder *finder, IndexTuple tuple)
{
    Key key;
    int read = read_key(finder, tuple, finder->key_count, &key);

    if (unlikely(read < finder->key_count))
        return read == 1 && key.words[0] < finder->wanted.words[0] ? -1 : 1;
    return ORDER(as_integer(key), as_integer(finder->wanted));
}

/* Likewise for a bound. What has been cut off it is less than any value. */
INLINE int
compare_bound(const Finder *finder, IndexTuple tuple)
{
    int columns = BTreeTupleGetNAtts(tuple, finder->index);

    if (columns < finder->key_count)
    {
        Key key;

        return read_key(finder, tuple, columns, &key) < columns ||
                       key.words[0] > finder->wanted.words[0]
                   ? 1
                   : -1;
    }

    int order = compare_row(finder, tuple);

    return order == 0 && columns == finder->key_count && BTreeTupleGetHeapTID(tuple) == NULL
               ? -1
               : order;
}

/* The first offset from `low` that is not before the matches, or `high`. */
INLINE OffsetNumber
bisect(const Finder *finder, Page page, int low, int high, bool is_leaf)
{
    while (low < high)
    {
        int middle = (low + high) / 2;
        IndexTuple tuple = tuple_at(page, middle);

        if ((is_leaf ? compare_row(finder, tuple) : compare_bound(finder, tuple)) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return (OffsetNumber) low;
}

/* Likewise, in growing steps from a place near it. Each row that is read may miss the cache. */
INLINE OffsetNumber
gallop(const Finder *finder, Page page, int low, int high, double share)
{
    int at = low + (int) (share * (high - low));

    for (int step = 1; low <= at && at < high; step *= 4)
    {
        if (compare_row(finder, tuple_at(page, at)) < 0)
            at = (low = at + 1) + step - 1;
        else
            at = (high = at) - step;
    }
    return bisect(finder, page, low, high, true);
}

static Guide *
copy_page(Finder *finder, Page page)
{
    BTPageOpaque header = BTPageGetOpaque(page);
    int first = P_FIRSTDATAKEY(header), count = PageGetMaxOffsetNumber(page) - first + 1;
    MemoryContext before = MemoryContextSwitchTo(finder->memory);
    Guide *guide = palloc(sizeof *guide);

    *guide = (Guide) {count, palloc(count * sizeof(Key)), palloc(count * sizeof(BlockNumber)),
                      header->btpo_level > 1 ? (Guide **) palloc0(count * sizeof(Guide *)) : NULL};
    MemoryContextSwitchTo(before);
    for (int index = 0; index < count; index++)
    {
        IndexTuple tuple = tuple_at(page, first + index);
        int columns = Min(BTreeTupleGetNAtts(tuple, finder->index), finder->key_count);
        int read = read_key(finder, tuple, columns, &guide->bounds[index]);

        if (read < columns)
            guide->bounds[index].words[read] = PG_INT64_MAX;
        guide->blocks[index] = BTreeTupleGetDownLink(tuple);
    }
    finder->credit -= SEARCHES_PER_COPY;
    return guide;
}

/* The last child whose bound is not above the key. */
INLINE int
child_for(const Guide *guide, Key key)
{
    int start = 0;

    for (int count = guide->count; count > 1; count -= count / 2)
        start += as_integer(guide->bounds[start + count / 2]) <= as_integer(key) ? count / 2 : 0;
    return start;
}

INLINE Buffer
lock_page(Finder *finder, BlockNumber block)
{
    Buffer buffer = jit_pin_block(finder->index, MAIN_FORKNUM, block);

    _bt_lockbuf(finder->index, buffer, BT_READ);
    return buffer;
}

INLINE Buffer
step_to(Finder *finder, Buffer buffer, BlockNumber block)
{
    _bt_relbuf(finder->index, buffer);
    CHECK_FOR_INTERRUPTS();
    buffer = lock_page(finder, block);
    _bt_checkpage(finder->index, buffer);
    return buffer;
}

static bool
may_copy(const Finder *finder)
{
    return finder->credit >= SEARCHES_PER_COPY &&
           MemoryContextMemAllocated(finder->memory, false) <
               Min((size_t) work_mem * 1024 / 2, MOST_COPIED_BYTES);
}

/* The locked leaf on which any matches start. None for an index that is empty or damaged. */
static Buffer
descend(Finder *finder)
{
#if PG_VERSION_NUM >= 160000
    Buffer buffer = _bt_getroot(finder->index, NULL, BT_READ);
#else
    Buffer buffer = _bt_getroot(finder->index, BT_READ);
#endif
    Guide **guide = &finder->root;

    while (BufferIsValid(buffer))
    {
        Page page = BufferGetPage(buffer);
        BTPageOpaque header = BTPageGetOpaque(page);

        if (!P_RIGHTMOST(header) &&
            (P_IGNORE(header) || compare_bound(finder, tuple_at(page, P_HIKEY)) < 0))
        {
            buffer = step_to(finder, buffer, header->btpo_next);
            continue;
        }
        if (P_IGNORE(header))
        {
            _bt_relbuf(finder->index, buffer);
            return InvalidBuffer;
        }
        if (P_ISLEAF(header))
            break;
        if (guide != NULL && *guide == NULL && may_copy(finder))
            *guide = copy_page(finder, page);
        guide = guide != NULL && *guide != NULL && (*guide)->children != NULL
                    ? &(*guide)->children[child_for(*guide, finder->wanted)]
                    : NULL;

        int after = bisect(finder, page, P_FIRSTDATAKEY(header) + 1,
                           PageGetMaxOffsetNumber(page) + 1, false);

        buffer = step_to(finder, buffer, BTreeTupleGetDownLink(tuple_at(page, after - 1)));
    }
    return buffer;
}

/* Whether the page is one of the tree's leaves. A block that was one may be new again by now. */
INLINE bool
is_live_leaf(Page page)
{
    return !PageIsNew(page) && PageGetSpecialSize(page) == MAXALIGN(sizeof(BTPageOpaqueData)) &&
           P_ISLEAF(BTPageGetOpaque(page)) && !P_IGNORE(BTPageGetOpaque(page));
}

/* How far through its leaf the key would be, if the keys there were evenly spread. */
INLINE double
share_within(const Guide *guide, int child, Key key)
{
    if (child == 0 || child + 1 == guide->count)
        return 0.5;

    double least = (double) guide->bounds[child].words[0];
    double span = (double) guide->bounds[child + 1].words[0] - least;

    return span > 0 ? Min(((double) key.words[0] - least) / span, 0.999) : 0.5;
}

/* Supposes that the leaf is as full as the last, with its rows from the end down in their order. */
INLINE void
prefetch_place(const Finder *finder, const char *page, double share)
{
    const char *pointer = page + SizeOfPageHeaderData + (int) (share * finder->pointer_bytes);
    const char *row = page + BLCKSZ - (int) (share * finder->row_bytes);

    __builtin_prefetch(page + BLCKSZ - 1);
    __builtin_prefetch(pointer);
    for (int line = -1; line <= 1; line++)
        __builtin_prefetch(row + (ptrdiff_t) line * CACHE_LINE);
}

/* The locked leaf that the copies lead to, if it proves to be the one, and the first match's place.
 */
INLINE Buffer
guess_leaf(Finder *finder, OffsetNumber *offset)
{
    const Guide *guide = finder->root;

    while (guide != NULL && guide->children != NULL)
        guide = guide->children[child_for(guide, finder->wanted)];
    if (guide == NULL)
        return InvalidBuffer;

    int child = child_for(guide, finder->wanted);

    /* Such a key has no lesser one on its page. */
    if (as_integer(guide->bounds[child]) == as_integer(finder->wanted))
        return InvalidBuffer;

    const char *likely_page = prefetch_buffer(finder->index, guide->blocks[child]);
    double share = share_within(guide, child, finder->wanted);

    if (likely_page != NULL)
        prefetch_place(finder, likely_page, share);

    Buffer buffer = lock_page(finder, guide->blocks[child]);
    Page page = BufferGetPage(buffer);

    finder->guesses++;
    if (is_live_leaf(page))
    {
        BTPageOpaque header = BTPageGetOpaque(page);
        int first = P_FIRSTDATAKEY(header), end = PageGetMaxOffsetNumber(page) + 1;

        finder->pointer_bytes = ((PageHeader) page)->pd_lower - (int) SizeOfPageHeaderData;
        finder->row_bytes = BLCKSZ - ((PageHeader) page)->pd_upper;
        *offset = gallop(finder, page, first, end, share);
        if ((*offset > first || P_LEFTMOST(header)) &&
            (*offset < end || P_RIGHTMOST(header) ||
             compare_bound(finder, tuple_at(page, P_HIKEY)) >= 0))
            return buffer;
    }
    finder->wrong_guesses++;
    _bt_relbuf(finder->index, buffer);
    return InvalidBuffer;
}

static void
review_guesses(Finder *finder)
{
    if (finder->wrong_guesses > finder->guesses / 2)
    {
        MemoryContextReset(finder->memory);
        finder->root = NULL;
        finder->credit = (int64) -16 * GUESSES_PER_REVIEW;
    }
    finder->guesses = finder->wrong_guesses = 0;
}

/* Adds the heap rows of one index tuple to the scan's position, which has `count` so far. */
INLINE int
save_matches(BTScanOpaque state, int count, IndexTuple tuple, OffsetNumber offset)
{
    bool is_list = BTreeTupleIsPosting(tuple);
    int place = state->currPos.nextTupleOffset;

    if (state->currTuples != NULL)
    {
        size_t size = is_list ? BTreeTupleGetPostingOffset(tuple) : IndexTupleSize(tuple);
        IndexTuple copy = memcpy(state->currTuples + place, tuple, size);

        copy->t_info = (copy->t_info & ~INDEX_SIZE_MASK) | size;
        state->currPos.nextTupleOffset += (int) MAXALIGN(size);
    }
    for (int index = 0; index < (is_list ? BTreeTupleGetNPosting(tuple) : 1); index++)
        state->currPos.items[count++] =
            (BTScanPosItem) {is_list ? *BTreeTupleGetPostingN(tuple, index) : tuple->t_tid, offset,
                             (LocationIndex) place};
    return count;
}

/* Negative if the matches may go on to the next page. */
INLINE int
read_matches(const Finder *finder, IndexScanDesc scan, Page page, OffsetNumber offset)
{
    BTScanOpaque state = scan->opaque;
    int count = 0;

    state->currPos.nextTupleOffset = 0;
    for (OffsetNumber last = PageGetMaxOffsetNumber(page); offset <= last; offset++)
    {
        if (compare_row(finder, tuple_at(page, offset)) > 0)
            return count;
        if (!scan->ignore_killed_tuples || !ItemIdIsDead(PageGetItemId(page, offset)))
            count = save_matches(state, count, tuple_at(page, offset), offset);
    }
    return P_RIGHTMOST(BTPageGetOpaque(page)) || compare_bound(finder, tuple_at(page, P_HIKEY)) > 0
               ? count
               : -1;
}

/* Leaves all that the access method needs to go through the matches, and to kill dead ones. */
INLINE void
position_on(IndexScanDesc scan, Buffer buffer, int count)
{
    BTScanPos position = &((BTScanOpaque) scan->opaque)->currPos;
    BTPageOpaque header = BTPageGetOpaque(BufferGetPage(buffer));

    position->buf = buffer;
    position->currPage = BufferGetBlockNumber(buffer);
    position->nextPage = header->btpo_next;
    position->lsn = BufferGetLSNAtomic(buffer);
    position->moreLeft = position->moreRight = false;
    position->firstItem = position->itemIndex = 0;
    position->lastItem = count - 1;
#if PG_VERSION_NUM >= 170000
    position->dir = ForwardScanDirection;
#endif
#if PG_VERSION_NUM >= 180000
    position->prevPage = header->btpo_prev;
#endif
    _bt_unlockbuf(scan->indexRelation, buffer);
    /* The pin keeps VACUUM away from a scan that trusts the visibility map, or has no LSN to go by.
     */
    if (!scan->xs_want_itup && RelationNeedsWAL(scan->indexRelation))
    {
        ReleaseBuffer(buffer);
        position->buf = InvalidBuffer;
    }
}

/* False for a NULL. */
INLINE bool
read_arguments(Finder *finder, const ScanKeyData *keys)
{
    finder->wanted = (Key) {{PG_INT64_MIN, PG_INT64_MIN}};
    for (int column = 0; column < finder->key_count; column++)
    {
        Datum argument = keys[column].sk_argument;

        if (keys[column].sk_flags & SK_ISNULL)
            return false;
        if (finder->is_uuid)
            finder->wanted = key_of_uuid(DatumGetPointer(argument));
        else
            finder->wanted.words[column] = extended(argument, finder->argument_sizes[column]);
    }
    return true;
}

Finding
jit_find_matches(Finder *finder, IndexScanDesc scan)
{
    OffsetNumber offset = InvalidOffsetNumber;

    if (finder->wasted_searches > 8 + finder->searches / 6 ||
        !read_arguments(finder, scan->keyData))
        return NOT_SEARCHED;
    finder->searches++;
    finder->credit++;
    if (finder->guesses == GUESSES_PER_REVIEW)
        review_guesses(finder);

    Buffer buffer = guess_leaf(finder, &offset);

    if (!BufferIsValid(buffer))
    {
        buffer = descend(finder);
        if (!BufferIsValid(buffer))
            return NOT_SEARCHED;

        Page page = BufferGetPage(buffer);

        offset = bisect(finder, page, P_FIRSTDATAKEY(BTPageGetOpaque(page)),
                        PageGetMaxOffsetNumber(page) + 1, true);
    }

    int count = read_matches(finder, scan, BufferGetPage(buffer), offset);

    finder->wasted_searches += count < 0;
    if (count >= 0)
    {
        PredicateLockPage(finder->index, BufferGetBlockNumber(buffer), scan->xs_snapshot);
        pgstat_count_index_scan(finder->index);
#if PG_VERSION_NUM >= 180000
        if (scan->instrument != NULL)
            scan->instrument->nsearches++;
#endif
    }
    if (count <= 0)
    {
        _bt_relbuf(finder->index, buffer);
        return count == 0 ? NO_MATCH : NOT_SEARCHED;
    }
    position_on(scan, buffer, count);
    return AT_FIRST_MATCH;
}
