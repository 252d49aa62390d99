#include "form.h"

/* Writing a column may clear or copy up to two words beyond its end. */
#define SLACK (2 * sizeof(Datum))

Former *
jit_new_former(TupleDesc type, MemoryContext memory)
{
    size_t size = offsetof(Former, columns) + type->natts * sizeof(FormedColumn);
    Former *former = MemoryContextAllocZero(memory, size);

    former->memory = memory;
    former->count = type->natts;
    for (int index = 0; index < type->natts; index++)
    {
        Form_pg_attribute column = TupleDescAttr(type, index);

        former->columns[index] = (FormedColumn) {
            .size = column->attlen,
            .align = (uint8) att_align_nominal(1, column->attalign),
            .is_by_value = column->attbyval,
            .may_be_short = column->attstorage != TYPSTORAGE_PLAIN,
        };
    }
    jit_make_room(former, SizeofMinimalTupleHeader + 2 * sizeof(Datum) * type->natts);
    return former;
}

MinimalTuple
jit_make_room(Former *former, size_t size)
{
    if (unlikely(size > former->capacity))
    {
        size_t capacity = size + size / 4;
        void *row = MemoryContextAllocHuge(former->memory, HJTUPLE_OVERHEAD + capacity + SLACK);

        if (former->row != NULL)
            pfree(former->row);
        former->row = row;
        former->capacity = capacity;
    }
    return HJTUPLE_MINTUPLE(former->row);
}

/* Gives the offset of the data. */
INLINE size_t
write_header(MinimalTuple tuple, int count, const bool *nulls)
{
    bool has_nulls = false;

    for (int index = 0; index < count; index++)
        has_nulls |= nulls[index];
    memset(tuple, 0, MAXALIGN(SizeofMinimalTupleHeader));
    tuple->t_infomask2 = (uint16) count;
    if (likely(!has_nulls))
        return MAXALIGN(SizeofMinimalTupleHeader);

    size_t end = MAXALIGN(SizeofMinimalTupleHeader + BITMAPLEN(count));

    memset(tuple->t_bits, 0, end - SizeofMinimalTupleHeader);
    for (int index = 0; index < count; index++)
        tuple->t_bits[index / 8] |= !nulls[index] << index % 8;
    tuple->t_infomask = HEAP_HASNULL;
    return end;
}

/* False if there is too little room, or a value that has to be flattened. */
INLINE bool
write_virtual_row(Former *former, const Datum *values, const bool *nulls)
{
    MinimalTuple tuple = HJTUPLE_MINTUPLE(former->row);
    char *start = (char *) tuple;
    size_t at = write_header(tuple, former->count, nulls);
    uint16 flags = 0;

    tuple->t_hoff = (uint8) (at + MINIMAL_TUPLE_OFFSET);
    for (int index = 0; index < former->count; index++)
    {
        FormedColumn column = former->columns[index];
        const char *bytes = DatumGetPointer(values[index]);
        size_t size = column.size;

        if (nulls[index])
            continue;
        if (unlikely(at > former->capacity))
            return false;
        /* Padding must be zero, for a reader to tell it from a short header. */
        memset(start + at, 0, sizeof(Datum));
        if (column.is_by_value)
        {
            at = TYPEALIGN(column.align, at);
            memcpy(start + at, &values[index], sizeof(Datum));
            at += size;
            continue;
        }
        if (column.size < 0)
            flags |= HEAP_HASVARWIDTH;
        if (column.size < -1 || (column.size < 0 && VARATT_IS_EXTERNAL(bytes)))
            return false;
        if (column.size < 0 && VARATT_IS_SHORT(bytes))
            size = VARSIZE_SHORT(bytes);
        else if (column.size < 0 && column.may_be_short && VARATT_CAN_MAKE_SHORT(bytes))
        {
            size = VARSIZE(bytes) - VARHDRSZ;
            SET_VARSIZE_SHORT(start + at, size + VARHDRSZ_SHORT);
            at += VARHDRSZ_SHORT;
            bytes += VARHDRSZ;
        }
        else
        {
            at = TYPEALIGN(column.align, at);
            size = column.size < 0 ? VARSIZE(bytes) : size;
        }
        if (unlikely(at + size > former->capacity))
            return false;
        memcpy(start + at, bytes, size);
        at += size;
    }
    tuple->t_infomask |= flags;
    tuple->t_len = (uint32) at;
    return true;
}

HashJoinTuple
jit_form_row(Former *former, TupleTableSlot *slot)
{
    if (TTS_IS_VIRTUAL(slot) && write_virtual_row(former, slot->tts_values, slot->tts_isnull))
        return former->row;

    bool is_copy = false;
    HeapTuple stored = TTS_IS_BUFFERTUPLE(slot) ? ((HeapTupleTableSlot *) slot)->tuple : NULL;
    MinimalTuple tuple = stored != NULL
                             ? (MinimalTuple) ((char *) stored->t_data + MINIMAL_TUPLE_OFFSET)
                             : ExecFetchSlotMinimalTuple(slot, &is_copy);
    uint32 size = stored != NULL ? stored->t_len - MINIMAL_TUPLE_OFFSET : tuple->t_len;

    memcpy(jit_make_room(former, size), tuple, size);
    HJTUPLE_MINTUPLE(former->row)->t_len = size;
    if (is_copy)
        pfree(tuple);
    return former->row;
}
