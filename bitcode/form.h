/* Makes the minimal tuples that joins and sorts store, from the row in a slot. */
#pragma once

#include "helper.h"

#include "access/htup_details.h"
#include "executor/hashjoin.h"

typedef struct FormedColumn
{
    int16 size;
    uint8 align;
    bool is_by_value;
    bool may_be_short;
} FormedColumn;

/* For rows of one type. It keeps only the last one, in the form in which a hash table has it. */
typedef struct Former
{
    HashJoinTuple row;
    size_t capacity;
    MemoryContext memory;
    int count;
    FormedColumn columns[];
} Former;

extern Former *jit_new_former(TupleDesc type, MemoryContext memory);

/* Makes room for a tuple of this size, and gives its place. The last row is lost. */
extern MinimalTuple jit_make_room(Former *former, size_t size);

/* Has the size and the bytes of PostgreSQL's own, on which its use of memory depends. */
extern HashJoinTuple jit_form_row(Former *former, TupleTableSlot *slot);

/* A Datum may have any bits above those of its type. */
INLINE int64
extended(Datum value, int size)
{
    int unused = -8 * size & 63;

    return (int64) (value << unused) >> unused;
}

INLINE void
prefetch_bytes(const char *start, int size)
{
    for (int at = 0; at < size; at += CACHE_LINE)
        __builtin_prefetch(start + at);
    __builtin_prefetch(start + size - 1);
}

INLINE void
prefetch_tuple(const void *tuple)
{
    __builtin_prefetch(tuple);
    __builtin_prefetch((const char *) tuple + 40);
}

/* Reads the first `count` columns. Those that were added after a tuple was written are NULL. */
INLINE void
deform_row(const Former *former, MinimalTuple tuple, int count, Datum *values, bool *nulls)
{
    const char *at = (const char *) tuple + tuple->t_hoff - MINIMAL_TUPLE_OFFSET;
    int stored = tuple->t_infomask2 & HEAP_NATTS_MASK;
    bool has_nulls = tuple->t_infomask & HEAP_HASNULL;

    for (int index = 0; index < count; index++)
    {
        FormedColumn column = former->columns[index];

        values[index] = 0;
        nulls[index] = index >= stored || (has_nulls && att_isnull(index, tuple->t_bits));
        if (nulls[index])
            continue;
        if (column.size != -1 || *at == 0)
            at = (const char *) TYPEALIGN(column.align, at);
        values[index] = fetch_att(at, column.is_by_value, column.size);
        at = att_addlength_pointer(at, column.size, at);
    }
}
