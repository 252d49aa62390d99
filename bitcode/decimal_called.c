/* numeric in 128 bits, and the way back to a Datum. */
#include "decimal.h"

/* Room for 39 places, and for a part of a digit at each end. */
#define MOST_DIGITS 12
/* Of the powers of ten that fit in 128 bits. */
#define MOST_EXPONENT 38

/* What a finite numeric's header says. */
typedef struct Stored
{
    const char *digits, *end;
    /* From the first digit's highest down to the scale. */
    int64 places;
    int64 scale;
    bool is_negative;
} Stored;

INLINE bool
read_header(Datum datum, Stored *stored)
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

    *stored = (Stored) {bytes.start + (is_short ? 2 : 4), bytes.start + bytes.size,
                        DIGIT_PLACES * (weight + 1) + scale, scale,
                        is_short ? header & SHORT_NEGATIVE : form == FORM_NEGATIVE};
    return true;
}

/* The scaled integer is at least ten to this power, or zero. It spares reading digits in vain. */
INLINE int64
least_exponent(const Stored *stored)
{
    return stored->digits == stored->end ? PG_INT32_MIN : stored->places - DIGIT_PLACES;
}

bool
read_wide(Datum datum, Wide *wide)
{
    Stored stored;
    int128 value = 0;

    if (!read_header(datum, &stored) || stored.scale > SHORT_SCALE_MAX ||
        least_exponent(&stored) > MOST_EXPONENT)
        return false;
    for (const char *at = stored.digits; at < stored.end; at += 2)
    {
        int64 taken = Min(stored.places, DIGIT_PLACES);
        int64 digit = half_word(at);

        if (taken < DIGIT_PLACES && taken > 0)
            digit /= power_of_ten(DIGIT_PLACES - taken);
        if (taken <= 0 || __builtin_mul_overflow(value, power_of_ten(taken), &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
        stored.places -= taken;
    }
    if (!shift_left(&value, stored.places))
        return false;
    *wide = (Wide) {stored.is_negative ? -value : value, stored.scale};
    return true;
}

INLINE bool
is_product_too_wide(Decimal a, Decimal b)
{
    Stored left, right;

    return a.scale == BOXED && b.scale == BOXED && read_header(a.rest, &left) &&
           read_header(b.rest, &right) &&
           least_exponent(&left) + least_exponent(&right) > MOST_EXPONENT;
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

    if ((operation == MULTIPLY && is_product_too_wide(DECIMAL(a), DECIMAL(b))) ||
        !widen_decimal(DECIMAL(a), &a) || !widen_decimal(DECIMAL(b), &b) ||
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
