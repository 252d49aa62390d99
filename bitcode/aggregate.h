/*
 * PostgreSQL's own aggregate states, which we advance in place. So tiers can take turns on one,
 * and spilling, partial aggregation and final functions need not know of us.
 *
 * numeric.c keeps these structs private. jit_states_match() tries them before any is used.
 */
#pragma once

#include "decimal.h"

/* Int128AggState */
typedef struct IntegerState
{
    bool has_squares;
    int64 count;
    int128 sum;
    int128 squares;
} IntegerState;

/* Inputs that have been counted and summed, but not yet handed to PostgreSQL. */
typedef struct Subtotal
{
    int128 sum;
    int64 scale;
    int64 count;
    /* How many of them had a smaller scale. A serialised state says how many had the largest. */
    int64 coarser;
} Subtotal;

/*
 * The start of a NumericAggState. sum and avg never use its sum of squares, which stays zero,
 * and that is where the subtotal lives. The functions that read the state settle it first.
 */
typedef struct NumericState
{
    bool has_squares;
    MemoryContext memory;
    int64 count;
    char sum[40];
    Subtotal subtotal;
    int largest_scale;
    int64 largest_scale_count;
} NumericState;

extern int64 jit_sum_integer(Datum state, int64 input);
extern int64 jit_accumulate_float8(Datum state, Datum input);
extern int64 jit_sum_decimal_wide(Datum state, DECIMAL_PARAMS(input));
