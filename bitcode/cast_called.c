/* Casts to and from text, which PostgreSQL makes by way of a C string. */
#include "decimal.h"

#include "utils/uuid.h"

static const char hex_digits[] = "0123456789abcdef";

int64
jit_decimal_text(DECIMAL_PARAMS(a))
{
    char digits[2 * NARROW_DIGITS], *end = digits + sizeof digits, *start = end;
    uint64 rest = a_low < 0 ? -(uint64) a_low : (uint64) a_low;

    (void) a_rest;
    if (a_scale < 0)
        return UNCOVERED;
    for (int64 place = 0; rest > 0 || place <= a_scale; place++, rest /= 10)
    {
        if (place == a_scale && place > 0)
            *--start = '.';
        *--start = (char) ('0' + rest % 10);
    }
    if (a_low < 0)
        *--start = '-';
    return new_text((Bytes) {start, end - start});
}

int64
jit_integer_text(int64 value)
{
    return jit_decimal_text(value, 0, 0);
}

INLINE bool
has_hyphen_before(int byte)
{
    return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

int64
jit_uuid_text(Datum uuid)
{
    const uint8 *bytes = (const uint8 *) uuid;
    char digits[2 * UUID_LEN + 4], *next = digits;

    for (int byte = 0; byte < UUID_LEN; byte++)
    {
        if (has_hyphen_before(byte))
            *next++ = '-';
        *next++ = hex_digits[bytes[byte] >> 4];
        *next++ = hex_digits[bytes[byte] & 15];
    }
    return new_text((Bytes) {digits, sizeof digits});
}

/* Covers a minus, and up to 18 digits with a point between two of them. */
INLINE Decimal
read_number(Datum text)
{
    const Decimal uncovered = {0, UNCOVERED, 0};
    Bytes string;
    int64 value = 0, scale = 0;

    if (!in_place(text, &string) || string.size == 0)
        return uncovered;

    size_t first = *string.start == '-';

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
    return (Decimal) {first ? -value : value, scale, 0};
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
jit_text_bool(Datum text)
{
    Bytes string;

    if (!in_place(text, &string))
        return UNCOVERED;
    if (string.size == 4 && memcmp(string.start, "true", 4) == 0)
        return true;
    return string.size == 5 && memcmp(string.start, "false", 5) == 0 ? false : UNCOVERED;
}
