/* Aggregate transitions. Neither the state nor the input is NULL. */
#include "aggregate.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "utils/array.h"
#include "utils/memutils.h"

/* CREATE AGGREGATE can give a state any array to start from. */
INLINE void *
elements(Datum state, int count, Oid type)
{
    ArrayType *array = (ArrayType *) DatumGetPointer(state);
    bool fits = VARATT_IS_4B_U(array) && ARR_NDIM(array) == 1 && !ARR_HASNULL(array) &&
                ARR_ELEMTYPE(array) == type && ARR_DIMS(array)[0] == count;

    return likely(fits) ? (char *) array + ARR_OVERHEAD_NONULLS(1) : NULL;
}

int64
jit_average_integer(Datum state, int64 input)
{
    int64 *count_and_sum = elements(state, 2, INT8OID);

    if (count_and_sum == NULL)
        return UNCOVERED;
    count_and_sum[0]++;
    count_and_sum[1] += input;
    return 0;
}

int64
jit_sum_integer(Datum datum, int64 input)
{
    IntegerState *state = (IntegerState *) datum;

    if (state->has_squares)
        state->squares += (int128) input * input;
    state->sum += input;
    state->count++;
    return 0;
}

/* The update of Youngs and Cramer. To be bit-identical, it must round where PostgreSQL's does. */
INLINE int64
accumulate(Datum state, double input)
{
    double *moments = elements(state, 3, FLOAT8OID);

    if (moments == NULL)
        return UNCOVERED;

    double before = moments[0];
    double count = before + 1;
    double sum = moments[1] + input;
#ifdef __aarch64__
    /* Every such processor can do this with one rounding, and compilers make use of that. */
    double excess = fma(input, count, -sum);
#else
    double excess = input * count - sum;
#endif
    double deviations = moments[2] + excess * excess / (count * before);

    /* The first input divides by zero, and so goes the way of infinities and NaN. */
    if (unlikely(!(before > 0 && isfinite(sum) && isfinite(deviations))))
        return UNCOVERED;
    moments[0] = count;
    moments[1] = sum;
    moments[2] = deviations;
    return 0;
}

int64
jit_accumulate_float8(Datum state, Datum input)
{
    return accumulate(state, DatumGetFloat8(input));
}

int64
jit_accumulate_float4(Datum state, Datum input)
{
    return accumulate(state, DatumGetFloat4(input));
}

int64
jit_sum_decimal(Datum state, DECIMAL_PARAMS(input))
{
    Subtotal *subtotal = &((NumericState *) state)->subtotal;
    uint64 magnitude = input_low < 0 ? -(uint64) input_low : (uint64) input_low;
    uint64 quotient = __builtin_rotateright64(magnitude * subtotal->inverse, subtotal->zeros);

    if (unlikely(input_scale != subtotal->scale || quotient >= subtotal->limit ||
                 subtotal->count == subtotal->most))
        return jit_sum_decimal_wide(state, DECIMAL_ARGS(DECIMAL(input)));
    subtotal->sums[input_low < 0] += quotient;
    subtotal->count++;
    return 0;
}

/*
 * On a tie the input wins, and its scale may differ. A state that wins comes back with a long
 * header, which pg_column_size shows, so one with a short header is left to PostgreSQL.
 */
INLINE int64
stay(Datum state, int64 order)
{
    return order > 0 && VARATT_IS_4B_U(DatumGetPointer(state)) ? 0 : UNCOVERED;
}

int64
jit_stay_above(Datum state, DECIMAL_PARAMS(input))
{
    return stay(state, decimal_order(open_decimal(state), DECIMAL(input)));
}

int64
jit_stay_below(Datum state, DECIMAL_PARAMS(input))
{
    return stay(state, decimal_order(DECIMAL(input), open_decimal(state)));
}

INLINE int64
stay_as_text(Datum first, Datum second)
{
    return jit_text_order(first, second) > 0 ? 0 : UNCOVERED;
}

int64
jit_text_stays_above(Datum state, Datum input)
{
    return stay_as_text(state, input);
}

int64
jit_text_stays_below(Datum state, Datum input)
{
    return stay_as_text(input, state);
}

/* An infinity has the most or the least months that there can be, and so is not covered. */
INLINE bool
add_to_interval(Interval *sum, Datum input)
{
    const Interval *span = (Interval *) input;
    const int32 most_months = 1 << 30;
    Interval total;

    if (span->month > most_months || span->month < -most_months ||
        __builtin_add_overflow(sum->month, span->month, &total.month) ||
        __builtin_add_overflow(sum->day, span->day, &total.day) ||
        __builtin_add_overflow(sum->time, span->time, &total.time) || total.month > most_months ||
        total.month < -most_months)
        return false;
    *sum = total;
    return true;
}

/* PostgreSQL makes a new state before it frees the old, which tells on when groups spill. */
INLINE int64
as_if_replaced(Datum state, size_t size)
{
    pfree(MemoryContextAlloc(GetMemoryChunkContext(DatumGetPointer(state)), size));
    return 0;
}

int64
jit_sum_interval(Datum state, Datum input)
{
    return PG_VERSION_NUM < 170000 && add_to_interval((Interval *) state, input)
               ? as_if_replaced(state, sizeof(Interval))
               : UNCOVERED;
}

int64
jit_average_interval(Datum state, Datum input)
{
#if PG_VERSION_NUM >= 170000
    if (!add_to_interval(&((IntervalState *) state)->sum, input))
        return UNCOVERED;
    ((IntervalState *) state)->count++;
    return 0;
#else
    Interval *sum_and_count = elements(state, 2, INTERVALOID);

    if (sum_and_count == NULL || !add_to_interval(sum_and_count, input))
        return UNCOVERED;
    sum_and_count[1].time++;
    return as_if_replaced(state, VARSIZE(state));
#endif
}
