/*
 * timestamptz, here called zoned, in the session's time zone or a named one. On a day with no
 * change of clocks near it, that is a fixed offset in both directions. The other days are left to
 * PostgreSQL.
 */
#include "bytes.h"
#include "calendar.h"

#include "access/xact.h"
#include "pgtime.h"
#include "utils/guc_tables.h"

/* The years 1900 to 2099, for which no zone's table has to be extrapolated. */
#define FIRST_ZONED_DAY (2415021 - POSTGRES_EPOCH_JDATE)
#define LAST_ZONED_DAY (2488069 - POSTGRES_EPOCH_JDATE)

#define UNSTEADY PG_INT32_MIN
#define REMEMBERED_DAYS 8192
#define REMEMBERED_NAMES 32

/* In seconds, if it is less than a day, and the same from the day before to the day after. */
static int32
steady_offset(const pg_tz *zone, int64 day)
{
    pg_time_t start = (day + POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
    pg_time_t from = start - SECS_PER_DAY, until = start + (pg_time_t) 2 * SECS_PER_DAY, change;
    long offset, next_offset;
    int is_summer, next_is_summer;
    int changes = pg_next_dst_boundary(&from, &offset, &is_summer, &change, &next_offset,
                                       &next_is_summer, zone);

    if (changes < 0 || labs(offset) >= SECS_PER_DAY ||
        (changes > 0 && (change < until || labs(next_offset) >= SECS_PER_DAY)))
        return UNSTEADY;

    /* Before a zone's first change, older servers may take another offset here than above. */
    const struct pg_tm *local = pg_localtime(&start, zone);

    return local != NULL && local->tm_gmtoff == offset ? (int32) offset : UNSTEADY;
}

/* A query can change the zone between two rows. The server never frees or alters one. */
INLINE int64
add_offset(const pg_tz *zone, int64 timestamp, int64 sign)
{
    static struct Known
    {
        const pg_tz *zone;
        int32 day, offset;
    } days[REMEMBERED_DAYS];
    int64 day = moment_of(timestamp).day;

    if (zone == NULL || day < FIRST_ZONED_DAY || day > LAST_ZONED_DAY)
        return UNCOVERED;

    struct Known *known = &days[(day + ((uintptr_t) zone * 0x9e3779b1 >> 20)) % REMEMBERED_DAYS];

    if (unlikely(known->zone != zone || known->day != day))
        *known = (struct Known) {zone, (int32) day, steady_offset(zone, day)};
    return known->offset == UNSTEADY ? UNCOVERED : timestamp + sign * known->offset * USECS_PER_SEC;
}

int64
jit_zoned_timestamp(int64 zoned)
{
    return add_offset(session_timezone, zoned, 1);
}

int64
jit_timestamp_zoned(int64 timestamp)
{
    return add_offset(session_timezone, timestamp, -1);
}

/* An abbreviation goes before a zone of that name. NULL for all but those that stand for UTC. */
static const pg_tz *
look_up_zone(const char *name)
{
    char lower_case[TZ_STRLEN_MAX + 1] = {0};
    int kind, offset;
    pg_tz *zone;

    for (size_t at = 0; name[at] != 0; at++)
        lower_case[at] = (char) pg_ascii_tolower(name[at]);
#if PG_VERSION_NUM >= 160000
    if (DecodeTimezoneAbbrev(0, lower_case, &kind, &offset, &zone, &(DateTimeErrorExtra) {0}) != 0)
        return NULL;
#else
    kind = DecodeTimezoneAbbrev(0, lower_case, &offset, &zone);
#endif
    zone = kind == UNKNOWN_FIELD       ? pg_tzset(name)
           : kind == TZ && offset == 0 ? pg_tzset("GMT")
                                       : NULL;
    /* An offset does not show leap seconds. */
    return zone != NULL && pg_tz_acceptable(zone) ? zone : NULL;
}

/* Another set of abbreviations may give any name a meaning. */
INLINE bool
has_default_abbreviations(void)
{
    static char **setting;

    if (unlikely(setting == NULL))
    {
#if PG_VERSION_NUM >= 160000
        struct config_generic *found = find_option("timezone_abbreviations", false, false, ERROR);
#else
        struct config_generic **all = get_guc_variables();

        while (strcmp((*all)->name, "timezone_abbreviations") != 0)
            all++;

        struct config_generic *found = *all;
#endif
        setting = ((struct config_string *) found)->variable;
    }
    return *setting != NULL && strcmp(*setting, "Default") == 0;
}

/* What a name stands for depends on the session's zone, and on a file that may be read again. */
INLINE const pg_tz *
zone_named(Datum text)
{
    static struct Named
    {
        char name[40];
        size_t size;
        TimestampTz statement;
        const pg_tz *session_zone, *zone;
    } names[REMEMBERED_NAMES];
    Bytes name;

    if (!in_place(text, &name) || name.size == 0 || name.size >= sizeof names->name ||
        !has_default_abbreviations())
        return NULL;

    uint64 hash = last_bytes(name.start + name.size, Min(name.size, 8)) >> 8;
    struct Named *named = &names[(hash * 0x9e3779b97f4a7c15 >> 40) % REMEMBERED_NAMES];

    if (unlikely(named->size != name.size || memcmp(named->name, name.start, name.size) != 0 ||
                 named->statement != GetCurrentStatementStartTimestamp() ||
                 named->session_zone != session_timezone))
    {
        struct Named found = {
            {0}, name.size, GetCurrentStatementStartTimestamp(), session_timezone};

        memcpy(found.name, name.start, name.size);
        found.zone = is_plain(name) ? look_up_zone(found.name) : NULL;
        *named = found;
    }
    return named->zone;
}

int64
jit_zoned_timestamp_at(Datum zone, int64 zoned)
{
    return is_covered(moment_of(zoned).day) ? add_offset(zone_named(zone), zoned, 1) : UNCOVERED;
}

int64
jit_timestamp_zoned_at(Datum zone, int64 timestamp)
{
    return is_covered(moment_of(timestamp).day) ? add_offset(zone_named(zone), timestamp, -1)
                                                : UNCOVERED;
}

int64
jit_zoned_date(int64 zoned)
{
    return jit_timestamp_date(jit_zoned_timestamp(zoned));
}

int64
jit_date_zoned(int64 date)
{
    return jit_timestamp_zoned(jit_date_timestamp(date));
}

/* The other type is always the one that is converted. */
INLINE int64
order(int64 converted, int64 zoned, int64 sign)
{
    return converted == UNCOVERED ? UNCOVERED : sign * ORDER(converted, zoned);
}

int64
jit_date_zoned_order(int64 date, int64 zoned)
{
    return order(jit_date_zoned(date), zoned, 1);
}

int64
jit_zoned_date_order(int64 zoned, int64 date)
{
    return order(jit_date_zoned(date), zoned, -1);
}

int64
jit_timestamp_zoned_order(int64 timestamp, int64 zoned)
{
    return order(jit_timestamp_zoned(timestamp), zoned, 1);
}

int64
jit_zoned_timestamp_order(int64 zoned, int64 timestamp)
{
    return order(jit_timestamp_zoned(timestamp), zoned, -1);
}
