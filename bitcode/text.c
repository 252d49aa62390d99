/* Compares strings whose bytes decide, and the types that are ordered like them. Measures strings.
 */
#include "bytes.h"

#include "utils/uuid.h"

/* Short strings take no branch, which data would mispredict. */
INLINE bool
same_bytes(Bytes a, Bytes b)
{
    size_t size = Min(a.size, b.size);
    size_t tail = Min(size, sizeof(uint64));
    bool same =
        (a.size == b.size) & (last_bytes(a.start + size, tail) == last_bytes(b.start + size, tail));

    return (same & (size > tail)) ? memcmp(a.start, b.start, size - tail) == 0 : same;
}

INLINE int64
byte_order(Bytes a, Bytes b)
{
    int order = memcmp(a.start, b.start, Min(a.size, b.size));

    return order != 0 ? order : ORDER(a.size, b.size);
}

int64
jit_text_differ(Datum left, Datum right)
{
    Bytes a, b;

    return in_place(left, &a) && in_place(right, &b) ? !same_bytes(a, b) : UNCOVERED;
}

/* Most pairs differ within the shorter, so the padding is looked at last. */
int64
jit_padded_differ(Datum left, Datum right)
{
    Bytes a, b;

    if (!in_place(left, &a) || !in_place(right, &b))
        return UNCOVERED;

    size_t common = Min(a.size, b.size);
    Bytes longer = a.size > b.size ? a : b;

    return !same_bytes((Bytes) {a.start, common}, (Bytes) {b.start, common}) ||
           without_padding((Bytes) {longer.start + common, longer.size - common}).size > 0;
}

int64
jit_text_order(Datum left, Datum right)
{
    Bytes a, b;

    return in_place(left, &a) && in_place(right, &b) ? byte_order(a, b) : UNCOVERED;
}

int64
jit_collated_order(Datum left, Datum right, Datum by_bytes)
{
    return by_bytes ? jit_text_order(left, right) : jit_alphabetic_order(left, right);
}

int64
jit_padded_order(Datum left, Datum right)
{
    Bytes a, b;

    if (!in_place(left, &a) || !in_place(right, &b))
        return UNCOVERED;
    return byte_order(without_padding(a), without_padding(b));
}

int64
jit_name_order(Datum a, Datum b)
{
    return strncmp(DatumGetCString(a), DatumGetCString(b), NAMEDATALEN);
}

int64
jit_char_order(Datum a, Datum b)
{
    return ORDER((uint8) a, (uint8) b);
}

int64
jit_uuid_order(Datum a, Datum b)
{
    return memcmp(DatumGetPointer(a), DatumGetPointer(b), UUID_LEN);
}

/* The labels of an enum that have even OIDs are in the order of those. */
int64
jit_enum_order(Datum a, Datum b)
{
    return (Oid) a == (Oid) b || ((a | b) & 1) == 0 ? ORDER((Oid) a, (Oid) b) : UNCOVERED;
}

int64
jit_later_label(Datum a, Datum b)
{
    return jit_enum_order(a, b) == UNCOVERED ? UNCOVERED : (int32) Max((Oid) a, (Oid) b);
}

int64
jit_earlier_label(Datum a, Datum b)
{
    return jit_enum_order(a, b) == UNCOVERED ? UNCOVERED : (int32) Min((Oid) a, (Oid) b);
}

int64
jit_text_size(Datum text)
{
    Bytes string;

    return in_place(text, &string) ? (int64) string.size : UNCOVERED;
}

int64
jit_text_length(Datum text)
{
    Bytes string;

    return in_place(text, &string) ? characters(string) : UNCOVERED;
}

int64
jit_padded_length(Datum text)
{
    Bytes string;

    return in_place(text, &string) ? characters(without_padding(string)) : UNCOVERED;
}
