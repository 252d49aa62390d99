/* to_char of a timestamp, for the formats that are made of numbers and punctuation. */
#include "bytes.h"
#include "calendar.h"

#define LONGEST_FORMAT 64

typedef struct Field
{
    char name[sizeof("HH24")];
    int length, digits;
} Field;

static const Field fields[] = {{"YYYY", 4, 4}, {"MM", 2, 2}, {"DD", 2, 2}, {"HH24", 4, 2},
                               {"MI", 2, 2},   {"SS", 2, 2}, {"Q", 1, 1}};

/* Negative if there is none. A letter more would make it another field, such as DDD. */
INLINE int
field_at(Bytes format, size_t at)
{
    for (int index = 0; index < (int) lengthof(fields); index++)
    {
        size_t length = fields[index].length, end = at + length;

        if (format.start[at] == fields[index].name[0] && end <= format.size &&
            memcmp(format.start + at, fields[index].name, length) == 0)
            return end < format.size && format.start[end] == format.start[end - 1] ? -1 : index;
    }
    return -1;
}

int64
jit_format_timestamp(int64 timestamp, Datum text)
{
    Moment moment = moment_of(timestamp);
    char result[LONGEST_FORMAT], *next = result;
    Bytes format;

    if (!is_covered(moment.day) || !in_place(text, &format) || format.size == 0 ||
        format.size > LONGEST_FORMAT)
        return UNCOVERED;

    Civil civil = civil_of(moment.day);
    int seconds = (int) (moment.time / USECS_PER_SEC);
    int values[] = {civil.year,
                    civil.month,
                    civil.day,
                    seconds / SECS_PER_HOUR,
                    seconds / SECS_PER_MINUTE % MINS_PER_HOUR,
                    seconds % SECS_PER_MINUTE,
                    (civil.month + 2) / 3};

    for (size_t at = 0; at < format.size;)
    {
        char first = format.start[at];

        if (first == '-' || first == '/' || first == ':' || first == ' ' || first == '.')
        {
            *next++ = format.start[at++];
            continue;
        }

        int field = field_at(format, at);

        if (field < 0)
            return UNCOVERED;
        for (int digit = fields[field].digits - 1, rest = values[field]; digit >= 0;
             digit--, rest /= 10)
            next[digit] = (char) ('0' + rest % 10);
        next += fields[field].digits;
        at += fields[field].length;
    }
    return new_text((Bytes) {result, next - result});
}

int64
jit_format_zoned(int64 zoned, Datum format)
{
    return jit_format_timestamp(jit_zoned_timestamp(zoned), format);
}
