/*
 * lower and upper. Beyond ASCII, each character's other case is learnt from the database's own
 * collation, as its first string with that character comes by.
 */
#include "bytes.h"

#include "catalog/pg_collation_d.h"
#include "utils/fmgrprotos.h"

/* So that a longer string can be cancelled. */
#define LONGEST_LEARNT (1 << 20)

/* Some locales give a letter its case by its neighbours: a final sigma, Greek accents in capitals,
 * or a dot before a combining mark. So those are in none of these ranges. */
INLINE bool
stands_alone(uint32 code, bool to_upper)
{
    if (code >= 0x386 && code <= 0x3ce)
        return !to_upper && code != 0x3a3;
    return (code >= 0xa0 && code <= 0x24f) || (code >= 0x400 && code <= 0x481) ||
           (code >= 0x48a && code <= 0x52f) || (code >= 0x1e00 && code <= 0x1eff) ||
           (code >= 0x2010 && code <= 0x205e) || (code >= 0x20a0 && code <= 0x20bf) ||
           (code >= 0x3041 && code <= 0x3096) || (code >= 0x30a1 && code <= 0x30ff) ||
           (code >= 0x4e00 && code <= 0x9fff) || (code >= 0xac00 && code <= 0xd7a3);
}

/* Up to three bytes, and their number in the highest. Four if they are more. */
static pg_noinline uint32
learn(Bytes character, bool to_upper)
{
    text *mapped = DatumGetTextPP(DirectFunctionCall1Coll(
        to_upper ? upper : lower, DEFAULT_COLLATION_OID, new_text(character)));
    Bytes other = {VARDATA_ANY(mapped), VARSIZE_ANY_EXHDR(mapped)};
    uint32 entry = 0;

    memcpy(&entry, other.start, Min(other.size, 3));
    return entry | (uint32) Min(other.size, 4) << 24;
}

/* Zero unless a well-formed character of two or three bytes starts here. */
INLINE uint32
code_at(const uint8 *at, size_t left, size_t *size)
{
    *size = *at < 0xe0 ? 2 : 3;
    if (*at < 0xc2 || *at > 0xef || left < *size || (at[1] & 0xc0) != 0x80)
        return 0;
    if (*size == 2)
        return (*at & 0x1f) << 6 | (at[1] & 0x3f);

    uint32 code = (*at & 0x0f) << 12 | (at[1] & 0x3f) << 6 | (at[2] & 0x3f);

    return (at[2] & 0xc0) == 0x80 && code >= 0x800 ? code : 0;
}

INLINE char
flipped(char character, bool to_upper)
{
    bool is_letter = (uint8) (character - (to_upper ? 'a' : 'A')) <= 'z' - 'a';

    return (char) (character ^ (is_letter ? 'a' ^ 'A' : 0));
}

INLINE int64
by_characters(Bytes string, bool to_upper)
{
    static uint32 known[2][1 << 16];
    text *result = palloc(VARHDRSZ + 2 * string.size + sizeof(uint32));
    char *next = VARDATA(result);

    for (size_t at = 0, size; at < string.size; at += size)
    {
        size = 1;
        if (string.start[at] > 0 && !IS_HIGHBIT_SET(string.start[at]))
        {
            *next++ = flipped(string.start[at], to_upper);
            continue;
        }

        uint32 code = code_at((const uint8 *) string.start + at, string.size - at, &size);
        uint32 *entry = &known[to_upper][code];

        if (unlikely(*entry == 0) && stands_alone(code, to_upper))
            *entry = learn((Bytes) {string.start + at, size}, to_upper);
        if (*entry >> 24 == 0 || *entry >> 24 > 3)
            return UNCOVERED;
        memcpy(next, entry, sizeof *entry);
        next += *entry >> 24;
    }
    SET_VARSIZE(result, next - (char *) result);
    return (int64) result;
}

INLINE int64
change_case(Datum original, Oid collation, bool to_upper)
{
    Bytes string;

    if (!in_place(original, &string))
        return UNCOVERED;
    if (!is_plain(string))
        return collation == DEFAULT_COLLATION_OID && GetDatabaseEncoding() == PG_UTF8 &&
                       string.size <= LONGEST_LEARNT
                   ? by_characters(string, to_upper)
                   : UNCOVERED;

    text *result = palloc(VARHDRSZ + string.size);

    SET_VARSIZE(result, VARHDRSZ + string.size);
    for (size_t at = 0; at < string.size; at++)
        VARDATA(result)[at] = flipped(string.start[at], to_upper);
    return (int64) result;
}

int64
jit_lower(Datum text, Datum collation)
{
    return change_case(text, (Oid) collation, false);
}

int64
jit_upper(Datum text, Datum collation)
{
    return change_case(text, (Oid) collation, true);
}
