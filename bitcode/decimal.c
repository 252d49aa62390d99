/* numeric in 64 bits. */
#include "decimal.h"

#include <float.h>

static const Decimal zero = {0, 0, 0};

void
jit_decimal_open(Datum datum, Datum is_null, Decimal *out)
{
    *out = is_null ? (Decimal) {0, BOXED, 0} : open_decimal(datum);
}

void
jit_decimal_wrap(Datum datum, Decimal *out)
{
    *out = (Decimal) {0, BOXED, datum};
}

void
jit_decimal_of_integer(int64 value, Decimal *out)
{
    *out = (Decimal) {value, 0, 0};
}

/* Both operands are exact, so the quotient is the nearest float, as it is when text is read. */
int64
jit_decimal_float8(DECIMAL_PARAMS(a))
{
    const int64 most_exact = INT64CONST(1) << DBL_MANT_DIG;

    (void) a_rest;
    if (a_scale < 0 || a_low < -most_exact || a_low > most_exact)
        return UNCOVERED;
    return (int64) Float8GetDatum((double) a_low / (double) power_of_ten(a_scale));
}

int64
jit_decimal_order(DECIMAL_PARAMS(a), DECIMAL_PARAMS(b))
{
    return decimal_order(DECIMAL(a), DECIMAL(b));
}

INLINE Decimal
add(Operation operation, Decimal a, Decimal b)
{
    int64 left, right, result;

    if (align_scales(a, b, &left, &right) &&
        likely(operation == ADD ? !__builtin_add_overflow(left, right, &result)
                                : !__builtin_sub_overflow(left, right, &result)))
        return (Decimal) {result, Max(a.scale, b.scale), 0};
    return in_128_bits(operation, a, b);
}

void
jit_decimal_add(DECIMAL_PARAMS(a), DECIMAL_PARAMS(b), Decimal *out)
{
    *out = add(ADD, DECIMAL(a), DECIMAL(b));
}

void
jit_decimal_subtract(DECIMAL_PARAMS(a), DECIMAL_PARAMS(b), Decimal *out)
{
    *out = add(SUBTRACT, DECIMAL(a), DECIMAL(b));
}

void
jit_decimal_multiply(DECIMAL_PARAMS(a), DECIMAL_PARAMS(b), Decimal *out)
{
    int64 product;

    if (likely((a_scale | b_scale) >= 0 && a_scale + b_scale <= NARROW_DIGITS &&
               !__builtin_mul_overflow(a_low, b_low, &product)))
        *out = (Decimal) {product, a_scale + b_scale, 0};
    else
        *out = in_128_bits(MULTIPLY, DECIMAL(a), DECIMAL(b));
}

void
jit_decimal_negate(DECIMAL_PARAMS(a), Decimal *out)
{
    *out = add(SUBTRACT, zero, DECIMAL(a));
}

void
jit_decimal_abs(DECIMAL_PARAMS(a), Decimal *out)
{
    if (likely(a_scale >= 0 && a_low != PG_INT64_MIN))
        *out = (Decimal) {a_low < 0 ? -a_low : a_low, a_scale, 0};
    else
        *out = in_128_bits(MAGNITUDE, DECIMAL(a), zero);
}
