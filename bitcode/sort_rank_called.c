/*
 * Ranks the distinct values of a sort key, so that PostgreSQL's comparator sees each only once.
 *
 * Strings are first put in the order of their bytes. Most collations keep long stretches of that,
 * and merging those takes few comparisons. Nothing relies on it.
 */
#include "bytes.h"
#include "sort.h"

#include "common/hashfn.h"

#define FIRST_CAPACITY 64

typedef struct Distinct
{
    Datum value;
    uint32 hash;
} Distinct;

struct Ranks
{
    FormedColumn form;
    uint32 count, capacity, most;
    Distinct *values;
    /* An open table, twice the capacity, of numbers plus one. */
    uint32 *slots;
};

static void *
allocate(size_t count, size_t size)
{
    return palloc_extended(count * size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

Ranks *
jit_new_ranks(FormedColumn form, uint32 most)
{
    Ranks *ranks = palloc(sizeof *ranks);

    *ranks = (Ranks) {form,
                      0,
                      FIRST_CAPACITY,
                      most,
                      allocate(FIRST_CAPACITY, sizeof(Distinct)),
                      allocate((size_t) 2 * FIRST_CAPACITY, sizeof(uint32))};
    return ranks;
}

/* A value that is compressed or toasted has its stored bytes, with their header. */
INLINE Bytes
stored_bytes(const Ranks *ranks, Datum value)
{
    return (Bytes) {DatumGetPointer(value),
                    ranks->form.size > 0 ? (size_t) ranks->form.size : VARSIZE_ANY(value)};
}

INLINE bool
is_same(const Ranks *ranks, Datum a, Datum b)
{
    return ranks->form.is_by_value ? a == b
                                   : is_same_string(stored_bytes(ranks, a), stored_bytes(ranks, b));
}

static void
grow(Ranks *ranks)
{
    ranks->capacity *= 2;
    ranks->values = repalloc_huge(ranks->values, ranks->capacity * sizeof(Distinct));
    pfree(ranks->slots);
    ranks->slots = allocate((size_t) 2 * ranks->capacity, sizeof(uint32));

    uint32 mask = 2 * ranks->capacity - 1;

    for (uint32 number = 0; number < ranks->count; number++)
    {
        uint32 slot = ranks->values[number].hash & mask;

        CHECK_FOR_INTERRUPTS();
        while (ranks->slots[slot] != 0)
            slot = (slot + 1) & mask;
        ranks->slots[slot] = number + 1;
    }
}

INLINE uint32
hash_of(const Ranks *ranks, Datum value)
{
    if (ranks->form.is_by_value)
        return murmurhash32((uint32) value);

    Bytes bytes = stored_bytes(ranks, value);

    return hash_bytes((const unsigned char *) bytes.start, (int) bytes.size);
}

int64
jit_number_value(Ranks *ranks, Datum value)
{
    uint32 hash = hash_of(ranks, value), mask = 2 * ranks->capacity - 1, slot = hash & mask;

    for (; ranks->slots[slot] != 0; slot = (slot + 1) & mask)
    {
        const Distinct *known = &ranks->values[ranks->slots[slot] - 1];

        if (known->hash == hash && is_same(ranks, known->value, value))
            return ranks->slots[slot] - 1;
    }
    if (ranks->count >= ranks->most)
        return -1;
    ranks->values[ranks->count] = (Distinct) {value, hash};
    ranks->slots[slot] = ++ranks->count;
    if (ranks->count == ranks->capacity)
        grow(ranks);
    return ranks->count - 1;
}

/* Eight bytes of a string as an integer, with zeros beyond its end. */
INLINE uint64
word_at(Datum string, size_t depth)
{
    Bytes bytes;

    if (!in_place(string, &bytes) || bytes.size <= depth)
        return 0;

    size_t count = Min(bytes.size - depth, sizeof(uint64));

    return __builtin_bswap64(last_bytes(bytes.start + depth + count, count)) << (64 - 8 * count);
}

/* Each payload is a number. */
static void
sort_by_bytes(const Ranks *ranks, Keyed *order, uint32 count, size_t depth)
{
    const size_t deepest = 256;

    for (uint32 index = 0; index < count; index++)
    {
        CHECK_FOR_INTERRUPTS();
        order[index].key = word_at(ranks->values[order[index].payload].value, depth);
    }
    jit_quicksort(order, count);
    for (uint32 start = 0, end; start < count && depth < deepest; start = end)
    {
        for (end = start + 1; end < count && order[end].key == order[start].key; end++)
            ;
        if (end - start > 1 && (uint8) order[start].key != 0)
            sort_by_bytes(ranks, order + start, end - start, depth + sizeof(uint64));
    }
}

typedef struct Ordering
{
    const Distinct *values;
    SortSupport support;
} Ordering;

INLINE int
compare(Ordering ordering, uint32 a, uint32 b)
{
    SortSupport support = ordering.support;

    CHECK_FOR_INTERRUPTS();
    return (support->abbrev_converter != NULL
                ? support->abbrev_full_comparator
                : support->comparator)(ordering.values[a].value, ordering.values[b].value, support);
}

/* A number in a list has this bit if its value is known to be above the one before. */
#define IS_ABOVE ((uint32) 1 << 31)
#define NUMBER(entry) ((entry) & ~IS_ABOVE)

/* Lists where each ascending stretch ends, and gives how many there are. */
static uint32
find_stretches(Ordering ordering, uint32 *list, uint32 count, uint32 *ends)
{
    uint32 stretches = 0;

    for (uint32 index = 1; index < count; index++)
    {
        if (index + 8 < count)
            __builtin_prefetch(DatumGetPointer(ordering.values[list[index + 8]].value));
        if (index + 16 < count)
            __builtin_prefetch(&ordering.values[list[index + 16]]);

        int order = compare(ordering, NUMBER(list[index - 1]), list[index]);

        if (order > 0)
            ends[stretches++] = index;
        list[index] |= order < 0 ? IS_ABOVE : 0;
    }
    ends[stretches] = count;
    return stretches + 1;
}

/* Merges neighbouring stretches until one is left. Gives the array that it is in. */
static uint32 *
merge_stretches(Ordering ordering, uint32 *list, uint32 *spare, uint32 *ends, uint32 stretches)
{
    for (; stretches > 1; stretches = (stretches + 1) / 2)
    {
        uint32 to = 0, *merged = spare;

        for (uint32 pair = 0; pair < stretches; pair += 2)
        {
            uint32 left = to, middle = ends[pair], right = middle;
            uint32 end = ends[Min(pair + 1, stretches - 1)];

            /* The flag holds only while an entry follows the same one as before. */
            for (int last = 0; to < end; to++)
            {
                bool takes_left = right == end ||
                                  (left < middle &&
                                   compare(ordering, NUMBER(list[left]), NUMBER(list[right])) <= 0);
                uint32 entry = takes_left ? list[left++] : list[right++];

                merged[to] = last == (takes_left ? -1 : 1) ? entry : NUMBER(entry);
                last = takes_left ? -1 : 1;
            }
            ends[pair / 2] = end;
        }
        spare = list;
        list = merged;
    }
    return list;
}

/* Whether a sample of the values came in ascending order. Their own order is then the best guess.
 */
static bool
seems_ascending(Ordering ordering, uint32 count)
{
    const uint32 samples = 16;

    for (uint32 sample = 0; sample < samples; sample++)
    {
        uint32 at = (uint32) ((uint64) (count - 1) * sample / samples);

        if (compare(ordering, at, at + 1) > 0)
            return false;
    }
    return true;
}

const uint32 *
jit_rank_values(Ranks *ranks, SortSupport support, bool are_strings, int64 *greatest)
{
    Ordering ordering = {ranks->values, support};
    uint32 count = ranks->count, *list = allocate(count + 1, sizeof(uint32));

    for (uint32 number = 0; number < count; number++)
        list[number] = number;
    if (are_strings && count > FIRST_CAPACITY && !seems_ascending(ordering, count))
    {
        Keyed *order = allocate(count, sizeof(Keyed));

        for (uint32 number = 0; number < count; number++)
            order[number].payload = number;
        sort_by_bytes(ranks, order, count, 0);
        for (uint32 index = 0; index < count; index++)
            list[index] = (uint32) order[index].payload;
        pfree(order);
    }

    uint32 *spare = allocate(count + 1, sizeof(uint32)),
           *ends = allocate(count + 1, sizeof(uint32));

    list =
        merge_stretches(ordering, list, spare, ends, find_stretches(ordering, list, count, ends));

    uint32 *rank_of = ends, rank = 0;

    for (uint32 index = 0; index < count; index++)
    {
        rank += index > 0 && ((list[index] & IS_ABOVE) ||
                              compare(ordering, NUMBER(list[index - 1]), list[index]) != 0);
        rank_of[NUMBER(list[index])] = rank;
    }
    *greatest = rank;
    return rank_of;
}
