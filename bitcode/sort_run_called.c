/*
 * Sorts the rows that are in memory, by all their keys packed into one integer.
 *
 * A quicksort depends only on how its comparisons come out, so the rows end up where PostgreSQL's
 * comparators would put them. Each key takes the bits that its range in these rows needs. If they
 * do not all fit, the integer is a prefix, and PostgreSQL decides between rows that have the same.
 */
#include "decimal.h"
#include "sort.h"

#include "port/pg_bitutils.h"
#include "utils/float.h"
#include "utils/memutils.h"

/* Fewer rows are not worth packing. */
#define FEWEST_ROWS 12
/* A prefix lies in the bytes of a SortTuple that follow `isnull1`. */
#define PREFIX_BITS 56
/* Ranking may take this much beyond what the sort has left of `work_mem`. */
#define SPARE_BYTES (2 << 20)
#define BYTES_PER_RANKED 56
/* Unless comparing is dear, ranking pays only if each value is in so many rows. */
#define LEAST_REPEATS 8
/* Merging runs that lie side by side takes too few comparisons to pay for packing. */
#define LEAST_OVERLAP 1.5

/* What is needed of the keys for one run. */
typedef struct Packing
{
    Sorter *sorter;
    Sorting *sorting;
    /* The leading keys that are packed, and the first of them that is ranked. */
    int count;
    SortKey *first_ranked;
    const uint32 *ranks[];
} Packing;

INLINE void
read_keys(Sorter *sorter, Sorting *sorting, const SortTuple *row, int count)
{
    int width = 0;

    if (sorter->former == NULL)
    {
        sorter->values[0] = BASE(sorting)->tuples ? PointerGetDatum(row->tuple) : row->datum1;
        sorter->nulls[0] = row->isnull1;
        return;
    }
    if (count == 1 && sorter->supports[0].abbrev_converter == NULL)
    {
        sorter->values[sorter->keys[0].column] = row->datum1;
        sorter->nulls[sorter->keys[0].column] = row->isnull1;
        return;
    }
    for (int key = 0; key < count; key++)
        width = Max(width, sorter->keys[key].column + 1);
    deform_row(sorter->former, row->tuple, width, sorter->values, sorter->nulls);
}

void
jit_read_keys(Sorter *sorter, Sorting *sorting, const SortTuple *row, int count)
{
    read_keys(sorter, sorting, row, count);
}

/* NaN is above all else, and the two zeros are one. */
INLINE int64
image_of_float(Datum value, int size)
{
    if (size == sizeof(float4))
    {
        int32 magnitude = Min((int32) value & PG_INT32_MAX, 0x7f800001);

        return (int32) value < 0 && magnitude <= 0x7f800000 ? -magnitude : magnitude;
    }

    int64 magnitude = Min((int64) value & PG_INT64_MAX, 0x7ff0000000000001);

    return (int64) value < 0 && magnitude <= 0x7ff0000000000000 ? -magnitude : magnitude;
}

/* False for a numeric that is too large, or has more places than the key so far. */
INLINE bool
image_of(const SortKey *key, Datum value, int64 *image)
{
    if (likely(key->image == OF_SIGNED))
        *image = extended(value, key->form.size);
    else if (key->image == OF_UNSIGNED)
        *image = key->form.size == 1 ? DatumGetBool(value) : DatumGetUInt32(value);
    else if (key->image == OF_FLOAT)
        *image = image_of_float(value, key->form.size);
    else
    {
        Decimal decimal = open_decimal(value);

        return decimal.scale >= 0 && decimal.scale <= key->scale &&
               !__builtin_mul_overflow(decimal.low, power_of_ten(key->scale - decimal.scale),
                                       image);
    }
    return true;
}

INLINE bool
is_ranked(const SortKey *key)
{
    return key->image == RANK || key->image == RANK_OF_STRING;
}

/* Changes the key so that this numeric has an image. Those of earlier runs no longer compare. */
static void
make_room_for(Sorter *sorter, SortKey *key, Datum value)
{
    Decimal decimal = open_decimal(value);

    if (decimal.scale > key->scale)
        key->scale = decimal.scale;
    else
        key->image = RANK;
    if (sorter->runs > 0)
        sorter->runs = -1;
}

static void
begin_measuring(Packing *packing)
{
    Sorting *sorting = packing->sorting;
    int64 room = (Max(sorting->availMem, 0) + SPARE_BYTES) / BYTES_PER_RANKED;

    packing->first_ranked = NULL;
    MemoryContextReset(CurrentMemoryContext);
    for (int index = 0; index < packing->count; index++)
    {
        SortKey *key = &packing->sorter->keys[index];
        bool is_dear = key->image == RANK_OF_STRING && index == 0 &&
                       packing->sorter->supports[0].abbrev_converter == NULL;
        int64 most = Min(sorting->memtupcount / (is_dear ? 1 : LEAST_REPEATS), room);

        key->range = (Range) {PG_INT64_MAX, PG_INT64_MIN};
        if (!is_ranked(key))
            continue;
        key->ranks = jit_new_ranks(key->form, (uint32) most);
        room -= Min(most, room / 2);
        if (packing->first_ranked == NULL)
            packing->first_ranked = key;
    }
}

/* PostgreSQL reads a later key only in a tie, so ranking a long one could cost more than the sort.
 */
INLINE bool
is_long(const SortKey *key, Datum value)
{
    const void *stored = DatumGetPointer(value);

    return key->form.size == -1 && (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored) ||
                                    VARSIZE_ANY(stored) > 256);
}

/* Finds each key's range, and leaves out the keys from one with too many values to rank. False if
 * it has to start again. */
static bool
measure(Packing *packing)
{
    Sorter *sorter = packing->sorter;
    SortTuple *rows = packing->sorting->memtuples;

    begin_measuring(packing);
    for (int row = 0; row < packing->sorting->memtupcount && packing->count > 0; row++)
    {
        CHECK_FOR_INTERRUPTS();
        read_keys(sorter, packing->sorting, &rows[row], packing->count);
        for (int index = 0; index < packing->count; index++)
        {
            SortKey *key = &sorter->keys[index];
            Datum value = sorter->values[key->column];
            int64 image;

            if (sorter->nulls[key->column])
                key->range.has_null = true;
            else if (is_ranked(key))
            {
                image = index > 0 && is_long(key, value) ? -1 : jit_number_value(key->ranks, value);
                if (image < 0)
                    packing->count = index;
                else if (key == packing->first_ranked)
                    rows[row].srctape = (int) image;
            }
            else if (likely(image_of(key, value, &image)))
            {
                key->range.least = Min(key->range.least, image);
                key->range.greatest = Max(key->range.greatest, image);
            }
            else
            {
                make_room_for(sorter, key, value);
                return false;
            }
        }
    }
    return true;
}

static int
bits_for(Range *range)
{
    if (range->least > range->greatest)
        range->least = range->greatest = 0;

    uint128 last = (uint128) ((uint64) range->greatest - (uint64) range->least) + range->has_null;

    return last >> 64 ? 65 : last == 0 ? 0 : pg_leftmost_one_pos64((uint64) last) + 1;
}

/* Ranks what has to be, and gives the bits of all keys up to the one that fills a word. */
static int
lay_out(Packing *packing)
{
    int bits = 0;

    for (int index = 0; index < packing->count; index++)
    {
        SortKey *key = &packing->sorter->keys[index];

        if (is_ranked(key))
        {
            key->range.least = 0;
            packing->ranks[index] =
                jit_rank_values(key->ranks, &packing->sorter->supports[index],
                                key->image == RANK_OF_STRING, &key->range.greatest);
        }
        key->bits = bits_for(&key->range);
        bits += key->bits;
        if (bits >= 64)
            packing->count = index + 1;
    }
    return bits;
}

/* From zero, in the order of the sort. */
INLINE uint128
code_of(const SortKey *key, SortSupport support, bool is_null, int64 image)
{
    const Range *range = &key->range;

    if (unlikely(is_null))
        return support->ssup_nulls_first
                   ? 0
                   : (uint128) ((uint64) range->greatest - (uint64) range->least) + 1;
    return (uint128) (support->ssup_reverse ? (uint64) range->greatest - (uint64) image
                                            : (uint64) image - (uint64) range->least) +
           (range->has_null & support->ssup_nulls_first);
}

INLINE uint128
pack(const Packing *packing, const SortTuple *row)
{
    Sorter *sorter = packing->sorter;
    uint128 packed = 0;

    read_keys(sorter, packing->sorting, row, packing->count);
    for (int index = 0; index < packing->count; index++)
    {
        SortKey *key = &sorter->keys[index];
        Datum value = sorter->values[key->column];
        bool is_null = sorter->nulls[key->column];
        int64 image = 0;

        if (!is_null && (packing->first_ranked == NULL || !is_ranked(key)))
            image_of(key, value, &image);
        else if (!is_null)
            image = packing->ranks[index][key == packing->first_ranked
                                              ? row->srctape
                                              : jit_number_value(key->ranks, value)];
        packed = packed << key->bits | code_of(key, &sorter->supports[index], is_null, image);
    }
    return packed;
}

/* The smaller elements lie in the memory of the rows meanwhile. */
static void
sort_by_keys(const Packing *packing)
{
    Sorter *sorter = packing->sorter;
    SortTuple *rows = packing->sorting->memtuples;
    Keyed *elements = (Keyed *) rows;
    int count = packing->sorting->memtupcount;
    bool is_by_value = !BASE(packing->sorting)->tuples;
    bool has_null = sorter->former == NULL && sorter->keys[0].range.has_null;
    uint64 null_key = (uint64) code_of(&sorter->keys[0], sorter->supports, true, 0);

    for (int index = 0; index < count; index++)
    {
        SortTuple row = rows[index];

        CHECK_FOR_INTERRUPTS();
        elements[index] = (Keyed) {(uint64) pack(packing, &row),
                                   is_by_value ? row.datum1 : PointerGetDatum(row.tuple)};
    }
    jit_quicksort(elements, count);
    for (int index = count - 1; index >= 0; index--)
    {
        Keyed element = elements[index];

        CHECK_FOR_INTERRUPTS();
        /* Of a tuple's `datum1`, a reader asks only whether it is that of the row before. */
        rows[index] = (SortTuple) {
            .tuple = is_by_value ? NULL : DatumGetPointer(element.payload),
            .datum1 = is_by_value ? element.payload : element.key,
            .isnull1 = has_null && element.key == null_key,
        };
    }
}

INLINE uint64
prefix_of(const SortTuple *row)
{
    uint64 word;

    memcpy(&word, &row->isnull1, sizeof word);
    return word >> (64 - PREFIX_BITS);
}

INLINE int
compare_prefixed(const SortTuple *a, const SortTuple *b, const Packing *packing)
{
    uint64 left = prefix_of(a), right = prefix_of(b);
    SortSupport support = packing->sorter->supports;

    if (left != right)
        return left < right ? -1 : 1;
    if (packing->sorter->key_count == 1 && support->abbrev_converter == NULL)
        return ApplySortComparator(a->datum1, a->isnull1, b->datum1, b->isnull1, support);
    return packing->sorter->compare(a, b, (Tuplesortstate *) packing->sorting);
}

#define ST_SORT sort_prefixed
#define ST_ELEMENT_TYPE SortTuple
#define ST_COMPARE(a, b, packing) compare_prefixed(a, b, packing)
#define ST_COMPARE_ARG_TYPE const Packing
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Without any key of ours, PostgreSQL's abbreviation serves if that is a plain integer. */
INLINE uint64
abbreviation_of(SortSupport support, const SortTuple *row)
{
    if (support->comparator != ssup_datum_unsigned_cmp)
        return 0;
    if (row->isnull1)
        return support->ssup_nulls_first ? 0 : PG_UINT64_MAX;
    return support->ssup_reverse ? ~row->datum1 : row->datum1;
}

static void
sort_by_prefixes(const Packing *packing, int bits)
{
    SortTuple *rows = packing->sorting->memtuples;

    for (int index = 0; index < packing->sorting->memtupcount; index++)
    {
        uint64 prefix =
            packing->count > 0
                ? (uint64) (pack(packing, &rows[index]) >> Max(bits - PREFIX_BITS, 0))
                : abbreviation_of(packing->sorter->supports, &rows[index]) >> (64 - PREFIX_BITS);
        uint64 word = prefix << (64 - PREFIX_BITS) | rows[index].isnull1;

        CHECK_FOR_INTERRUPTS();
        memcpy(&rows[index].isnull1, &word, sizeof word);
    }
    sort_prefixed(rows, packing->sorting->memtupcount, packing);
}

static bool
is_in_order(Sorter *sorter, Sorting *sorting)
{
    for (SortTuple *row = sorting->memtuples + 1; row < sorting->memtuples + sorting->memtupcount;
         row++)
    {
        CHECK_FOR_INTERRUPTS();
        if (sorter->compare(row - 1, row, (Tuplesortstate *) sorting) > 0)
            return false;
    }
    return true;
}

INLINE double
width_of(Range range)
{
    return range.least > range.greatest ? 0 : (double) range.greatest - (double) range.least;
}

static void
add_to_overall(const Packing *packing)
{
    Sorter *sorter = packing->sorter;

    if (sorter->runs < 0 || packing->count < sorter->key_count || packing->first_ranked != NULL)
    {
        sorter->runs = -1;
        return;
    }
    sorter->runs++;
    sorter->widths += width_of(sorter->keys[0].range);
    for (SortKey *key = sorter->keys; key < sorter->keys + sorter->key_count; key++)
        key->overall = (Range) {Min(key->overall.least, key->range.least),
                                Max(key->overall.greatest, key->range.greatest),
                                key->overall.has_null || key->range.has_null};
}

void
jit_sort_run(Sorter *sorter, Sorting *sorting)
{
    /* PostgreSQL would notice this with one comparison for each row. A merge that has packed keys
     * so far is worth keeping them. */
    if (sorter->runs <= 0 && is_in_order(sorter, sorting))
    {
        sorter->runs = -1;
        return;
    }

    Packing *packing = palloc0(offsetof(Packing, ranks) + sorter->key_count * sizeof(uint32 *));
    bool is_worth_it = sorting->memtupcount >= FEWEST_ROWS || sorter->runs > 0;

    *packing = (Packing) {sorter, sorting};
    while (is_worth_it && packing->count < sorter->key_count &&
           sorter->keys[packing->count].image != NO_IMAGE)
        packing->count++;

    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "jit_provider ranks", ALLOCSET_DEFAULT_SIZES);
    MemoryContext before = MemoryContextSwitchTo(scratch);

    while (!measure(packing))
        ;
    add_to_overall(packing);

    int bits = lay_out(packing);
    bool is_exact = packing->count == sorter->key_count && bits <= 64;

    if (is_exact)
        sort_by_keys(packing);
    else
        sort_by_prefixes(packing, bits);
    jit_count_sorted(sorting->memtupcount, is_exact);
    MemoryContextSwitchTo(before);
    MemoryContextDelete(scratch);
    pfree(packing);
}

/* False unless the keys of all runs fit in a word, and are worth packing. */
bool
jit_lay_out_merge(Sorter *sorter)
{
    int bits = 0;

    for (SortKey *key = sorter->keys; key < sorter->keys + sorter->key_count; key++)
    {
        key->range = key->overall;
        bits += key->bits = bits_for(&key->range);
    }
    return bits <= 64 && sorter->widths >= LEAST_OVERLAP * width_of(sorter->keys[0].overall);
}

uint64
jit_merge_key(Sorter *sorter, Sorting *sorting, const SortTuple *row)
{
    return (uint64) pack(&(Packing) {sorter, sorting, sorter->key_count}, row);
}
