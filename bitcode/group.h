/* What the helpers of hashed aggregation share. */
#pragma once

#include "bytes.h"
#include "form.h"

#include "catalog/pg_collation_d.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"

typedef enum Hashing
{
    AS_INTEGER,
    AS_TEXT,
    AS_PADDED,
    AS_NUMERIC,
    AS_BYTES,
    BY_FUNCTION
} Hashing;

/* What was found when a table last had all its keys looked at. */
typedef struct Check
{
    uint32 members;
    uint64 size;
    bool has_far_key;
} Check;

/* For one grouping set. */
typedef struct Grouper
{
    AggState *node;
    /* NULL if the node sorts. The groups are then in a table and a context of our own. */
    AggStatePerHash set;
    tuplehash_hash *private_table;
    ExprContext *context;
    /* Where the code puts the columns that a group's tuple has. The keys come first. */
    TupleTableSlot *row;
    Former *former;
    /* Is cleared when the next rows must be left to the node. */
    bool *is_open;
    Check checked;
    uint32 unchecked_calls;
    /* The hashes of the rows that the code has looked ahead at. */
    uint32 guesses[MaxHeapTuplesPerPage];
    uint32 guess_count;
    uint32 seed;
    int key_count;
    Hashing hashings[];
} Grouper;

extern void jit_clear_private_groups(Grouper *grouper);
extern Datum jit_same_bytes(Datum a, Datum b, int64 size);

INLINE tuplehash_hash *
table_of_groups(Grouper *grouper)
{
    return grouper->set != NULL ? grouper->set->hashtable->hashtab : grouper->private_table;
}

INLINE size_t
states_size(AggState *node)
{
    return node->numtrans * sizeof(AggStatePerGroupData);
}

/* A private group also has its number of rows before its states. */
INLINE AggStatePerGroup
states_before(AggState *node, TupleHashEntry entry)
{
    return (AggStatePerGroup) ((char *) entry->firstTuple - states_size(node));
}

INLINE AggStatePerGroup
states_of(AggState *node pg_attribute_unused(), TupleHashEntry entry)
{
#if PG_VERSION_NUM >= 180000
    return states_before(node, entry);
#else
    return entry->additional;
#endif
}
