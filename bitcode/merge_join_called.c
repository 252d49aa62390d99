/*
 * The inner side of a merge join that returns no inner row without a partner. It is read, marked
 * and compared just as by the node's own function, which can go on after any outer row or any pair.
 */
#include "merge_join.h"

#include "executor/executor.h"
#include "miscadmin.h"

/* What the keys of a row say of its partners. */
typedef enum Prospect
{
    MAY_MATCH,
    HAS_NULL,
    /* There is no row, or it begins the NULLs that sort last. */
    AT_END
} Prospect;

bool
jit_knows_merge_keys(MergeJoinState *join)
{
    const MergeJoin *plan = (MergeJoin *) join->js.ps.plan;

    for (int index = 0; index < join->mj_NumClauses; index++)
    {
        const MergeKey *key = &merge_keys(join)[index];
        const OpExpr *clause = list_nth(plan->mergeclauses, index);

        if (key->order.ssup_cxt != join->js.ps.state->es_query_cxt ||
            key->order.ssup_collation != plan->mergeCollations[index] ||
            key->outer_expression->expr != linitial(clause->args))
            return false;
    }
    return true;
}

void
jit_locate_outer_key(MergeJoinState *join, int index, Datum **value, bool **is_null)
{
    *value = &merge_keys(join)[index].outer;
    *is_null = &merge_keys(join)[index].outer_is_null;
}

bool
jit_merge_needs_outer_row(MergeJoinState *join)
{
    int state = join->mj_JoinState;

    return (state == AFTER_MATCH || state == BEHIND_INNER || state == AFTER_INNER) &&
           (join->mj_MatchedOuter || !join->mj_FillOuter);
}

INLINE Prospect
prospect_of_null(MergeJoinState *join, int index)
{
    return index == 0 && !merge_keys(join)->order.ssup_nulls_first ? AT_END : HAS_NULL;
}

INLINE Prospect
load_inner_keys(MergeJoinState *join, const int *columns, TupleTableSlot *slot)
{
    if (TupIsNull(slot))
        return AT_END;
    for (int index = 0; index < join->mj_NumClauses; index++)
    {
        MergeKey *key = &merge_keys(join)[index];

        key->inner = slot_getattr(slot, columns[index] + 1, &key->inner_is_null);
        if (key->inner_is_null)
            return prospect_of_null(join, index);
    }
    return MAY_MATCH;
}

INLINE Prospect
advance_inner(MergeJoinState *join, const int *columns)
{
    join->mj_InnerTupleSlot = ExecProcNode(innerPlanState(join));
    return load_inner_keys(join, columns, join->mj_InnerTupleSlot);
}

/* A comparator may leak. */
static int
call_comparator(MergeJoinState *join, MergeKey *key)
{
    MemoryContext scratch = join->mj_OuterEContext->ecxt_per_tuple_memory;
    MemoryContext query_memory = MemoryContextSwitchTo(scratch);
    int order = key->order.comparator(key->outer, key->inner, &key->order);

    MemoryContextSwitchTo(query_memory);
    MemoryContextReset(scratch);
    return ORDER(order, 0);
}

/* Positive if the outer row comes later. No key is NULL. */
INLINE int
compare_keys(MergeJoinState *join)
{
    for (MergeKey *key = merge_keys(join); key < merge_keys(join) + join->mj_NumClauses; key++)
    {
        int order;

        if (key->order.comparator == ssup_datum_int32_cmp)
            order = ORDER((int32) key->outer, (int32) key->inner);
        else if (key->order.comparator == ssup_datum_signed_cmp)
            order = ORDER((int64) key->outer, (int64) key->inner);
        else
            order = call_comparator(join, key);
        if (order != 0)
            return key->order.ssup_reverse ? -order : order;
    }
    return 0;
}

/* As with a corrupt index, or a foreign server with another collation. The error is the node's. */
static pg_noinline void
refuse_disorder(void)
{
    errstart(ERROR, NULL);
    errmsg_internal("mergejoin input data is out of order");
    errfinish("nodeMergejoin.c", 0, "ExecMergeJoin");
}

/* Passes the inner rows that come before the outer one, and marks the first that is equal. */
INLINE int64
skip_inner_rows(MergeJoinState *join, const int *columns, Prospect inner)
{
    for (; inner != AT_END; inner = advance_inner(join, columns))
    {
        int order = inner == MAY_MATCH ? compare_keys(join) : 1;

        if (order < 0)
        {
            join->mj_JoinState = BEHIND_INNER;
            return 0;
        }
        /* An extra mark lets a Material node forget the rows before it. */
        if (order == 0 ? !join->mj_SkipMarkRestore : join->mj_ExtraMarks)
            ExecMarkPos(innerPlanState(join));
        if (order == 0)
        {
            ExecCopySlot(join->mj_MarkedTupleSlot, join->mj_InnerTupleSlot);
            join->mj_JoinState = AFTER_MATCH;
            return (int64) join->mj_InnerTupleSlot;
        }
        CHECK_FOR_INTERRUPTS();
    }
    /* As ever, a node is not asked again once it has ended. */
    if (!join->mj_FillOuter)
        return UNCOVERED;
    join->mj_JoinState = AFTER_INNER;
    return 0;
}

INLINE int64
first_candidate(MergeJoinState *join, const int *columns)
{
    if (join->mj_JoinState == AFTER_INNER)
        return 0;
    for (int index = 0; index < join->mj_NumClauses; index++)
        if (merge_keys(join)[index].outer_is_null)
            return prospect_of_null(join, index) == AT_END && !join->mj_FillOuter ? UNCOVERED : 0;
    if (join->mj_JoinState == BEHIND_INNER)
        return skip_inner_rows(join, columns, MAY_MATCH);

    /* It may have the keys of the last outer row, and so its candidates. */
    load_inner_keys(join, columns, join->mj_MarkedTupleSlot);

    int order = compare_keys(join);

    if (order < 0)
        refuse_disorder();
    if (order > 0)
        return skip_inner_rows(join, columns,
                               load_inner_keys(join, columns, join->mj_InnerTupleSlot));
    if (!join->mj_SkipMarkRestore)
    {
        ExecRestrPos(innerPlanState(join));
        join->mj_InnerTupleSlot = join->mj_MarkedTupleSlot;
    }
    return (int64) join->mj_InnerTupleSlot;
}

INLINE int64
next_candidate(MergeJoinState *join, const int *columns)
{
    Prospect inner = advance_inner(join, columns);
    int order = inner == MAY_MATCH ? compare_keys(join) : -1;

    if (order > 0)
        refuse_disorder();
    if (inner == AT_END)
        join->mj_InnerTupleSlot = NULL;
    return order == 0 ? (int64) join->mj_InnerTupleSlot : 0;
}

/* The inner side runs in the query's memory. */
int64
jit_merge_inner(Datum node, Datum columns, int64 has_begun)
{
    MergeJoinState *join = (MergeJoinState *) node;
    MemoryContext row_memory = MemoryContextSwitchTo(join->js.ps.state->es_query_cxt);
    int64 slot = has_begun ? next_candidate(join, (const int *) columns)
                           : first_candidate(join, (const int *) columns);

    MemoryContextSwitchTo(row_memory);
    return slot;
}

Datum
jit_suspend_merge(Datum node, Datum outer)
{
    MergeJoinState *join = (MergeJoinState *) node;

    join->mj_OuterTupleSlot = (TupleTableSlot *) outer;
    join->mj_MatchedOuter = true;
    join->mj_JoinState = AMONG_MATCHES;
    return 0;
}
