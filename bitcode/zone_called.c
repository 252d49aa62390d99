/*
 * timestamptz, here called zoned, in the session's time zone. On a day with no change of clocks
 * near it, that is a fixed offset in both directions. The other days are left to PostgreSQL.
 */
#include "calendar.h"

#include "pgtime.h"

/* The years 1900 to 2099, for which no zone's table has to be extrapolated. */
#define FIRST_ZONED_DAY (2415021 - POSTGRES_EPOCH_JDATE)
#define LAST_ZONED_DAY (2488069 - POSTGRES_EPOCH_JDATE)

#define UNSTEADY PG_INT32_MIN
#define REMEMBERED_DAYS 4096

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
add_offset(int64 timestamp, int64 sign)
{
    static struct Known
    {
        const pg_tz *zone;
        int32 day, offset;
    } days[REMEMBERED_DAYS];
    int64 day = moment_of(timestamp).day;

    if (day < FIRST_ZONED_DAY || day > LAST_ZONED_DAY)
        return UNCOVERED;

    struct Known *known = &days[(uint64) day % REMEMBERED_DAYS];

    if (unlikely(known->zone != session_timezone || known->day != day))
        *known =
            (struct Known) {session_timezone, (int32) day, steady_offset(session_timezone, day)};
    return known->offset == UNSTEADY ? UNCOVERED : timestamp + sign * known->offset * USECS_PER_SEC;
}

int64
jit_zoned_timestamp(int64 zoned)
{
    return add_offset(zoned, 1);
}

int64
jit_timestamp_zoned(int64 timestamp)
{
    return add_offset(timestamp, -1);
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
