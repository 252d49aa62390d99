/* What the helpers of hashed aggregation share. */
#pragma once

#include "bytes.h"
#include "form.h"
#include "stand_in.h"

#include "catalog/pg_collation_d.h"
#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "executor/nodeAgg.h"

/* simplehash.h grows a table that is a tenth full once a key is further than this from its place.
 */
#define FURTHEST 25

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

/* For one grouping set, or for a set operation, which has only the table and the keys. */
typedef struct Grouper
{
    AggState *node;
    /* NULL if the node sorts. The groups are then in a table and a context of our own. */
    AggStatePerHash set;
    TupleHashTable *table;
    tuplehash_hash *private_table;
    /* How often a group has been found there, and how often not. */
    uint64 repeats, misses;
    ExprContext *context;
    /* Where the code puts the columns that a group's tuple has. The keys come first. */
    TupleTableSlot *row;
    Former *former;
    /* That of the row, once it has been looked up. */
    uint32 hash;
    /* For a whole input row, whose grouping columns are among its first `width`. */
    TupleTableSlot *spilled_row;
    Former *spill_former;
    int width;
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

extern Hashing jit_hashing_of(Oid function, Oid collation);
extern Grouper *jit_new_bare_grouper(EState *executor, TupleDesc type, int key_count);
extern Grouper *jit_new_grouper(AggState *node, int number, bool *is_open);
extern int64 jit_find_or_add_hashed_group(Grouper *grouper);
extern int64 jit_refill_groups(Grouper *grouper);
extern size_t jit_memory_of_groups(AggState *node);
extern bool jit_groups_by_c_functions(AggState *node);
extern Datum jit_hash_integer(int64 value);
extern int64 jit_hash_padded(Datum text);
extern int64 jit_hash_numeric(Datum numeric);
extern void jit_clear_private_groups(Grouper *grouper);
extern Datum jit_same_bytes(Datum a, Datum b, int64 size);

INLINE tuplehash_hash *
table_of_groups(Grouper *grouper)
{
    return grouper->table != NULL ? (*grouper->table)->hashtab : grouper->private_table;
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

INLINE bool
is_reference(AggStatePerTrans transition)
{
    return !transition->transtypeByVal || transition->aggtranstype == INTERNALOID;
}

/* Of an internal state, which may be a numeric sum, so many bytes. */
INLINE void
prefetch_states_by_reference(AggState *node, AggStatePerGroup states, int bytes)
{
    for (int index = 0; index < node->numtrans; index++)
    {
        const char *state = (const char *) states[index].transValue;

        if (!node->pertrans[index].transtypeByVal)
            prefetch_tuple(state);
        else if (node->pertrans[index].aggtranstype == INTERNALOID)
            prefetch_bytes(state, bytes);
    }
}

INLINE int64
hash_of_bytes(Datum value, int size)
{
    Bytes bytes = {DatumGetPointer(value), size};

    if (size < 0 && !in_place(value, &bytes))
        return UNCOVERED;
    return hash_bytes((const unsigned char *) bytes.start, (int) bytes.size);
}

INLINE int64
native_hash(Hashing hashing, Datum value, int size)
{
    if (likely(hashing == AS_INTEGER))
        return (int64) jit_hash_integer(extended(value, size));
    if (hashing == AS_TEXT || hashing == AS_BYTES)
        return hash_of_bytes(value, size);
    if (hashing == AS_PADDED)
        return jit_hash_padded(value);
    return hashing == AS_NUMERIC ? jit_hash_numeric(value) : UNCOVERED;
}

/* False if it would take a call of PostgreSQL's, and that `may_call` not be made. */
INLINE bool
hash_row(Grouper *grouper, bool may_call, uint32 *result)
{
    uint32 hash = grouper->seed;

    for (int key = 0; key < grouper->key_count; key++)
    {
        Datum value = grouper->row->tts_values[key];
        int64 part = 0;

        if (!grouper->row->tts_isnull[key])
            part = native_hash(grouper->hashings[key], value, grouper->former->columns[key].size);
        if (unlikely(part == UNCOVERED))
        {
            if (!may_call)
                return false;
            part = (int64) FunctionCall1Coll(&grouper->set->hashfunctions[key],
                                             grouper->set->aggnode->grpCollations[key], value);
        }
        hash = pg_rotate_left32(hash, 1) ^ (uint32) part;
    }
    *result = murmurhash32(hash);
    return true;
}

/* Whether a group's tuple starts with the very bytes of the row's keys. */
INLINE bool
has_keys(Grouper *grouper, MinimalTuple tuple)
{
    const char *at = (const char *) tuple + tuple->t_hoff - MINIMAL_TUPLE_OFFSET;

    for (int key = 0; key < grouper->key_count; key++)
    {
        FormedColumn column = grouper->former->columns[key];
        Datum value = grouper->row->tts_values[key];
        bool is_null = (tuple->t_infomask & HEAP_HASNULL) && att_isnull(key, tuple->t_bits);

        if (is_null != grouper->row->tts_isnull[key])
            return false;
        if (is_null)
            continue;
        if (column.size > 0 || *at == 0)
            at = (const char *) TYPEALIGN(column.align, at);
        if (column.is_by_value)
        {
            if (extended(fetch_att(at, true, column.size) ^ value, column.size) != 0)
                return false;
        }
        else if (!jit_same_bytes((Datum) at, value, column.size))
            return false;
        at += column.size > 0 ? column.size : VARSIZE_ANY(at);
    }
    return true;
}

typedef enum Search
{
    FOUND,
    ABSENT,
    /* Only the equality functions could tell, or an insertion would make the table grow first. */
    UNDECIDED
} Search;

INLINE Search
search(Grouper *grouper, tuplehash_hash *table, uint32 hash, TupleHashEntry *found)
{
    for (uint32 distance = 0; distance <= FURTHEST || grouper->table == NULL; distance++)
    {
        uint32 index = (hash + distance) & table->sizemask;
        TupleHashEntry entry = &table->data[index];

        if (entry->status == tuplehash_SH_EMPTY)
            return ABSENT;
        if (entry->hash == hash)
        {
            *found = entry;
            return has_keys(grouper, entry->firstTuple) ? FOUND : UNDECIDED;
        }
        /* Keys lie in the order of their places. */
        if (((index - entry->hash) & table->sizemask) < distance)
            return ABSENT;
    }
    return UNDECIDED;
}
