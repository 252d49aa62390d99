/* Counts the rows of INTERSECT and EXCEPT in the SetOp node's own table. It adds the new ones. */
#include "group.h"

/* SetOpStatePerGroupData, which nodeSetOp.c keeps private. Each of its rows has been counted. */
typedef struct Counts
{
    int64 sides[2];
} Counts;

/* NULL if somebody could tell that a row is neither hashed nor compared by the node. */
Grouper *
jit_new_set_grouper(SetOpState *node)
{
    const SetOp *plan = (SetOp *) node->ps.plan;
    TupleDesc type = ExecGetResultType(outerPlanState(node));
#if PG_VERSION_NUM >= 180000
    const AttrNumber *columns = plan->cmpColIdx;
    const Oid *collations = plan->cmpCollations;
#else
    const AttrNumber *columns = plan->dupColIdx;
    const Oid *collations = plan->dupCollations;
#endif
    Grouper *grouper = jit_new_bare_grouper(node->ps.state, type, plan->numCols);

    grouper->table = &node->hashtable;
    for (int key = 0; key < plan->numCols; key++)
    {
        grouper->hashings[key] = jit_hashing_of(node->hashfunctions[key].fn_oid, collations[key]);
        if (columns[key] != key + 1 || grouper->hashings[key] == BY_FUNCTION ||
            node->eqfuncoids[key] >= FirstGenbkiObjectId)
            return NULL;
    }
    return grouper;
}

/* The node adds only the rows of the side that it reads first. */
int64
jit_count_in_set(Datum address, Datum side, Datum first_side)
{
    Grouper *grouper = (Grouper *) address;
    tuplehash_hash *table = table_of_groups(grouper);
    bool adds = (int32) side == (int32) first_side;
    TupleHashEntry entry;
    uint32 hash;

    if (!hash_row(grouper, false, &hash) || (adds && table->members >= table->grow_threshold))
        return UNCOVERED;

    Search outcome = search(grouper, table, hash, &entry);

    if (outcome != FOUND)
        return outcome == ABSENT && !adds ? 0 : UNCOVERED;
#if PG_VERSION_NUM >= 180000
    Counts *counts = TupleHashEntryGetAdditional(*grouper->table, entry);

    if ((*grouper->table)->additionalsize != sizeof(Counts))
        return UNCOVERED;
#else
    Counts *counts = entry->additional;
#endif
    if (counts->sides[(int32) first_side] <= 0)
        return UNCOVERED;
    counts->sides[(int32) side]++;
    return 0;
}
