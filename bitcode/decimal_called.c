/* numeric in 128 bits, and the way back to a Datum. */
#include "decimal.h"

/* Room for 39 places, and for a part of a digit at each end. */
#define MOST_DIGITS 12

bool
read_wide(Datum datum, Wide *wide)
{
    Bytes bytes;

    if (!in_place(datum, &bytes))
        return false;

    uint16 header = half_word(bytes.start);
    uint16 form = header & FORM_MASK;

    if (form == FORM_SPECIAL)
        return false;

    bool is_short = form == FORM_SHORT;
    int64 scale = is_short ? short_scale(header) : header & LONG_SCALE_MASK;
    int64 weight = is_short ? short_weight(header) : (int16) half_word(bytes.start + 2);
    /* The places, down to the scale, that are still to come. */
    int64 places = DIGIT_PLACES * (weight + 1) + scale;
    int128 value = 0;

    for (size_t at = is_short ? 2 : 4; at < bytes.size; at += 2)
    {
        int64 taken = Min(places, DIGIT_PLACES);
        int64 digit = half_word(bytes.start + at);

        if (taken <= 0 || !shift_left(&value, taken) ||
            __builtin_add_overflow(value, digit / power_of_ten(DIGIT_PLACES - taken), &value))
            return false;
        places -= taken;
    }
    if (scale > SHORT_SCALE_MAX || !shift_left(&value, places))
        return false;
    *wide = (Wide) {(is_short ? header & SHORT_NEGATIVE : form == FORM_NEGATIVE) ? -value : value,
                    scale};
    return true;
}

bool
align_wide(Wide *a, Wide *b)
{
    int64 scale = Max(a->scale, b->scale);
    bool fits = shift_left(&a->value, scale - a->scale) && shift_left(&b->value, scale - b->scale);

    a->scale = b->scale = scale;
    return fits;
}

INLINE bool
calculate(Operation operation, Wide a, Wide b, Wide *result)
{
    if (operation == MULTIPLY)
    {
        result->scale = a.scale + b.scale;
        return result->scale <= SHORT_SCALE_MAX &&
               !__builtin_mul_overflow(a.value, b.value, &result->value);
    }
    if (!align_wide(&a, &b))
        return false;
    *result = a;
    switch (operation)
    {
    case ADD:
        return !__builtin_add_overflow(a.value, b.value, &result->value);
    case SUBTRACT:
        return !__builtin_sub_overflow(a.value, b.value, &result->value);
    case MAGNITUDE:
        return a.value >= 0 || !__builtin_sub_overflow((int128) 0, a.value, &result->value);
    default:
        *result = (Wide) {ORDER(a.value, b.value), 0};
        return true;
    }
}

void
jit_decimal_wide(int64 operation, DECIMAL_PARAMS(a), DECIMAL_PARAMS(b), Decimal *out)
{
    Wide a, b, result;

    if (!widen_decimal(DECIMAL(a), &a) || !widen_decimal(DECIMAL(b), &b) ||
        !calculate((Operation) operation, a, b, &result))
        *out = (Decimal) {0, UNCOVERED, 0};
    else
        *out = decimal_of_wide(result);
}

/* Takes the lowest places off. Most values are spared a division of 128 bits. */
INLINE uint16
take_places(uint128 *value, uint64 power)
{
    uint128 quotient = *value >> 64 ? *value / power : (uint64) *value / power;
    uint64 remainder = (uint64) (*value - quotient * power);

    *value = quotient;
    return (uint16) remainder;
}

/* Byte for byte as PostgreSQL would: a short header, and no zero digit at either end. */
Datum
pack_scaled(int128 value, int64 scale)
{
    uint128 magnitude = value < 0 ? -(uint128) value : (uint128) value;
    int64 odd_places = scale % DIGIT_PLACES;
    uint16 digits[MOST_DIGITS];
    int64 first = MOST_DIGITS, end = MOST_DIGITS;

    if (odd_places > 0 && magnitude > 0)
        digits[--first] = (uint16) (take_places(&magnitude, power_of_ten(odd_places)) *
                                    power_of_ten(DIGIT_PLACES - odd_places));
    while (magnitude > 0)
        digits[--first] = take_places(&magnitude, DIGIT_BASE);

    int64 fraction = (scale + DIGIT_PLACES - 1) / DIGIT_PLACES;
    int64 weight = first == end ? 0 : end - first - fraction - 1;

    while (end > first && digits[end - 1] == 0)
        end--;

    uint16 header = FORM_SHORT | (value < 0 ? SHORT_NEGATIVE : 0) | scale << SHORT_SCALE_SHIFT |
                    (weight & SHORT_WEIGHT_MASK);
    size_t digits_size = (end - first) * sizeof(uint16);
    char *numeric = palloc(VARHDRSZ + sizeof header + digits_size);

    SET_VARSIZE(numeric, VARHDRSZ + sizeof header + digits_size);
    memcpy(numeric + VARHDRSZ, &header, sizeof header);
    memcpy(numeric + VARHDRSZ + sizeof header, digits + first, digits_size);
    return PointerGetDatum(numeric);
}

Datum
jit_decimal_pack(DECIMAL_PARAMS(a))
{
    Wide wide;

    if (a_scale == BOXED || (a_scale >= 0 && a_rest != 0))
        return a_rest;
    widen_decimal(DECIMAL(a), &wide);
    return pack_wide(wide);
}
