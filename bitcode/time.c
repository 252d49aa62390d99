/* Dates and times, where no time zone is involved. Infinities are left to PostgreSQL. */
#include "calendar.h"

#include "utils/date.h"
#include "utils/timestamp.h"

int64
jit_date_add(int64 date, int64 days)
{
    return IS_VALID_DATE(date) && IS_VALID_DATE(date + days) ? date + days : UNCOVERED;
}

int64
jit_date_subtract(int64 date, int64 days)
{
    return jit_date_add(date, -days);
}

int64
jit_date_difference(int64 a, int64 b)
{
    return IS_VALID_DATE(a) && IS_VALID_DATE(b) ? a - b : UNCOVERED;
}

/* In whole days and the rest, both with the sign of the difference. */
int64
jit_timestamp_difference(int64 a, int64 b)
{
    int64 span;

    if (TIMESTAMP_NOT_FINITE(a) || TIMESTAMP_NOT_FINITE(b) || __builtin_sub_overflow(a, b, &span))
        return UNCOVERED;

    Interval *interval = palloc(sizeof *interval);

    *interval = (Interval) {.time = span % USECS_PER_DAY, .day = (int32) (span / USECS_PER_DAY)};
    return (int64) interval;
}

/* Dates reach further than timestamps do. */
int64
jit_date_timestamp(int64 date)
{
    bool fits = IS_VALID_DATE(date) && date < TIMESTAMP_END_JULIAN - POSTGRES_EPOCH_JDATE;

    return fits ? date * USECS_PER_DAY : UNCOVERED;
}

int64
jit_timestamp_date(int64 timestamp)
{
    return IS_VALID_TIMESTAMP(timestamp) ? moment_of(timestamp).day : UNCOVERED;
}

int64
jit_date_timestamp_order(int64 date, int64 timestamp)
{
    int64 midnight = jit_date_timestamp(date);

    return midnight == UNCOVERED ? UNCOVERED : ORDER(midnight, timestamp);
}

int64
jit_timestamp_date_order(int64 timestamp, int64 date)
{
    int64 midnight = jit_date_timestamp(date);

    return midnight == UNCOVERED ? UNCOVERED : ORDER(timestamp, midnight);
}

/* Intervals compare as if a month had 30 days and a day 24 hours. */
INLINE int128
microseconds(Datum datum)
{
    const Interval *interval = DatumGetIntervalP(datum);
    int64 days = (int64) interval->month * DAYS_PER_MONTH + interval->day;

    return (int128) days * USECS_PER_DAY + interval->time;
}

int64
jit_interval_order(Datum a, Datum b)
{
    return ORDER(microseconds(a), microseconds(b));
}
