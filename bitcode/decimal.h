/* numeric as a scaled integer. */
#pragma once

#include "bytes.h"

/*
 * The scale is the display scale, which is part of a numeric's value, and tells the forms apart:
 *
 *   0 to 18        low / 10^scale. `rest` is the numeric that this was read from, or 0.
 *   BOXED          only the numeric in `rest` is known.
 *   WIDE and less  (rest:low) / 10^(WIDE - scale), in 128 bits.
 *   UNCOVERED      the operation is left to PostgreSQL.
 */
typedef struct Decimal
{
    int64 low;
    int64 scale;
    Datum rest;
} Decimal;

#define BOXED (-1)
#define WIDE (-2)
#define NARROW_DIGITS 18

#define DECIMAL_PARAMS(name) int64 name##_low, int64 name##_scale, Datum name##_rest
#define DECIMAL(name) ((Decimal) {name##_low, name##_scale, name##_rest})
#define DECIMAL_ARGS(value) (value).low, (value).scale, (value).rest

/*
 * The stored form, which numeric.c keeps private but pg_upgrade keeps fixed: a header of one or
 * two 16-bit words, then digits to the base 10000. The weight is the first digit's exponent.
 */
#define FORM_MASK 0xC000
#define FORM_NEGATIVE 0x4000
#define FORM_SHORT 0x8000
#define FORM_SPECIAL 0xC000
#define LONG_SCALE_MASK 0x3FFF
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_SCALE_MAX 63
#define SHORT_WEIGHT_MASK 0x7F
#define DIGIT_BASE 10000
#define DIGIT_PLACES 4

INLINE uint16
half_word(const char *at)
{
    uint16 word;

    memcpy(&word, at, sizeof word);
    return word;
}

INLINE int64
short_scale(uint16 header)
{
    return header >> SHORT_SCALE_SHIFT & SHORT_SCALE_MAX;
}

INLINE int64
short_weight(uint16 header)
{
    return (int64) ((uint64) header << 57) >> 57;
}

/* From 10^-3. A negative power is the inverse of that of five, modulo 2^64: see open_decimal. */
static const uint64 powers_of_ten[] = {0x1cac083126e978d5,
                                       0x8f5c28f5c28f5c29,
                                       0xcccccccccccccccd,
                                       1,
                                       10,
                                       100,
                                       1000,
                                       10000,
                                       100000,
                                       1000000,
                                       10000000,
                                       100000000,
                                       1000000000,
                                       10000000000,
                                       100000000000,
                                       1000000000000,
                                       10000000000000,
                                       100000000000000,
                                       1000000000000000,
                                       10000000000000000,
                                       100000000000000000,
                                       1000000000000000000};

INLINE int64
power_of_ten(int64 exponent)
{
    return (int64) powers_of_ten[exponent + DIGIT_PLACES - 1];
}

/* No branch here depends on how many digits there are, which varies from row to row. */
INLINE Decimal
open_decimal(Datum datum)
{
    const uint64 alternate = 0x0000FFFF0000FFFF;
    Bytes bytes;

    if (unlikely(!in_place(datum, &bytes)))
        return (Decimal) {0, BOXED, datum};

    uint16 header = half_word(bytes.start);
    size_t count = bytes.size / 2 - 1;
    int64 scale = short_scale(header);
    int64 places = DIGIT_PLACES * (short_weight(header) + 1) + scale;
    int64 exponent = places - DIGIT_PLACES * (int64) count;

    if (unlikely(((header & FORM_MASK) != FORM_SHORT) | (count > 4) | (scale > NARROW_DIGITS) |
                 (places > NARROW_DIGITS) | (exponent <= -DIGIT_PLACES)))
        return (Decimal) {0, BOXED, datum};

    uint64 digits = last_bytes(bytes.start + bytes.size, 2 * count);
    uint64 pairs = (digits & alternate) * DIGIT_BASE + (digits >> 16 & alternate);
    uint64 value = (uint64) (uint32) pairs * DIGIT_BASE * DIGIT_BASE + (pairs >> 32);

    /* The last digit may have zeros beyond the scale. An exact division is a multiplication. */
    value = (value >> Max(-exponent, 0)) * (uint64) power_of_ten(exponent);
    return (Decimal) {(int64) (header & SHORT_NEGATIVE ? -value : value), scale, datum};
}

/* Gives both the larger scale, if they are narrow and stay so. */
INLINE bool
align_scales(Decimal a, Decimal b, int64 *left, int64 *right)
{
    int64 scale = Max(a.scale, b.scale);

    if (unlikely((a.scale | b.scale) < 0))
        return false;
    return likely(!__builtin_mul_overflow(a.low, power_of_ten(scale - a.scale), left) &&
                  !__builtin_mul_overflow(b.low, power_of_ten(scale - b.scale), right));
}

typedef enum Operation
{
    ADD,
    SUBTRACT,
    MULTIPLY,
    /* Of the first operand. */
    MAGNITUDE,
    /* As a narrow decimal: negative, zero or positive. */
    COMPARE
} Operation;

extern void jit_decimal_wide(int64 operation, DECIMAL_PARAMS(a), DECIMAL_PARAMS(b), Decimal *out);

/* With a result of its own, so that the caller's can stay in registers. */
INLINE Decimal
in_128_bits(Operation operation, Decimal a, Decimal b)
{
    Decimal result;

    jit_decimal_wide(operation, DECIMAL_ARGS(a), DECIMAL_ARGS(b), &result);
    return result;
}

INLINE int64
decimal_order(Decimal a, Decimal b)
{
    int64 left, right;

    if (align_scales(a, b, &left, &right))
        return ORDER(left, right);

    Decimal order = in_128_bits(COMPARE, a, b);

    return order.scale == UNCOVERED ? UNCOVERED : order.low;
}

/* Any decimal that is neither special nor huge. */
typedef struct Wide
{
    int128 value;
    int64 scale;
} Wide;

INLINE Decimal
decimal_of_wide(Wide wide)
{
    if (wide.scale <= NARROW_DIGITS && wide.value == (int64) wide.value)
        return (Decimal) {(int64) wide.value, wide.scale, 0};
    return (Decimal) {(int64) wide.value, WIDE - wide.scale, (Datum) (wide.value >> 64)};
}

extern bool read_wide(Datum datum, Wide *wide);
extern bool align_wide(Wide *a, Wide *b);
extern Datum pack_scaled(int128 value, int64 scale);

/* These are inline since a call would pass their structs in memory, and stall on reading them. */
INLINE Datum
pack_wide(Wide wide)
{
    return pack_scaled(wide.value, wide.scale);
}

INLINE bool
shift_left(int128 *value, int64 places)
{
    for (; places > 0 && *value != 0; places -= NARROW_DIGITS)
        if (__builtin_mul_overflow(*value, power_of_ten(Min(places, NARROW_DIGITS)), value))
            return false;
    return true;
}

INLINE bool
widen_decimal(Decimal decimal, Wide *wide)
{
    if (decimal.scale == BOXED)
        return read_wide(decimal.rest, wide);
    if (decimal.scale >= 0)
        *wide = (Wide) {decimal.low, decimal.scale};
    else
        *wide = (Wide) {(int128) ((uint128) decimal.rest << 64 | (uint64) decimal.low),
                        WIDE - decimal.scale};
    return true;
}

extern int64 jit_decimal_text(DECIMAL_PARAMS(a));
extern Decimal jit_read_number(Bytes string);
extern int64 jit_decimal_int8(DECIMAL_PARAMS(a));
extern int64 jit_decimal_int4(DECIMAL_PARAMS(a));
extern int64 jit_decimal_float8(DECIMAL_PARAMS(a));
extern void jit_decimal_divide(DECIMAL_PARAMS(a), DECIMAL_PARAMS(b), Decimal *out);
