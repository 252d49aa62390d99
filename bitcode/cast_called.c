/* Casts to and from text, which PostgreSQL makes by way of a C string. */
#include "spelling.h"

#include "catalog/pg_type_d.h"

INLINE int64
text_of(Bytes spelling)
{
    return spelling.start != NULL ? new_text(spelling) : UNCOVERED;
}

int64
jit_decimal_text(DECIMAL_PARAMS(a))
{
    Decimal number = DECIMAL(a);
    Room room;

    return text_of(jit_spell_decimal(number.low, number.scale, &room));
}

int64
jit_integer_text(int64 value)
{
    return jit_decimal_text(value, 0, 0);
}

static int64
cast_to_text(Oid type, Datum value)
{
    Room room;

    return text_of(jit_spell(type, value, AS_TEXT, &room));
}

int64
jit_uuid_text(Datum uuid)
{
    return cast_to_text(UUIDOID, uuid);
}

int64
jit_date_text(Datum date)
{
    return cast_to_text(DATEOID, date);
}

int64
jit_timestamp_text(Datum timestamp)
{
    return cast_to_text(TIMESTAMPOID, timestamp);
}

int64
jit_zoned_text(Datum zoned)
{
    return cast_to_text(TIMESTAMPTZOID, zoned);
}

/* Covers a minus, and up to 18 digits with a point between two of them. A float has a
 * negative zero, so that is left out. */
Decimal
jit_read_number(Bytes string)
{
    const Decimal uncovered = {0, UNCOVERED, 0};
    size_t first = string.size > 0 && *string.start == '-';
    int64 value = 0, scale = 0;

    if (string.size == first || string.size - first > NARROW_DIGITS)
        return uncovered;
    for (size_t at = first; at < string.size; at++)
    {
        uint8 digit = (uint8) (string.start[at] - '0');

        if (likely(digit <= 9))
            value = 10 * value + digit;
        else if (string.start[at] == '.' && scale == 0 && at > first && at + 1 < string.size)
            scale = (int64) (string.size - at - 1);
        else
            return uncovered;
    }
    return first && value == 0 ? uncovered : (Decimal) {first ? -value : value, scale, 0};
}

INLINE Decimal
read_number(Datum text)
{
    Bytes string;

    return in_place(text, &string) ? jit_read_number(string) : (Decimal) {0, UNCOVERED, 0};
}

void
jit_text_decimal(Datum text, Decimal *out)
{
    *out = read_number(text);
}

int64
jit_text_int8(Datum text)
{
    Decimal number = read_number(text);

    return number.scale == 0 ? number.low : UNCOVERED;
}

int64
jit_text_int4(Datum text)
{
    int64 value = jit_text_int8(text);

    return value == (int32) value ? value : UNCOVERED;
}

int64
jit_text_float8(Datum text)
{
    Decimal number = read_number(text);

    return jit_decimal_float8(DECIMAL_ARGS(number));
}

int64
jit_text_bool(Datum text)
{
    Bytes string;

    if (!in_place(text, &string))
        return UNCOVERED;
    if (string.size == 4 && memcmp(string.start, "true", 4) == 0)
        return true;
    return string.size == 5 && memcmp(string.start, "false", 5) == 0 ? false : UNCOVERED;
}
