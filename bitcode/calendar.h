/* What the files on dates and times share. */
#pragma once

#include "helper.h"

#include "utils/datetime.h"

/* The years 1 to 9999. Infinities lie beyond them, and so does UNCOVERED as a timestamp. */
#define LAST_YEAR 9999
#define FIRST_DAY (1721426 - POSTGRES_EPOCH_JDATE)
#define LAST_DAY (5373484 - POSTGRES_EPOCH_JDATE)

INLINE bool
is_covered(int64 day)
{
    return day >= FIRST_DAY && day <= LAST_DAY;
}

typedef struct Moment
{
    int64 day;
    int64 time;
} Moment;

INLINE Moment
moment_of(int64 timestamp)
{
    int64 time = timestamp % USECS_PER_DAY;

    return (Moment) {timestamp / USECS_PER_DAY - (time < 0), time + (time < 0) * USECS_PER_DAY};
}

typedef struct Civil
{
    int year, month, day;
} Civil;

INLINE Civil
civil_of(int64 day)
{
    Civil civil;

    j2date((int) day + POSTGRES_EPOCH_JDATE, &civil.year, &civil.month, &civil.day);
    return civil;
}

INLINE int64
day_of(Civil civil)
{
    return date2j(civil.year, civil.month, civil.day) - POSTGRES_EPOCH_JDATE;
}

/* Each gives UNCOVERED for UNCOVERED, so they can be chained. */
extern int64 jit_date_timestamp(int64 date);
extern int64 jit_timestamp_date(int64 timestamp);
extern int64 jit_timestamp_zoned(int64 timestamp);
extern int64 jit_zoned_timestamp(int64 zoned);
extern int64 jit_timestamp_zoned_at(Datum zone, int64 timestamp);
extern int64 jit_zoned_timestamp_at(Datum zone, int64 zoned);
