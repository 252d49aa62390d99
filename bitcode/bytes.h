/* The data of a varlena, read where it lies. */
#pragma once

#include "helper.h"

#include "mb/pg_wchar.h"

typedef struct Bytes
{
    const char *start;
    size_t size;
} Bytes;

/* False for a value that is compressed, toasted or expanded. */
INLINE bool
in_place(Datum datum, Bytes *bytes)
{
    const char *varlena = DatumGetPointer(datum);

    if (likely(VARATT_IS_1B(varlena) && !VARATT_IS_1B_E(varlena)))
    {
        *bytes = (Bytes) {varlena + VARHDRSZ_SHORT, VARSIZE_1B(varlena) - VARHDRSZ_SHORT};
        return true;
    }
    if (!VARATT_IS_4B_U(varlena))
        return false;
    *bytes = (Bytes) {varlena + VARHDRSZ, VARSIZE_4B(varlena) - VARHDRSZ};
    return true;
}

/*
 * The `count` bytes before `end`, at most 8, in the high end of a word whose rest is zero. This
 * takes one load and no branch, by also reading what precedes them. A varlena always has that
 * much before it: a tuple's header, an array's, or that of its memory chunk.
 */
INLINE uint64
last_bytes(const char *end, size_t count)
{
    uint64 word = 0;

#ifdef USE_VALGRIND
    /* Such a server marks the headers of chunks as out of bounds. */
    memcpy((char *) (&word + 1) - count, end - count, count);
#else
    memcpy(&word, end - sizeof word, sizeof word);
#endif
    return word & ~(~UINT64CONST(0) >> 4 * count >> 4 * count);
}

INLINE Bytes
without_padding(Bytes string)
{
    while (string.size > 0 && string.start[string.size - 1] == ' ')
        string.size--;
    return string;
}

/* In every server encoding, a byte without its high bit is a character. */
INLINE bool
is_ascii(Bytes string)
{
    uint64 any = 0;

    for (; string.size > sizeof any; string.size -= sizeof any)
        any |= last_bytes(string.start + string.size, sizeof any);
    any |= last_bytes(string.start + string.size, string.size);
    return (any & UINT64CONST(0x8080808080808080)) == 0;
}

INLINE int64
characters(Bytes string)
{
    return is_ascii(string) ? (int64) string.size
                            : pg_mbstrlen_with_len(string.start, (int) string.size);
}
