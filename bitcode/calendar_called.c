/* extract, date_part, date_trunc and their kin, for the usual units. */
#include "calendar.h"
#include "decimal.h"

#include <math.h>

#define MICROSECOND_PLACES 6

typedef enum Unit
{
    UNIT_YEAR,
    UNIT_MONTH,
    UNIT_DAY,
    UNIT_QUARTER,
    UNIT_WEEK,
    UNIT_DOW,
    UNIT_ISODOW,
    UNIT_DOY,
    UNIT_EPOCH,
    UNIT_HOUR,
    UNIT_MINUTE,
    UNIT_SECOND,
    UNIT_OTHER
} Unit;

/* PostgreSQL spends more on looking the unit up, in each call, than on the calendar. */
static Unit
unit_of(Datum text)
{
    static const char names[UNIT_OTHER][sizeof(uint64)] = {"year",  "month", "day",    "quarter",
                                                           "week",  "dow",   "isodow", "doy",
                                                           "epoch", "hour",  "minute", "second"};
    Bytes name;

    if (!in_place(text, &name) || name.size == 0 || name.size >= sizeof(uint64))
        return UNIT_OTHER;

    uint64 lower_case = last_bytes(name.start + name.size, name.size) | 0x2020202020202020;
    uint64 word = lower_case >> 8 * (sizeof word - name.size);
    Unit unit = UNIT_YEAR;

    while (unit < UNIT_OTHER && memcmp(names[unit], &word, sizeof word) != 0)
        unit++;
    return unit;
}

/* From 0 for Monday, which the first covered day is. */
static int64
weekday(int64 day)
{
    return (day - FIRST_DAY) % 7;
}

/* The first day of the period of so many months in which `day` lies. */
static int64
period_start(int64 day, int months)
{
    Civil civil = civil_of(day);

    return day_of((Civil) {civil.year, civil.month - (civil.month - 1) % months, 1});
}

int64
jit_timestamp_truncate(Datum unit, int64 timestamp)
{
    Moment moment = moment_of(timestamp);

    switch (is_covered(moment.day) ? unit_of(unit) : UNIT_OTHER)
    {
    case UNIT_YEAR:
        return period_start(moment.day, 12) * USECS_PER_DAY;
    case UNIT_QUARTER:
        return period_start(moment.day, 3) * USECS_PER_DAY;
    case UNIT_MONTH:
        return period_start(moment.day, 1) * USECS_PER_DAY;
    case UNIT_WEEK:
        return (moment.day - weekday(moment.day)) * USECS_PER_DAY;
    case UNIT_DAY:
        return timestamp - moment.time;
    case UNIT_HOUR:
        return timestamp - moment.time % USECS_PER_HOUR;
    case UNIT_MINUTE:
        return timestamp - moment.time % USECS_PER_MINUTE;
    case UNIT_SECOND:
        return timestamp - moment.time % USECS_PER_SEC;
    default:
        return UNCOVERED;
    }
}

/* For an hour or less PostgreSQL keeps the offset, which a day that is covered does too. */
int64
jit_zoned_truncate(Datum unit, int64 zoned)
{
    return jit_timestamp_zoned(jit_timestamp_truncate(unit, jit_zoned_timestamp(zoned)));
}

int64
jit_zoned_truncate_at(Datum unit, int64 zoned, Datum zone)
{
    return jit_timestamp_zoned_at(
        zone, jit_timestamp_truncate(unit, jit_zoned_timestamp_at(zone, zoned)));
}

/* Releases differ only in how they treat an overflow, which these bounds rule out. */
int64
jit_bin_timestamp(Datum interval, int64 timestamp, int64 origin)
{
    const Interval *stride = (Interval *) interval;
    int128 width = (int128) stride->day * USECS_PER_DAY + stride->time;

    if (stride->month != 0 || stride->day < 0 || stride->time < 0 || width == 0 ||
        width > INT64CONST(400000) * USECS_PER_DAY || !is_covered(moment_of(timestamp).day) ||
        !is_covered(moment_of(origin).day))
        return UNCOVERED;

    int64 beyond = (timestamp - origin) % (int64) width;

    return timestamp - beyond - (beyond < 0 ? (int64) width : 0);
}

int64
jit_timestamp_of_epoch(Datum epoch)
{
    double seconds = DatumGetFloat8(epoch);

    if (!(seconds > -1e10 && seconds < 1e11))
        return UNCOVERED;
    return (int64) rint((seconds - (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY) *
                        USECS_PER_SEC);
}

/* Months have lengths of their own here, and an infinite interval has many. */
void
jit_interval_extract(Datum unit, Datum interval, Decimal *out)
{
    const Interval *span = (Interval *) interval;
    int128 total = (int128) span->day * USECS_PER_DAY + span->time;
    bool is_covered = unit_of(unit) == UNIT_EPOCH && span->month == 0 &&
                      abs(span->day / 2) < 1 << 20 && total == (int64) total && total != UNCOVERED;

    *out = (Decimal) {(int64) total, is_covered ? MICROSECOND_PLACES : UNCOVERED, 0};
}

int64
jit_interval_part(Datum unit, Datum interval)
{
    const Interval *span = (Interval *) interval;

    if (unit_of(unit) != UNIT_EPOCH || span->month != 0)
        return UNCOVERED;
    return (int64) Float8GetDatum((double) span->time / USECS_PER_SEC +
                                  (double) SECS_PER_DAY * span->day);
}

static int64
date_field(Unit unit, int64 day)
{
    switch (unit)
    {
    case UNIT_YEAR:
        return civil_of(day).year;
    case UNIT_QUARTER:
        return (civil_of(day).month + 2) / 3;
    case UNIT_MONTH:
        return civil_of(day).month;
    case UNIT_DAY:
        return civil_of(day).day;
    case UNIT_DOW:
        return (weekday(day) + 1) % 7;
    case UNIT_ISODOW:
        return weekday(day) + 1;
    case UNIT_DOY:
        return day - period_start(day, 12) + 1;
    case UNIT_EPOCH:
        return (day + POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
    default:
        return UNCOVERED;
    }
}

static Decimal
whole(int64 value)
{
    return (Decimal) {value, value == UNCOVERED ? UNCOVERED : 0, 0};
}

void
jit_date_extract(Datum unit, int64 date, Decimal *out)
{
    *out = whole(is_covered(date) ? date_field(unit_of(unit), date) : UNCOVERED);
}

static Decimal
timestamp_field(Unit unit, int64 timestamp)
{
    Moment moment = moment_of(timestamp);

    if (!is_covered(moment.day))
        return whole(UNCOVERED);
    switch (unit)
    {
    case UNIT_HOUR:
        return whole(moment.time / USECS_PER_HOUR);
    case UNIT_MINUTE:
        return whole(moment.time / USECS_PER_MINUTE % MINS_PER_HOUR);
    case UNIT_SECOND:
        return (Decimal) {moment.time % USECS_PER_MINUTE, MICROSECOND_PLACES, 0};
    case UNIT_EPOCH:
        return (Decimal) {date_field(unit, moment.day) * USECS_PER_SEC + moment.time,
                          MICROSECOND_PLACES, 0};
    default:
        return whole(date_field(unit, moment.day));
    }
}

static Decimal
zoned_field(Unit unit, int64 zoned)
{
    return timestamp_field(unit, unit == UNIT_EPOCH ? zoned : jit_zoned_timestamp(zoned));
}

void
jit_timestamp_extract(Datum unit, int64 timestamp, Decimal *out)
{
    *out = timestamp_field(unit_of(unit), timestamp);
}

void
jit_zoned_extract(Datum unit, int64 zoned, Decimal *out)
{
    *out = zoned_field(unit_of(unit), zoned);
}

/* A second's fraction is rounded by itself, and again in the sum. */
INLINE int64
as_float(Decimal field_of(Unit, int64), Unit unit, int64 timestamp)
{
    Decimal field = field_of(unit, timestamp);

    if (field.scale == UNCOVERED)
        return UNCOVERED;

    int64 seconds = unit == UNIT_SECOND ? field.low / USECS_PER_SEC : 0;
    double rest = (double) (field.low - seconds * USECS_PER_SEC);

    return (int64) Float8GetDatum((double) seconds + rest / (double) power_of_ten(field.scale));
}

int64
jit_timestamp_part(Datum unit, int64 timestamp)
{
    return as_float(timestamp_field, unit_of(unit), timestamp);
}

int64
jit_zoned_part(Datum unit, int64 zoned)
{
    return as_float(zoned_field, unit_of(unit), zoned);
}
