/*
 * Adds to the digits of PostgreSQL's own numeric sums, and reads their totals.
 *
 * A value for which PostgreSQL would carry or take more digits is left to it. So a state allocates
 * what it would without us, and a hashed aggregation starts to spill at the same group.
 */
#include "aggregate.h"

#include "utils/fmgrprotos.h"

#define MOST_UNCARRIED (DIGIT_BASE - 1)
/* So many of these fit in a subtotal. */
#define SUBTOTAL_INPUT_LIMIT (UINT64CONST(1) << 49)
#define INVERSE_OF_FIVE UINT64CONST(0xcccccccccccccccd)
#define WIDE_DIGITS 38

/* The decimal places that its digits reach. Negative if they end before the units. */
INLINE int64
places_of(const DigitSum *sum)
{
    return (int64) DIGIT_PLACES * (sum->count - sum->weight - 1);
}

/* A magnitude without the zeros that it must have beyond a sum's digits. */
typedef struct Addend
{
    uint128 magnitude;
    int64 scale;
    bool is_negative;
} Addend;

INLINE bool
fit(const DigitSum *sum, Wide value, Addend *addend)
{
    int64 beyond = Max(value.scale - places_of(sum), 0);
    uint128 magnitude = value.value < 0 ? -(uint128) value.value : (uint128) value.value;
    int128 limit = 1;

    if (!sum->has_carry_space || sum->uncarried >= MOST_UNCARRIED || value.scale > sum->scale ||
        beyond > NARROW_DIGITS || (beyond > 0 && magnitude % power_of_ten(beyond) != 0))
        return false;
    *addend = (Addend) {beyond > 0 ? magnitude / power_of_ten(beyond) : magnitude,
                        value.scale - beyond, value.value < 0};

    /* The first digit is only for carries. */
    int64 places = (int64) DIGIT_PLACES * sum->weight + addend->scale;

    if (places <= NARROW_DIGITS)
        return addend->magnitude < (uint64) power_of_ten(places);
    return !shift_left(&limit, places) || addend->magnitude < (uint128) limit;
}

INLINE void
add(DigitSum *sum, Addend addend)
{
    int32 *digits = addend.is_negative ? sum->negative : sum->positive;
    int64 shift = places_of(sum) - addend.scale;
    int64 index = sum->count - 1 - shift / DIGIT_PLACES;
    uint64 unit = power_of_ten(shift % DIGIT_PLACES);
    uint128 rest = addend.magnitude;

    for (; rest > PG_UINT64_MAX; index--, unit = 1)
    {
        digits[index] += (int32) (rest % (DIGIT_BASE / unit) * unit);
        rest /= DIGIT_BASE / unit;
    }

    uint64 low = (uint64) rest;

    if (unit > 1 && index > 1)
    {
        digits[index--] += (int32) (low % (DIGIT_BASE / unit) * unit);
        low /= DIGIT_BASE / unit;
        unit = 1;
    }
    for (; low != 0 && index > 1; low /= DIGIT_BASE)
        digits[index--] += (int32) (low % DIGIT_BASE);
    if (low != 0)
        digits[index] += (int32) (low * unit);
}

INLINE void
count_inputs(NumericState *state, int64 count, int64 scale)
{
    state->count += count;
    state->sum.uncarried += (int) count;
    if (scale == state->largest_scale)
        state->largest_scale_count += count;
}

/* Moves the subtotal into the digits. */
INLINE void
settle(NumericState *state)
{
    Subtotal subtotal = state->subtotal;

    state->subtotal = (Subtotal) {0};
    if (subtotal.count == 0)
        return;
    for (int sign = 0; sign < 2; sign++)
        if (subtotal.sums[sign] != 0)
            add(&state->sum, (Addend) {subtotal.sums[sign], subtotal.scale - subtotal.zeros, sign});
    count_inputs(state, subtotal.count, subtotal.scale);
}

int64
jit_sum_decimal_wide(Datum datum, DECIMAL_PARAMS(input))
{
    NumericState *state = (NumericState *) datum;
    Addend addend;
    Wide input;

    settle(state);
    if (!widen_decimal(DECIMAL(input), &input) || !fit(&state->sum, input, &addend))
        return UNCOVERED;
    add(&state->sum, addend);
    count_inputs(state, 1, input.scale);
    if (input.scale > NARROW_DIGITS)
        return 0;

    int64 places = (int64) DIGIT_PLACES * state->sum.weight + addend.scale;
    Subtotal *next = &state->subtotal;

    next->scale = (int16) input.scale;
    next->zeros = (int16) (input.scale - addend.scale);
    next->most = (int16) (MOST_UNCARRIED - state->sum.uncarried);
    next->inverse = 1;
    for (int zero = 0; zero < next->zeros; zero++)
        next->inverse *= INVERSE_OF_FIVE;
    /* A quotient that is not exact comes out larger than any that is. */
    next->limit = Min(SUBTOTAL_INPUT_LIMIT, PG_INT64_MAX / (uint64) power_of_ten(next->zeros));
    next->limit = Min(next->limit, (uint64) power_of_ten(Min(places, NARROW_DIGITS)));
    return 0;
}

int64
jit_accumulate_decimal(Datum datum, DECIMAL_PARAMS(input))
{
    NumericState *state = (NumericState *) datum;
    Decimal input = DECIMAL(input);
    Addend plain, squared;

    if (input.scale < 0 || !state->has_squares ||
        !fit(&state->sum, (Wide) {input.low, input.scale}, &plain) ||
        !fit(&state->squares, (Wide) {(int128) input.low * input.low, 2 * input.scale}, &squared))
        return UNCOVERED;
    add(&state->sum, plain);
    add(&state->squares, squared);
    count_inputs(state, 1, input.scale);
    state->squares.uncarried++;
    return 0;
}

int64
jit_accumulate_integer(Datum state, int64 input)
{
    return jit_accumulate_decimal(state, input, 0, 0);
}

/* In the place of numeric_avg_accum, for a state that is read after each input. */
Datum
jit_add_to_numeric_sum(PG_FUNCTION_ARGS)
{
    NumericState *state = (NumericState *) PG_GETARG_POINTER(0);
    Decimal input = PG_ARGISNULL(0) || PG_ARGISNULL(1) ? (Decimal) {.scale = BOXED}
                                                       : open_decimal(PG_GETARG_DATUM(1));
    Addend addend;

    if (input.scale < 0 || input.scale > state->largest_scale ||
        !fit(&state->sum, (Wide) {input.low, input.scale}, &addend))
        return numeric_avg_accum(fcinfo);
    add(&state->sum, addend);
    count_inputs(state, 1, input.scale);
    PG_RETURN_POINTER(state);
}

INLINE NumericState *
settled(FunctionCallInfo fcinfo)
{
    NumericState *state = PG_ARGISNULL(0) ? NULL : (NumericState *) PG_GETARG_POINTER(0);

    if (state != NULL)
        settle(state);
    return state;
}

/* False unless there have been inputs, all finite, and their sum is well within 128 bits. */
static bool
total_of(NumericState *state, Wide *total)
{
    if (state == NULL || state->count == 0 || state->sum.count > 8 ||
        (state->not_finite[0] | state->not_finite[1] | state->not_finite[2]) != 0)
        return false;
    *total = (Wide) {0, state->sum.scale};
    for (int index = 0; index < state->sum.count; index++)
        total->value =
            total->value * DIGIT_BASE + state->sum.positive[index] - state->sum.negative[index];

    int64 missing = total->scale - places_of(&state->sum);

    if (missing >= 0)
        return total->scale <= WIDE_DIGITS && shift_left(&total->value, missing);
    if (missing < -NARROW_DIGITS)
        return false;
    if (total->value == (int64) total->value)
        total->value = (int64) total->value / power_of_ten(-missing);
    else
        total->value /= power_of_ten(-missing);
    return true;
}

Datum
jit_settled_sum(PG_FUNCTION_ARGS)
{
    Wide total;

    return total_of(settled(fcinfo), &total) ? pack_wide(total) : numeric_sum(fcinfo);
}

Datum
jit_settled_avg(PG_FUNCTION_ARGS)
{
    NumericState *state = settled(fcinfo);
    Decimal mean;
    Wide total;

    if (total_of(state, &total))
    {
        Decimal sum = decimal_of_wide(total);

        jit_decimal_divide(DECIMAL_ARGS(sum), state->count, 0, 0, &mean);
        if (mean.scale != UNCOVERED && widen_decimal(mean, &total))
            return pack_wide(total);
    }
    return numeric_avg(fcinfo);
}

/* The subtotal has taken its room before the next carry for granted. */
Datum
jit_settled_accum(PG_FUNCTION_ARGS)
{
    settled(fcinfo);
    return numeric_avg_accum(fcinfo);
}

Datum
jit_settled_serialize(PG_FUNCTION_ARGS)
{
    settled(fcinfo);
    return numeric_avg_serialize(fcinfo);
}
