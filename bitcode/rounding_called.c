/* The operations on numeric that drop places. A half goes away from zero. */
#include "decimal.h"

#include <math.h>

#include "utils/numeric.h"

/* A quotient is given at least so many significant places. */
#define QUOTIENT_PLACES 16

static const Decimal uncovered = {0, UNCOVERED, 0};

/* Towards zero. Most values are spared a division of 128 bits. */
INLINE int128
divide(int128 value, int64 positive)
{
    return value == (int64) value ? (int64) value / positive : value / positive;
}

static int128
shift_right(int128 value, int64 places)
{
    for (; places > 0; places -= NARROW_DIGITS)
        value = divide(value, power_of_ten(Min(places, NARROW_DIGITS)));
    return value;
}

INLINE bool
rescale(Decimal decimal, int64 scale, bool rounds, Wide *result)
{
    if (scale < 0 || scale > SHORT_SCALE_MAX || !widen_decimal(decimal, result))
        return false;

    int64 dropped = result->scale - scale;

    result->scale = scale;
    if (dropped <= 0)
        return shift_left(&result->value, -dropped);

    int128 tenths = shift_right(result->value, dropped - 1), whole = divide(tenths, 10);

    result->value = whole + (rounds ? (int) (tenths - whole * 10) / 5 : 0);
    return true;
}

void
jit_decimal_round(DECIMAL_PARAMS(a), int64 scale, Decimal *out)
{
    Wide result;

    *out = rescale(DECIMAL(a), scale, true, &result) ? decimal_of_wide(result) : uncovered;
}

void
jit_decimal_truncate(DECIMAL_PARAMS(a), int64 scale, Decimal *out)
{
    Wide result;

    *out = rescale(DECIMAL(a), scale, false, &result) ? decimal_of_wide(result) : uncovered;
}

/* `step` is that from the truncated value, for one that lies on its side of it. */
INLINE Decimal
whole_towards(Decimal decimal, int step)
{
    Wide exact, whole;

    if (!widen_decimal(decimal, &exact) || !rescale(decimal, 0, false, &whole))
        return uncovered;

    int128 back = whole.value;

    shift_left(&back, exact.scale);
    whole.value += ORDER(exact.value, back) == step ? step : 0;
    return decimal_of_wide(whole);
}

void
jit_decimal_floor(DECIMAL_PARAMS(a), Decimal *out)
{
    *out = whole_towards(DECIMAL(a), -1);
}

void
jit_decimal_ceiling(DECIMAL_PARAMS(a), Decimal *out)
{
    *out = whole_towards(DECIMAL(a), 1);
}

int64
jit_float_floor(Datum value)
{
    return (int64) Float8GetDatum(floor(DatumGetFloat8(value)));
}

int64
jit_float_ceiling(Datum value)
{
    return (int64) Float8GetDatum(ceil(DatumGetFloat8(value)));
}

/* The modifier has the precision above its low 16 bits. A negative scale reads as too large. */
void
jit_decimal_fit(DECIMAL_PARAMS(a), int64 modifier, Decimal *out)
{
    int64 precision = (modifier - VARHDRSZ) >> 16, scale = (modifier - VARHDRSZ) & 0xFFFF;
    Wide result;
    bool fits = precision > 0 && precision <= NUMERIC_MAX_PRECISION &&
                rescale(DECIMAL(a), scale, true, &result) &&
                shift_right(result.value, precision) == 0;

    *out = fits ? decimal_of_wide(result) : uncovered;
}

int64
jit_decimal_int8(DECIMAL_PARAMS(a))
{
    Wide whole;

    return rescale(DECIMAL(a), 0, true, &whole) && whole.value == (int64) whole.value
               ? (int64) whole.value
               : UNCOVERED;
}

int64
jit_decimal_int4(DECIMAL_PARAMS(a))
{
    int64 whole = jit_decimal_int8(DECIMAL_ARGS(DECIMAL(a)));

    return whole == (int32) whole ? whole : UNCOVERED;
}

/* The first digit that the stored form would have, and its weight. Both are 0 for zero. */
typedef struct Lead
{
    int64 digit;
    int64 weight;
} Lead;

static Lead
lead_of(int64 magnitude, int64 scale)
{
    if (magnitude == 0)
        return (Lead) {0, 0};

    int64 exponent = 0;

    while (exponent < NARROW_DIGITS && magnitude >= power_of_ten(exponent + 1))
        exponent++;

    int64 weight = (exponent - scale) >> 2, below = DIGIT_PLACES * weight + scale;

    return (Lead) {below < 0 ? magnitude * power_of_ten(-below) : magnitude / power_of_ten(below),
                   weight};
}

INLINE bool
narrow_magnitude(Wide wide, int64 *magnitude)
{
    *magnitude = (int64) (wide.value < 0 ? -wide.value : wide.value);
    return wide.value >= -PG_INT64_MAX && wide.value <= PG_INT64_MAX;
}

/* The scale comes from a guess at the quotient's weight, which must be PostgreSQL's own guess. */
void
jit_decimal_divide(DECIMAL_PARAMS(a), DECIMAL_PARAMS(b), Decimal *out)
{
    Wide a, b;
    int64 dividend, divisor;

    *out = uncovered;
    if (!widen_decimal(DECIMAL(a), &a) || !widen_decimal(DECIMAL(b), &b) ||
        !narrow_magnitude(a, &dividend) || !narrow_magnitude(b, &divisor) || divisor == 0)
        return;

    Lead top = lead_of(dividend, a.scale), bottom = lead_of(divisor, b.scale);
    int64 weight = top.weight - bottom.weight - (top.digit <= bottom.digit);
    int64 scale = Max(QUOTIENT_PLACES - DIGIT_PLACES * weight, Max(a.scale, b.scale));
    int128 shifted = dividend;

    if (scale > SHORT_SCALE_MAX || !shift_left(&shifted, scale - a.scale + b.scale))
        return;

    int128 quotient = divide(shifted, divisor);

    quotient += 2 * (shifted - quotient * divisor) >= divisor;
    *out = decimal_of_wide((Wide) {(a.value < 0) != (b.value < 0) ? -quotient : quotient, scale});
}
