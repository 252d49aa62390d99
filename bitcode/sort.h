/*
 * PostgreSQL's own sorts, which we adopt. They keep their memory, runs and tapes, on which the
 * order of ties depends, and only compare with a function of ours.
 */
#pragma once

#include "form.h"

#include "miscadmin.h"
#include "utils/logtape.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

typedef enum Status
{
    LOADING,
    IN_BOUNDED_HEAP,
    BUILDING_RUNS,
    SORTED_IN_MEMORY
} Status;

#if PG_VERSION_NUM < 160000
typedef struct SortTuple
{
    void *tuple;
    Datum datum1;
    bool isnull1;
    int srctape;
} SortTuple;
#endif

typedef int Compare(const SortTuple *a, const SortTuple *b, Tuplesortstate *state);
typedef void Read(Tuplesortstate *state, SortTuple *row, LogicalTape *tape, unsigned int size);

/* Tuplesortstate, under the names of tuplesort.c. jit_sorts_match() tries it before any use. */
typedef struct Sorting
{
#if PG_VERSION_NUM >= 160000
#define BASE(sorting) (&(sorting)->base)
    TuplesortPublic base;
    Status status;
    int unused_bound[2];
#if PG_VERSION_NUM >= 170000
    int64 tupleMem;
#endif
    int64 availMem, allowedMem;
    Datum unused_space[4];
#else
#define BASE(sorting) (sorting)
    Status status;
    int nKeys;
    int unused_bound[3];
    bool tuples;
    int64 availMem, allowedMem;
    Datum unused_space[3];
    MemoryContext maincontext, sortcontext, tuplecontext;
    void *tapeset;
    Compare *comparetup;
    void *copytup, *writetup;
    Read *readtup;
    bool haveDatum1;
#endif
    SortTuple *memtuples;
    int memtupcount, memtupsize;
    bool growmemtuples, slabAllocatorUsed;
    Datum unused_slab[5];
    int currentRun;
    Datum unused_tapes[6];
    int current;
#if PG_VERSION_NUM < 160000
    Datum unused_marks[6];
    SortSupport sortKeys, onlyKey;
#endif
} Sorting;

/* How a key's values become integers that have the same order. */
typedef enum Image
{
    OF_SIGNED,
    OF_UNSIGNED,
    OF_FLOAT,
    /* At the key's scale. */
    OF_NUMERIC,
    /* Their ranks among the distinct values of one run, which PostgreSQL's comparator gives. */
    RANK_OF_STRING,
    RANK,
    NO_IMAGE
} Image;

typedef struct Range
{
    int64 least, greatest;
    bool has_null;
} Range;

typedef struct SortKey
{
    Image image;
    int column;
    FormedColumn form;
    int64 scale;
    struct Ranks *ranks;
    /* Those of the images that are being packed, and of all runs so far. */
    Range range, overall;
    int bits;
} SortKey;

typedef struct Sorter
{
    Compare *compare;
    Read *read;
    /* NULL if the rows are single values. */
    Former *former;
    Datum *values;
    bool *nulls;
    /* How often PostgreSQL will yet compare rows that we have sorted, to see that they are. */
    int checks_left;
    /* The runs that `overall` covers, or -1 if it is of no use for the merge. */
    int runs;
    /* The widths of their ranges of the first key, added up. */
    double widths;
    enum
    {
        NOT_MERGING,
        MERGING_ROWS,
        MERGING_KEYS
    } merge;
    int key_count;
    SortKey *keys;
    /* The sort's `sortKeys` point here, which is how its callbacks find us. */
    SortSupportData supports[];
} Sorter;

typedef struct Keyed
{
    uint64 key;
    Datum payload;
} Keyed;

extern void jit_quicksort(Keyed *elements, size_t count);
extern void jit_count_sorted(uint64 rows, bool is_exact);

extern bool jit_sorts_match(void);
extern bool jit_is_adopted(Sorting *sorting);
extern Image jit_image_of(Oid operator);

/* `type` has one column if the rows are single values. One that `is_reused` is ever reset. */
extern void jit_adopt_sort(Sorting *sorting, TupleDesc type, bool has_tuples, const Oid *operators,
                           bool is_reused);

extern void jit_read_keys(Sorter *sorter, Sorting *sorting, const SortTuple *row, int count);
extern void jit_sort_run(Sorter *sorter, Sorting *sorting);
extern bool jit_lay_out_merge(Sorter *sorter);
extern uint64 jit_merge_key(Sorter *sorter, Sorting *sorting, const SortTuple *row);

typedef struct Ranks Ranks;

extern Ranks *jit_new_ranks(FormedColumn form, uint32 most);
/* The same for the same bytes. Negative if there are too many values. */
extern int64 jit_number_value(Ranks *ranks, Datum value);
/* Gives each number's rank, and the greatest of them. */
extern const uint32 *jit_rank_values(Ranks *ranks, SortSupport support, bool are_strings,
                                     int64 *greatest);

/* For a reader of rows in memory that comes to each position in turn. */
INLINE void
prefetch_after(const Sorting *sorting, int position)
{
    if (position % BURST != 0)
        return;
    for (int ahead = BURST / 2; ahead < Min(3 * BURST / 2, sorting->memtupcount - position);
         ahead++)
        prefetch_tuple(sorting->memtuples[position + ahead].tuple);
}
