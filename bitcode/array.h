/* The elements of a stored array, read in place. */
#pragma once

#include "bytes.h"

#include "utils/array.h"

typedef struct Elements
{
    Oid type;
    int count;
    /* NULL if all are. */
    const bits8 *present;
    const char *next;
    int dimensions;
    /* That of the first dimension, if there is one. */
    int first_index;
} Elements;

/* False for an array that is compressed, toasted or expanded. */
INLINE bool
open_array(Datum array, Elements *elements)
{
    Bytes bytes;
    ArrayType header;

    if (!in_place(array, &bytes))
        return false;

    /* Offsets count a long header, which a short array lacks. */
    const char *start = bytes.start - VARHDRSZ, *lengths = start + sizeof header;

    memcpy(&header.ndim, bytes.start, sizeof header - VARHDRSZ);
    *elements =
        (Elements) {header.elemtype, header.ndim > 0, NULL, start + ARR_DATA_OFFSET(&header)};
    elements->dimensions = header.ndim;
    if (header.ndim > 0)
        memcpy(&elements->first_index, lengths + sizeof(int) * header.ndim, sizeof(int));
    if (ARR_HASNULL(&header))
        elements->present = (const bits8 *) lengths + 2 * sizeof(int) * header.ndim;
    for (int dimension = 0, length; dimension < header.ndim; dimension++)
    {
        memcpy(&length, lengths + dimension * sizeof length, sizeof length);
        elements->count *= length;
    }
    return true;
}

INLINE bool
is_present(const Elements *elements, int index)
{
    return elements->present == NULL || (elements->present[index / 8] >> index % 8 & 1);
}

/* The next that is not NULL. The size is negative for strings, which have long headers here. */
INLINE Bytes
next_element(Elements *elements, int size)
{
    const char *start = elements->next;
    uint32 header;

    if (size > 0)
    {
        elements->next += size;
        return (Bytes) {start, size};
    }
    memcpy(&header, start, sizeof header);
    elements->next += INTALIGN(header >> 2);
    return (Bytes) {start + VARHDRSZ, (header >> 2) - VARHDRSZ};
}
