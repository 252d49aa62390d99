/* The proof that we know the server's aggregate states. */
#include "aggregate.h"

#include "catalog/pg_type_d.h"
#include "nodes/execnodes.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"

/* Calls a transition function as an aggregate would, in the current memory context. */
static Datum
advance(PGFunction transition, Datum state, Datum input)
{
    ExprContext context = {.ecxt_per_tuple_memory = CurrentMemoryContext};
    AggState node = {.ss.ps.type = T_AggState, .curaggcontext = &context};

    LOCAL_FCINFO(call, 2);
    InitFunctionCallInfoData(*call, NULL, 2, InvalidOid, (Node *) &node, NULL);
    call->args[0] = (NullableDatum) {.value = state, .isnull = state == 0};
    call->args[1] = (NullableDatum) {.value = input};
    return transition(call);
}

static Datum
float_state(void)
{
    Datum zeros[3] = {0};

    return (Datum) construct_array(zeros, 3, FLOAT8OID, sizeof(double), true, TYPALIGN_DOUBLE);
}

/* For a state that has had -12345.67. Nothing is read through a pointer before this holds. */
static bool
looks_as_expected(const NumericState *state)
{
    return state->has_squares && state->memory == CurrentMemoryContext && state->count == 1 &&
           state->sum.count == 4 && state->sum.weight == 2 && state->sum.scale == 2 &&
           state->sum.uncarried == 1 && state->sum.has_carry_space && state->squares.scale == 4 &&
           state->largest_scale == 2 && state->largest_scale_count == 1;
}

static bool
same_sum(DigitSum a, DigitSum b)
{
    size_t size = a.count * sizeof(int32);

    return a.count == b.count && a.weight == b.weight && a.uncarried == b.uncarried &&
           memcmp(a.positive, b.positive, size) == 0 && memcmp(a.negative, b.negative, size) == 0;
}

static bool
same_state(NumericState *theirs, const NumericState *ours)
{
    bool is_same = theirs->count == ours->count && same_sum(theirs->sum, ours->sum) &&
                   theirs->largest_scale_count == ours->largest_scale_count &&
                   same_sum(theirs->squares, ours->squares);

    advance(numeric_accum, (Datum) theirs,
            DirectFunctionCall1(float8_numeric, Float8GetDatum(__builtin_nan(""))));
    return is_same && theirs->not_finite[0] == 1;
}

static bool
intervals_match(void)
{
#if PG_VERSION_NUM >= 170000
    Interval span = {.time = 5, .day = 6, .month = 7};
    const IntervalState *state = (IntervalState *) advance(interval_avg_accum, 0, (Datum) &span);

    return state->count == 1 && memcmp(&state->sum, &span, sizeof span) == 0;
#else
    return true;
#endif
}

/* Advances states both ways and compares. This fails if the server's private structs have changed.
 */
static bool
states_match(void)
{
    const int inputs = 12;
    Datum integers[2], numerics[2];
    bool match = true;

    for (int side = 0; side < 2; side++)
    {
        integers[side] = advance(int4_accum, 0, Int32GetDatum(-7));
        numerics[side] = advance(numeric_accum, 0, pack_wide((Wide) {-1234567, 2}));
    }
    if (!looks_as_expected((NumericState *) numerics[1]))
        return false;
    for (int input = 1; input <= inputs; input++)
    {
        advance(int4_accum, integers[0], Int32GetDatum(input));
        jit_sum_integer(integers[1], input);
        advance(numeric_accum, numerics[0], pack_wide((Wide) {input * 4321 - 9999, 2}));
        match &= jit_accumulate_decimal(numerics[1], input * 4321 - 9999, 2, 0) != UNCOVERED;
    }

    const IntegerState *theirs = (IntegerState *) integers[0], *ours = (IntegerState *) integers[1];

    return match && ours->count == inputs + 1 && ours->count == theirs->count &&
           ours->sum == theirs->sum && ours->squares == theirs->squares &&
           same_state((NumericState *) numerics[0], (NumericState *) numerics[1]);
}

bool
jit_has_known_states(void)
{
    static int verdict = -1;

    if (verdict < 0)
        verdict = states_match() && intervals_match();
    return verdict;
}

/* Likewise. This fails if the server's compiler has fused other operations than we have. */
static bool
moments_match(void)
{
    Datum theirs = advance(float8_accum, float_state(), Float8GetDatum(1e6));
    Datum ours = advance(float8_accum, float_state(), Float8GetDatum(1e6));

    for (int input = 1; input <= 12; input++)
    {
        Datum inexact = Float8GetDatum(1e6 + input / 7.0);

        advance(float8_accum, theirs, inexact);
        if (jit_accumulate_float8(ours, inexact) == UNCOVERED)
            return false;
    }
    return memcmp((void *) theirs, (void *) ours, VARSIZE(theirs)) == 0;
}

bool
jit_has_known_moments(void)
{
    static int verdict = -1;

    if (verdict < 0)
        verdict = moments_match();
    return verdict;
}
