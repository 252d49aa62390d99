/* The words that stand for a varlena in a grouping key. */
#include "bytes.h"

#define LONGEST_PACKED_KEY 15

extern int64 jit_intern_key(Datum groups, const char *start, size_t size);

/* A varlena's key is two words, which hold all of a short value. */
Datum
jit_key_tail(Datum varlena, Datum is_null)
{
    Bytes bytes;

    if (is_null || !in_place(varlena, &bytes))
        return 0;
    return last_bytes(bytes.start + bytes.size, Min(bytes.size, 8));
}

/* The low byte is the size. For a long value it is greater, and the rest is a serial number. */
int64
jit_key_head(Datum groups, Datum varlena, Datum is_null)
{
    Bytes bytes;

    if (is_null)
        return 0;
    if (!in_place(varlena, &bytes))
        return UNCOVERED;
    if (bytes.size > LONGEST_PACKED_KEY)
        return jit_intern_key(groups, bytes.start, bytes.size) << 8 | 0xff;

    size_t rest = bytes.size - Min(bytes.size, 8);

    return (int64) (last_bytes(bytes.start + rest, rest) | bytes.size);
}

/* The size is negative for a varlena, which is the same as no other unless it is in place. */
Datum
jit_same_bytes(Datum a, Datum b, int64 size)
{
    Bytes first = {DatumGetPointer(a), size}, second = {DatumGetPointer(b), size};

    if (size < 0 && (size < -1 || !in_place(a, &first) || !in_place(b, &second)))
        return false;
    return is_same_string(first, second);
}
