/* Arrays, and the comparison of those whose elements are equal only if their bytes are. */
#include "array.h"

#include "catalog/pg_collation_d.h"
#include "catalog/pg_type_d.h"
#include "utils/uuid.h"

/* A comparison cannot be cancelled. */
#define MOST_PAIRS (1 << 20)

int64
jit_cardinality(Datum array)
{
    Elements elements;

    return open_array(array, &elements) ? elements.count : UNCOVERED;
}

/* An empty array has no dimension, and so its length is NULL. */
int64
jit_array_length(Datum array, int64 dimension)
{
    Bytes bytes;
    int32 header[4];

    if (!in_place(array, &bytes) || bytes.size < sizeof header || dimension != 1)
        return UNCOVERED;
    memcpy(header, bytes.start, sizeof header);
    return header[3];
}

/* Zero for any other type. */
static int
size_of_element(Oid type, Oid collation)
{
    switch (type)
    {
    case INT2OID:
        return sizeof(int16);
    case INT4OID:
    case OIDOID:
    case DATEOID:
        return sizeof(int32);
    case INT8OID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
        return sizeof(int64);
    case UUIDOID:
        return UUID_LEN;
    case TEXTOID:
    case VARCHAROID:
        return collation == DEFAULT_COLLATION_OID || collation == C_COLLATION_OID ? -1 : 0;
    default:
        return 0;
    }
}

INLINE bool
has_element(Elements elements, Bytes wanted, int size)
{
    for (int index = 0; index < elements.count; index++)
    {
        if (!is_present(&elements, index))
            continue;

        Bytes element = next_element(&elements, size);

        if (element.size == wanted.size && memcmp(element.start, wanted.start, wanted.size) == 0)
            return true;
    }
    return false;
}

/* Whether all of the first array's elements are in the second, or any. A NULL is in none. */
INLINE int64
look_for(Datum sought, Datum searched, Oid collation, bool all)
{
    Elements wanted, present;

    if (!open_array(sought, &wanted) || !open_array(searched, &present))
        return UNCOVERED;

    int size = size_of_element(wanted.type, collation);

    if (size == 0 || wanted.type != present.type ||
        (int64) wanted.count * present.count > MOST_PAIRS)
        return UNCOVERED;
    for (int index = 0; index < wanted.count; index++)
    {
        bool is_found = is_present(&wanted, index);

        if (is_found && size == sizeof(int32))
            is_found = has_element(present, next_element(&wanted, sizeof(int32)), sizeof(int32));
        else if (is_found && size == sizeof(int64))
            is_found = has_element(present, next_element(&wanted, sizeof(int64)), sizeof(int64));
        else if (is_found)
            is_found = has_element(present, next_element(&wanted, size), size);
        if (is_found != all)
            return !all;
    }
    return all;
}

int64
jit_arrays_overlap(Datum a, Datum b, Datum collation)
{
    return look_for(a, b, (Oid) collation, false);
}

int64
jit_array_contains(Datum a, Datum b, Datum collation)
{
    return look_for(b, a, (Oid) collation, true);
}

int64
jit_array_is_contained(Datum a, Datum b, Datum collation)
{
    return look_for(a, b, (Oid) collation, true);
}
