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

INLINE int64
new_text(Bytes string)
{
    text *result = palloc(VARHDRSZ + string.size);

    SET_VARSIZE(result, VARHDRSZ + string.size);
    memcpy(VARDATA(result), string.start, string.size);
    return (int64) result;
}

/* Both lie where `last_bytes` may read. Most keys are too short to be worth a call. */
INLINE bool
is_same_string(Bytes a, Bytes b)
{
    size_t tail = Min(a.size, sizeof(uint64)), head = a.size - tail;

    if (a.size != b.size ||
        last_bytes(a.start + a.size, tail) != last_bytes(b.start + a.size, tail))
        return false;
    return head <= sizeof(uint64)
               ? last_bytes(a.start + head, head) == last_bytes(b.start + head, head)
               : memcmp(a.start, b.start, head) == 0;
}

INLINE Bytes
without_padding(Bytes string)
{
    while (string.size > 0 && string.start[string.size - 1] == ' ')
        string.size--;
    return string;
}

/*
 * Whether it is ASCII, whose bytes are characters in every server encoding, and has no zero byte.
 * A cast from "char" can put one in a string, and some of PostgreSQL's functions stop there.
 */
INLINE bool
is_plain(Bytes string)
{
    const uint64 ones = UINT64CONST(0x0101010101010101);
    uint64 any = 0, word;

    /* A zero byte is the only kind whose high bit the subtraction can set. */
    for (; string.size > sizeof word; string.size -= sizeof word)
    {
        word = last_bytes(string.start + string.size, sizeof word);
        any |= word | (word - ones);
    }
    word = last_bytes(string.start + string.size, string.size) |
           ones >> 4 * string.size >> 4 * string.size;
    return ((any | word | (word - ones)) & ones << 7) == 0;
}

INLINE int64
characters(Bytes string)
{
    return is_plain(string) ? (int64) string.size
                            : pg_mbstrlen_with_len(string.start, (int) string.size);
}

extern Datum jit_same_bytes(Datum a, Datum b, int64 size);
extern int64 jit_text_order(Datum left, Datum right);
extern int64 jit_alphabetic_order(Datum left, Datum right);
