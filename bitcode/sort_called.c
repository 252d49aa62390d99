/* Adopts a sort, and stands in for its callbacks. */
#include "sort.h"

#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

/* No member is followed before those around it have been seen to hold what they should. */
static bool
behaves_as_expected(Tuplesortstate *state, int kilobytes)
{
    Sorting *sorting = (Sorting *) state;

    for (int value = 3; value > 0; value--)
        tuplesort_putdatum(state, Int32GetDatum(value), false);
    if (sorting->status != LOADING || sorting->allowedMem != kilobytes * INT64CONST(1024) ||
        sorting->memtupcount != 3 || !sorting->growmemtuples || sorting->slabAllocatorUsed ||
        sorting->currentRun != 0 || BASE(sorting)->nKeys != 1 || !BASE(sorting)->haveDatum1 ||
        BASE(sorting)->maincontext != GetMemoryChunkContext(state) ||
        BASE(sorting)->sortKeys == NULL || BASE(sorting)->sortKeys != BASE(sorting)->onlyKey ||
        sorting->availMem + (int64) GetMemoryChunkSpace(sorting->memtuples) != sorting->allowedMem)
        return false;
    tuplesort_performsort(state);
    tuplesort_skiptuples(state, 2, true);
    return sorting->status == SORTED_IN_MEMORY && sorting->current == 2 &&
           sorting->memtuples[2].datum1 == 3 &&
           BASE(sorting)->sortKeys->comparator == ssup_datum_int32_cmp;
}

static enum { UNTRIED, MATCHING, DIFFERENT } layout;

bool
jit_sorts_match(void)
{
    const int kilobytes = 77;

    if (unlikely(layout == UNTRIED))
    {
        Tuplesortstate *state = tuplesort_begin_datum(INT4OID, Int4LessOperator, InvalidOid, false,
                                                      kilobytes, NULL, TUPLESORT_NONE);

        layout = behaves_as_expected(state, kilobytes) ? MATCHING : DIFFERENT;
        tuplesort_end(state);
    }
    return layout == MATCHING;
}

#define ORDERING(stem, ending) F_##stem##LT##ending : case F_##stem##GT##ending

Image
jit_image_of(Oid operator)
{
    switch (operator<FirstGenbkiObjectId ? get_opcode(operator) : InvalidOid)
    {
    case ORDERING(INT2, ):
    case ORDERING(INT4, ):
    case ORDERING(INT8, ):
    case ORDERING(DATE_, ):
    case ORDERING(TIME_, ):
    case ORDERING(TIMESTAMP_, ):
    case ORDERING(TIMESTAMPTZ_, ):
    case ORDERING(CASH_, ):
        return OF_SIGNED;
    case ORDERING(BOOL, ):
    case ORDERING(OID, ):
        return OF_UNSIGNED;
    case ORDERING(FLOAT4, ):
    case ORDERING(FLOAT8, ):
        return OF_FLOAT;
    case ORDERING(NUMERIC_, ):
        return OF_NUMERIC;
    case ORDERING(TEXT_, ):
    case ORDERING(BPCHAR, ):
    case ORDERING(BYTEA, ):
        return RANK_OF_STRING;
    case ORDERING(UUID_, ):
    case ORDERING(ENUM_, ):
    case ORDERING(NAME, ):
    case ORDERING(INTERVAL_, ):
    case ORDERING(NETWORK_, ):
        return RANK;
    default:
        return NO_IMAGE;
    }
}

INLINE Sorter *
sorter_of(Sorting *sorting)
{
    return (Sorter *) ((char *) BASE(sorting)->sortKeys - offsetof(Sorter, supports));
}

/*
 * A quicksort starts by comparing its first two rows, which the heaps never do in that order. We
 * sort all rows then, and it goes on to find each pair in order.
 */
static int
compare_rows(const SortTuple *a, const SortTuple *b, Tuplesortstate *state)
{
    Sorting *sorting = (Sorting *) state;
    Sorter *sorter = sorter_of(sorting);

    if (sorter->merge == MERGING_KEYS)
        return ORDER(a->datum1, b->datum1);
    if (sorter->checks_left == 0)
    {
        if (likely(a != sorting->memtuples || b != a + 1))
            return sorter->compare(a, b, state);
        jit_sort_run(sorter, sorting);
        sorter->checks_left = sorting->memtupcount - 1;
    }
    sorter->checks_left--;
    return -1;
}

static void
read_row(Tuplesortstate *state, SortTuple *row, LogicalTape *tape, unsigned int size)
{
    Sorting *sorting = (Sorting *) state;
    Sorter *sorter = sorter_of(sorting);

    sorter->read(state, row, tape, size);
    if (unlikely(sorter->merge == NOT_MERGING))
    {
        bool is_packed = sorter->runs == sorting->currentRun && jit_lay_out_merge(sorter);

        sorter->merge = is_packed ? MERGING_KEYS : MERGING_ROWS;
    }
    if (sorter->merge == MERGING_KEYS)
        row->datum1 = jit_merge_key(sorter, sorting, row);
}

bool
jit_is_adopted(Sorting *sorting)
{
    return layout == MATCHING && sorting != NULL && BASE(sorting)->comparetup == compare_rows;
}

/* Abbreviations would only be thrown away, where the type promises that each value has an image. */
static void
stop_abbreviating(Sorter *sorter, Sorting *sorting, int32 modifier)
{
    SortSupport support = sorter->supports;

    if (sorter->keys[0].image != OF_NUMERIC || support->abbrev_converter == NULL ||
        modifier < VARHDRSZ || (modifier - VARHDRSZ) >> 16 > 16)
        return;
    for (int index = 0; index < sorting->memtupcount; index++)
    {
        jit_read_keys(sorter, sorting, &sorting->memtuples[index], 1);
        sorting->memtuples[index].datum1 = sorter->values[sorter->keys[0].column];
    }
    support->comparator = support->abbrev_full_comparator;
    support->abbrev_converter = NULL;
    support->abbrev_abort = NULL;
    support->abbrev_full_comparator = NULL;
}

void
jit_adopt_sort(Sorting *sorting, TupleDesc type, bool has_tuples, const Oid *operators,
               bool is_reused)
{
    if (jit_image_of(operators[0]) == NO_IMAGE)
        return;

    int count = BASE(sorting)->nKeys;
    MemoryContext before = MemoryContextSwitchTo(BASE(sorting)->maincontext);
    Sorter *sorter = palloc0(offsetof(Sorter, supports) + count * sizeof(SortSupportData));
    Former *former = jit_new_former(type, CurrentMemoryContext);

    sorter->compare = BASE(sorting)->comparetup;
    sorter->read = BASE(sorting)->readtup;
    sorter->former = has_tuples ? former : NULL;
    sorter->values = palloc(type->natts * sizeof(Datum));
    sorter->nulls = palloc(type->natts * sizeof(bool));
    sorter->runs = has_tuples && !is_reused && sorting->status == LOADING ? 0 : -1;
    sorter->key_count = count;
    sorter->keys = palloc(count * sizeof(SortKey));
    memcpy(sorter->supports, BASE(sorting)->sortKeys, count * sizeof(SortSupportData));
    for (int key = 0; key < count; key++)
    {
        int column = has_tuples ? sorter->supports[key].ssup_attno - 1 : 0;

        sorter->keys[key] = (SortKey) {
            .image = jit_image_of(operators[key]),
            .column = column,
            .form = former->columns[column],
            .overall = {PG_INT64_MAX, PG_INT64_MIN},
        };
    }
    MemoryContextSwitchTo(before);

    BASE(sorting)->sortKeys = sorter->supports;
    BASE(sorting)->comparetup = compare_rows;
    BASE(sorting)->readtup = read_row;
    /* With these, PostgreSQL would take a quicksort that does not call `comparetup` first. */
    BASE(sorting)->haveDatum1 = false;
    BASE(sorting)->onlyKey = NULL;
    stop_abbreviating(sorter, sorting, TupleDescAttr(type, sorter->keys[0].column)->atttypmod);
}
