/*
 * Strings that are made from others. PostgreSQL steps through them by a call per character, which
 * is needless where each byte is one.
 */
#include "bytes.h"

/* For a separator of several bytes, memmem prepares each search and PostgreSQL only the first. */
#define MOST_SEARCHES 4
/* A longer one is PostgreSQL's, which can be cancelled, and knows what is too long. */
#define LONGEST_RESULT (1 << 20)

INLINE bool
has_one_byte_each(Bytes string)
{
    return is_plain(string) ||
           (pg_database_encoding_max_length() == 1 && !memchr(string.start, 0, string.size));
}

/* In other encodings, a search for bytes may find the end of a character and the next's start. */
INLINE bool
can_be_searched(Bytes string)
{
    return GetDatabaseEncoding() == PG_UTF8 || has_one_byte_each(string);
}

/* Offsets count from zero, and may lie outside the string. */
INLINE int64
slice(Bytes string, int64 from, int64 until)
{
    until = Max(0, Min(until, (int64) string.size));
    from = Max(0, Min(from, until));
    if (!has_one_byte_each((Bytes) {string.start, until}))
        return UNCOVERED;
    return new_text((Bytes) {string.start + from, until - from});
}

int64
jit_substring(Datum text, int64 start, int64 count)
{
    Bytes string;

    if (!in_place(text, &string) || count < 0)
        return UNCOVERED;
    return slice(string, start - 1, start - 1 + count);
}

int64
jit_substring_from(Datum text, int64 start)
{
    Bytes string;

    return in_place(text, &string) ? slice(string, start - 1, PG_INT64_MAX) : UNCOVERED;
}

int64
jit_left(Datum text, int64 count)
{
    Bytes string;

    if (!in_place(text, &string))
        return UNCOVERED;
    if (count >= 0)
        return slice(string, 0, count);
    return has_one_byte_each(string) ? slice(string, 0, (int64) string.size + count) : UNCOVERED;
}

/* Releases disagree about the count that cannot be negated. */
int64
jit_right(Datum text, int64 count)
{
    Bytes string;

    if (!in_place(text, &string) || count == PG_INT32_MIN)
        return UNCOVERED;
    return slice(string, count < 0 ? -count : (int64) string.size - count, PG_INT64_MAX);
}

INLINE int64
trim(Datum text, bool at_start, bool at_end)
{
    Bytes string;

    if (!in_place(text, &string) || !has_one_byte_each(string))
        return UNCOVERED;
    while (at_start && string.size > 0 && *string.start == ' ')
        string = (Bytes) {string.start + 1, string.size - 1};
    return new_text(at_end ? without_padding(string) : string);
}

int64
jit_trim_start(Datum text)
{
    return trim(text, true, false);
}

int64
jit_trim_end(Datum text)
{
    return trim(text, false, true);
}

int64
jit_trim(Datum text)
{
    return trim(text, true, true);
}

int64
jit_concatenate(Datum left, Datum right)
{
    Bytes a, b;

    if (!in_place(left, &a) || !in_place(right, &b) || a.size + b.size > LONGEST_RESULT)
        return UNCOVERED;

    text *result = palloc(VARHDRSZ + a.size + b.size);

    SET_VARSIZE(result, VARHDRSZ + a.size + b.size);
    memcpy(mempcpy(VARDATA(result), a.start, a.size), b.start, b.size);
    return (int64) result;
}

INLINE const char *
find(Bytes string, Bytes wanted)
{
    return memmem(string.start, string.size, wanted.start, wanted.size);
}

int64
jit_position(Datum text, Datum part)
{
    Bytes string, wanted;

    if (!in_place(text, &string) || !in_place(part, &wanted) || !can_be_searched(string))
        return UNCOVERED;

    const char *found = find(string, wanted);

    return found == NULL ? 0 : characters((Bytes) {string.start, found - string.start}) + 1;
}

int64
jit_replace(Datum original, Datum from, Datum to)
{
    Bytes rest, old, new;

    if (!in_place(original, &rest) || !in_place(from, &old) || !in_place(to, &new) ||
        old.size == 0 || !can_be_searched(rest) || !is_plain(old))
        return UNCOVERED;

    size_t most = rest.size + rest.size / old.size * new.size;
    const char *found = find(rest, old);

    if (found == NULL || most > LONGEST_RESULT)
        return found == NULL ? (int64) original : UNCOVERED;

    text *result = palloc(VARHDRSZ + most);
    char *next = VARDATA(result);

    for (; found != NULL; found = find(rest, old))
    {
        size_t before = found - rest.start;

        next = mempcpy(mempcpy(next, rest.start, before), new.start, new.size);
        rest = (Bytes) {found + old.size, rest.size - before - old.size};
    }
    SET_VARSIZE(result, (char *) mempcpy(next, rest.start, rest.size) - (char *) result);
    return (int64) result;
}

int64
jit_split_part(Datum text, Datum between, int64 field)
{
    Bytes rest, separator;

    if (field < 1 || !in_place(text, &rest) || !in_place(between, &separator) ||
        separator.size == 0 || (separator.size > 1 && field > MOST_SEARCHES) ||
        !can_be_searched(rest))
        return UNCOVERED;

    const char *found = find(rest, separator);

    /* PostgreSQL returns the argument itself here, and pg_column_size sees its header. */
    if (found == NULL && field == 1 && rest.size > 0)
        return (int64) text;
    for (; found != NULL && field > 1; field--)
    {
        size_t passed = found - rest.start + separator.size;

        rest = (Bytes) {rest.start + passed, rest.size - passed};
        found = find(rest, separator);
    }
    if (found != NULL)
        rest.size = found - rest.start;
    return new_text((Bytes) {rest.start, field == 1 ? rest.size : 0});
}
