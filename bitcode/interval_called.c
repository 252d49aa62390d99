/* Adding an interval: its months and then its days on the calendar, and last its time. */
#include "calendar.h"

#include "utils/timestamp.h"

typedef int64 Step(int64 timestamp, int64 count);

/* The day stays, unless the new month is too short for it. */
static int64
add_months(int64 timestamp, int64 count)
{
    Moment moment = moment_of(timestamp);

    if (!is_covered(moment.day))
        return UNCOVERED;

    Civil civil = civil_of(moment.day);
    int64 months = (int64) civil.year * MONTHS_PER_YEAR + civil.month - 1 + count;

    if (months / MONTHS_PER_YEAR < 1 || months / MONTHS_PER_YEAR > LAST_YEAR)
        return UNCOVERED;
    civil.year = (int) (months / MONTHS_PER_YEAR);
    civil.month = (int) (months % MONTHS_PER_YEAR) + 1;
    civil.day = Min(civil.day, day_tab[isleap(civil.year)][civil.month - 1]);
    return day_of(civil) * USECS_PER_DAY + moment.time;
}

static int64
add_days(int64 timestamp, int64 count)
{
    int64 day = moment_of(timestamp).day;

    return is_covered(day) && is_covered(day + count) ? timestamp + count * USECS_PER_DAY
                                                      : UNCOVERED;
}

INLINE int64
on_calendar(Step step, int64 timestamp, int64 count, bool is_zoned)
{
    if (count == 0)
        return timestamp;
    return is_zoned ? jit_timestamp_zoned(step(jit_zoned_timestamp(timestamp), count))
                    : step(timestamp, count);
}

/* An infinite interval has too many months to be covered. */
INLINE int64
add_interval(int64 timestamp, Datum datum, int64 sign, bool is_zoned)
{
    const Interval *interval = DatumGetIntervalP(datum);

    timestamp = on_calendar(add_months, timestamp, sign * interval->month, is_zoned);
    timestamp = on_calendar(add_days, timestamp, sign * interval->day, is_zoned);

    int128 sum = timestamp + (int128) sign * interval->time;

    return IS_VALID_TIMESTAMP(timestamp) && IS_VALID_TIMESTAMP(sum) &&
                   interval->time != PG_INT64_MIN
               ? (int64) sum
               : UNCOVERED;
}

int64
jit_timestamp_add(int64 timestamp, Datum interval)
{
    return add_interval(timestamp, interval, 1, false);
}

int64
jit_timestamp_subtract(int64 timestamp, Datum interval)
{
    return add_interval(timestamp, interval, -1, false);
}

int64
jit_zoned_add(int64 zoned, Datum interval)
{
    return add_interval(zoned, interval, 1, true);
}

int64
jit_zoned_subtract(int64 zoned, Datum interval)
{
    return add_interval(zoned, interval, -1, true);
}

int64
jit_midnight_add(int64 date, Datum interval)
{
    return jit_timestamp_add(jit_date_timestamp(date), interval);
}

int64
jit_midnight_subtract(int64 date, Datum interval)
{
    return jit_timestamp_subtract(jit_date_timestamp(date), interval);
}
