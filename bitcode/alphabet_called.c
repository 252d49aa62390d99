/*
 * Orders strings under the database's collation, if that is one of a plain Latin alphabet.
 *
 * Such a collation first compares letters and digits without regard to case, accents or what
 * follows. So after a common start, the first two of those that differ decide.
 */
#include "bytes.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#if PG_VERSION_NUM < 170000
#define Anum_pg_database_datlocale Anum_pg_database_daticulocale
#endif

/* The languages that neither glibc nor ICU tailors, in any country. A variant may be anything. */
static bool
has_plain_alphabet(const char *locale)
{
    if (strncmp(locale, "en", 2) != 0 && strncmp(locale, "de", 2) != 0 &&
        strncmp(locale, "fr", 2) != 0)
        return strcmp(locale, "und") == 0;

    const char *rest = locale + 2;

    if ((*rest == '_' || *rest == '-') && strspn(rest + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 2)
        rest += 3;
    return *rest == 0 || pg_strcasecmp(rest, ".UTF-8") == 0 || pg_strcasecmp(rest, ".utf8") == 0;
}

static bool
database_has_plain_alphabet(void)
{
    HeapTuple database = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
    bool is_absent, lacks_rules = true;

    if (database == NULL)
        return false;

    bool is_libc = ((Form_pg_database) GETSTRUCT(database))->datlocprovider == COLLPROVIDER_LIBC;
    Datum locale = SysCacheGetAttr(
        DATABASEOID, database, is_libc ? Anum_pg_database_datcollate : Anum_pg_database_datlocale,
        &is_absent);
#if PG_VERSION_NUM >= 160000
    SysCacheGetAttr(DATABASEOID, database, Anum_pg_database_daticurules, &lacks_rules);
#endif
    bool is_plain = !is_absent && lacks_rules && has_plain_alphabet(TextDatumGetCString(locale));

    ReleaseSysCache(database);
    return is_plain;
}

/* A C library may know the name, and yet order by bytes. */
static bool
sorts_alphabet(void)
{
    static const char alphabet[] = "0123456789aBcDeFgHiJkLmNoPqRsTuVwXyZ";

    for (const char *at = alphabet; at[1] != 0; at++)
        if (varstr_cmp(at, 1, at + 1, 1, DEFAULT_COLLATION_OID) >= 0)
            return false;
    return true;
}

bool
jit_orders_by_alphabet(void)
{
    static bool has_asked, does;

    if (!has_asked)
    {
        does =
            GetDatabaseEncoding() == PG_UTF8 && database_has_plain_alphabet() && sorts_alphabet();
        has_asked = true;
    }
    return does;
}

/* In lower case. The end of the string is zero, and a byte that is no ASCII character is -1. */
INLINE int
character_at(Bytes string, size_t at)
{
    if (at == string.size)
        return 0;

    int byte = (uint8) string.start[at];

    return byte == 0 || IS_HIGHBIT_SET(byte) ? -1 : byte >= 'A' && byte <= 'Z' ? byte | ' ' : byte;
}

INLINE bool
decides(int character)
{
    return character == 0 || (character >= '0' && character <= '9') ||
           (character >= 'a' && character <= 'z');
}

/* In bytes. */
INLINE size_t
plain_words_in_common(Bytes a, Bytes b)
{
    const size_t word = sizeof(uint64);
    size_t at = 0;

    while (at + word <= Min(a.size, b.size) && memcmp(a.start + at, b.start + at, word) == 0 &&
           is_plain((Bytes) {a.start + at, word}))
        at += word;
    return at;
}

int64
jit_alphabetic_order(Datum first, Datum second)
{
    Bytes a, b;

    if (!in_place(first, &a) || !in_place(second, &b))
        return UNCOVERED;
    if (is_same_string(a, b))
        return 0;
    for (size_t at = plain_words_in_common(a, b);; at++)
    {
        int left = character_at(a, at), right = character_at(b, at);

        if (left != right)
            return decides(left) && decides(right) ? left - right : UNCOVERED;
        if (left <= 0)
            return UNCOVERED;
    }
}
