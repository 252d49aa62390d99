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
