/* The nodes and aggregates that sort: how rows get into their sorts, and out again. */
#include "decimal.h"
#include "sort.h"
#include "stand_in.h"

#include "executor/execExpr.h"
#include "executor/nodeAgg.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

/* An aggregate has a sort for each group, which is adopted once it has had so many rows. */
#define ROWS_FOR_ADOPTION 128

/* What the pipelines below one Sort node share. */
typedef struct Feeder
{
    SortState *node;
    Former *former;
    int leading_column;
    Image leading_image;
} Feeder;

Feeder *
jit_new_feeder(SortState *node)
{
    MemoryContext memory = node->ss.ps.state->es_query_cxt;
    Sort *plan = (Sort *) node->ss.ps.plan;
    Feeder *feeder = MemoryContextAlloc(memory, sizeof *feeder);

    *feeder = (Feeder) {node, jit_new_former(ExecGetResultType(outerPlanState(node)), memory),
                        plan->sortColIdx[0] - 1, jit_image_of(plan->sortOperators[0])};
    return feeder;
}

/* False if the sort cannot be fed by us. */
bool
jit_begin_feeding(Feeder *feeder)
{
    SortState *node = feeder->node;

    if (jit_is_adopted(node->tuplesortstate))
        return true;
    if (!jit_sorts_match())
        return false;
    if (feeder->leading_image != NO_IMAGE)
        jit_adopt_sort(node->tuplesortstate, ExecGetResultType(outerPlanState(node)),
                       !node->datumSort, ((Sort *) node->ss.ps.plan)->sortOperators, false);
    return true;
}

/* A heap that keeps the best rows has the worst of them first, and its keys reversed. */
Datum
jit_is_beyond_bound(Datum address, Datum value, Datum is_null)
{
    Feeder *feeder = (Feeder *) address;
    Sorting *sorting = feeder->node->tuplesortstate;

    if (sorting->status != IN_BOUNDED_HEAP || feeder->leading_image == NO_IMAGE)
        return false;

    const SortTuple *worst = sorting->memtuples;
    SortSupport support = BASE(sorting)->sortKeys;
    int64 order = UNCOVERED;

    if (feeder->leading_image == OF_NUMERIC && !is_null && !worst->isnull1)
        order = decimal_order(open_decimal(value), open_decimal(worst->datum1));
    if (order != UNCOVERED)
        return support->ssup_reverse ? order > 0 : order < 0;
    return ApplySortComparator(value, is_null, worst->datum1, worst->isnull1, support) < 0;
}

/* False if PostgreSQL has anything to do but to keep the row, and then nothing has changed. */
INLINE bool
append(Feeder *feeder, Sorting *sorting, TupleTableSlot *slot)
{
    SortTuple *row = &sorting->memtuples[sorting->memtupcount];

    if (feeder->node->bounded || sorting->memtupcount >= sorting->memtupsize - 1 ||
        BASE(sorting)->sortKeys->abbrev_converter != NULL || sorting->availMem < 0)
        return false;
    if (feeder->node->datumSort)
    {
        if (BASE(sorting)->tuples)
            return false;
        *row =
            (SortTuple) {NULL, slot->tts_isnull[0] ? 0 : slot->tts_values[0], slot->tts_isnull[0]};
        sorting->memtupcount++;
        return true;
    }

    MinimalTuple formed = HJTUPLE_MINTUPLE(jit_form_row(feeder->former, slot));
    Datum values[feeder->leading_column + 1];
    bool nulls[feeder->leading_column + 1];

    /* A chunk is less than twice its contents, and a header. */
    if (sorting->availMem < 2 * (int64) formed->t_len + 128)
        return false;

    MinimalTuple tuple = MemoryContextAlloc(BASE(sorting)->tuplecontext, formed->t_len);

    memcpy(tuple, formed, formed->t_len);
    deform_row(feeder->former, tuple, feeder->leading_column + 1, values, nulls);
    *row = (SortTuple) {tuple, values[feeder->leading_column], nulls[feeder->leading_column]};
    sorting->memtupcount++;
#if PG_VERSION_NUM >= 170000
    sorting->availMem -= MAXALIGN(tuple->t_len);
    sorting->tupleMem += MAXALIGN(tuple->t_len);
#else
    sorting->availMem -= (int64) GetMemoryChunkSpace(tuple);
#endif
    return true;
}

Datum
jit_put_in_sort(Datum address, Datum row)
{
    Feeder *feeder = (Feeder *) address;
    TupleTableSlot *slot = (TupleTableSlot *) row;
    Tuplesortstate *state = feeder->node->tuplesortstate;

    if (feeder->node->datumSort)
        slot_getsomeattrs(slot, 1);
    if (likely(append(feeder, (Sorting *) state, slot)))
        return 0;
    if (feeder->node->datumSort)
        tuplesort_putdatum(state, slot->tts_values[0], slot->tts_isnull[0]);
    else
        tuplesort_puttupleslot(state, slot);
    return 0;
}

/* Sorted tuples lie all over memory, so they are fetched into the cache ahead of their turn. */
TupleTableSlot *
jit_next_sorted_row(StandIn *self)
{
    SortState *node = (SortState *) self->node;
    Sorting *sorting = node->tuplesortstate;

    if (!node->sort_Done || node->datumSort || !jit_is_adopted(sorting))
        return self->own(self->node);
    /* Rows that come from tape have nothing to gain. */
    if (sorting->status != SORTED_IN_MEMORY)
        step_aside(self);
    if (sorting->status != SORTED_IN_MEMORY || sorting->current >= sorting->memtupcount ||
        !ScanDirectionIsForward(node->ss.ps.state->es_direction))
        return self->own(self->node);

    const SortTuple *row = &sorting->memtuples[sorting->current++];

    CHECK_FOR_INTERRUPTS();
    prefetch_after(sorting, sorting->current);
    self->rows++;
    return ExecStoreMinimalTuple(row->tuple, node->ss.ps.ps_ResultTupleSlot, false);
}

/* The node keeps its two sorts from group to group, and they are adopted once it is under way. */
TupleTableSlot *
jit_next_incrementally_sorted_row(StandIn *self)
{
    IncrementalSortState *node = (IncrementalSortState *) self->node;
    IncrementalSort *plan = (IncrementalSort *) node->ss.ps.plan;
    Sorting *sorts[] = {(Sorting *) node->fullsort_state, (Sorting *) node->prefixsort_state};

    if (++self->calls % ((uint64) 4 * ROWS_FOR_ADOPTION) == 0 && jit_sorts_match())
        for (int index = 0; index < 2; index++)
            if (sorts[index] != NULL && sorts[index]->status == SORTED_IN_MEMORY &&
                !jit_is_adopted(sorts[index]))
                jit_adopt_sort(sorts[index], ExecGetResultType(outerPlanState(node)), true,
                               plan->sort.sortOperators + (index == 0 ? 0 : plan->nPresortedCols),
                               true);
    return self->own(self->node);
}

INLINE bool
is_due(Sorting *sorting)
{
    return jit_sorts_match() && (sorting->memtupcount + 1) % ROWS_FOR_ADOPTION == 0 &&
           !jit_is_adopted(sorting);
}

/* For a step that puts a row into the sort of an aggregate with ORDER BY or DISTINCT. */
Datum
jit_adopt_input_sort(Datum address)
{
    ExprEvalStep *step = (ExprEvalStep *) address;
    AggStatePerTrans transition = step->d.agg_trans.pertrans;
    Sorting *sorting = (Sorting *) transition->sortstates[step->d.agg_trans.setno];

    if (unlikely(is_due(sorting)))
        jit_adopt_sort(sorting, transition->sortdesc, transition->numInputs > 1,
                       transition->sortOperators, false);
    return 0;
}

/* OSAPerGroupState of orderedsetaggs.c. What all groups share starts with the aggregate. */
typedef struct OrderedSet
{
    Aggref **shared;
    MemoryContext memory;
    Sorting *sorting;
    int64 rows;
} OrderedSet;

int64
jit_add_to_ordered_set(Datum state, Datum value)
{
    OrderedSet *set = (OrderedSet *) state;

    if (unlikely(set->memory != GetMemoryChunkContext(set)))
        return UNCOVERED;
    if (likely(jit_is_adopted(set->sorting)))
    {
        tuplesort_putdatum((Tuplesortstate *) set->sorting, value, false);
        set->rows++;
        return 0;
    }
    if (is_due(set->sorting) && set->rows == set->sorting->memtupcount && IsA(*set->shared, Aggref))
        jit_adopt_sort(set->sorting, ExecTypeFromTL((*set->shared)->args), false,
                       &linitial_node(SortGroupClause, (*set->shared)->aggorder)->sortop, false);
    return UNCOVERED;
}
