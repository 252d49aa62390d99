/*
 * PostgreSQL's own aggregate states, which we advance in place. So tiers can take turns on one,
 * and spilling, partial aggregation and final functions need not know of us.
 *
 * numeric.c keeps these structs private. jit_has_known_states() tries them before any is used.
 */
#pragma once

#include "decimal.h"

#include "datatype/timestamp.h"

/* Int128AggState */
typedef struct IntegerState
{
    bool has_squares;
    int64 count;
    int128 sum;
    int128 squares;
} IntegerState;

/* The start of IntervalAggState, from 17 on. */
typedef struct IntervalState
{
    int64 count;
    Interval sum;
} IntervalState;

/* NumericSumAccum: two sums to the base 10000, whose digits are carried only now and then. */
typedef struct DigitSum
{
    int count;
    int weight;
    int scale;
    int uncarried;
    bool has_carry_space;
    int32 *positive;
    int32 *negative;
} DigitSum;

/*
 * Inputs of one scale that have been summed, but are not in the digits yet. Each ends in so many
 * zeros, and is below the limit without them. Multiplying by the inverse and rotating takes them
 * off.
 */
typedef struct Subtotal
{
    /* Of the positive and of the negative ones. */
    uint64 sums[2];
    uint64 limit;
    uint64 inverse;
    int16 scale;
    int16 zeros;
    int16 count;
    int16 most;
} Subtotal;

/* NumericAggState */
typedef struct NumericState
{
    bool has_squares;
    MemoryContext memory;
    int64 count;
    DigitSum sum;
    /* sum and avg have no squares. Each function on their state settles the subtotal first. */
    union
    {
        DigitSum squares;
        Subtotal subtotal;
    };
    int largest_scale;
    int64 largest_scale_count;
    int64 not_finite[3];
} NumericState;

extern int64 jit_sum_integer(Datum state, int64 input);
extern int64 jit_accumulate_float8(Datum state, Datum input);
extern int64 jit_sum_decimal_wide(Datum state, DECIMAL_PARAMS(input));
extern int64 jit_accumulate_decimal(Datum state, DECIMAL_PARAMS(input));

extern bool jit_has_known_states(void);
extern bool jit_has_known_moments(void);
extern Datum jit_add_to_numeric_sum(PG_FUNCTION_ARGS);
extern Datum jit_settled_sum(PG_FUNCTION_ARGS);
extern Datum jit_settled_avg(PG_FUNCTION_ARGS);
