/* The rare paths of numeric sums, and the proof that we know the server's aggregate states. */
#include "aggregate.h"

#include "catalog/pg_type_d.h"
#include "nodes/execnodes.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"

/* Leaves room for the additions that jit_sum_decimal does not check. */
#define LARGEST_SUBTOTAL ((int128) 1 << 125)

int64
jit_sum_decimal_wide(Datum state, DECIMAL_PARAMS(input))
{
    Subtotal *subtotal = &((NumericState *) state)->subtotal;
    Wide sum = {subtotal->sum, subtotal->scale}, input;

    if (!widen_decimal(DECIMAL(input), &input))
        return UNCOVERED;

    int64 coarser =
        input.scale > sum.scale ? subtotal->count : subtotal->coarser + (input.scale < sum.scale);

    if (!align_wide(&sum, &input) || __builtin_add_overflow(sum.value, input.value, &sum.value) ||
        sum.value > LARGEST_SUBTOTAL || sum.value < -LARGEST_SUBTOTAL)
        return UNCOVERED;
    *subtotal = (Subtotal) {sum.value, sum.scale, subtotal->count + 1, coarser};
    return 0;
}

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

/* Hands the subtotal over as one input, which counts for all that went into it. */
static FunctionCallInfo
settled(FunctionCallInfo fcinfo)
{
    NumericState *state = PG_ARGISNULL(0) ? NULL : (NumericState *) PG_GETARG_POINTER(0);

    if (state != NULL && state->subtotal.count > 0)
    {
        Subtotal subtotal = state->subtotal;

        state->subtotal = (Subtotal) {0};
        advance(numeric_avg_accum, (Datum) state, pack_wide((Wide) {subtotal.sum, subtotal.scale}));
        state->count += subtotal.count - 1;
        if (state->largest_scale == subtotal.scale)
            state->largest_scale_count += subtotal.count - subtotal.coarser - 1;
    }
    return fcinfo;
}

Datum
jit_settled_sum(PG_FUNCTION_ARGS)
{
    return numeric_sum(settled(fcinfo));
}

Datum
jit_settled_avg(PG_FUNCTION_ARGS)
{
    return numeric_avg(settled(fcinfo));
}

Datum
jit_settled_serialize(PG_FUNCTION_ARGS)
{
    return numeric_avg_serialize(settled(fcinfo));
}

static Datum
float_state(void)
{
    Datum zeros[3] = {0};

    return (Datum) construct_array(zeros, 3, FLOAT8OID, sizeof(double), true, TYPALIGN_DOUBLE);
}

/*
 * Advances states both ways and compares. This fails on a server whose private structs have
 * changed, and on one whose compiler has fused multiplications with additions.
 */
bool
jit_states_match(void)
{
    const int inputs = 12;
    Datum floats[2], integers[2], numerics = 0;
    bool match = true;

    for (int side = 0; side < 2; side++)
    {
        floats[side] = advance(float8_accum, float_state(), Float8GetDatum(1e6));
        integers[side] = advance(int4_accum, 0, Int32GetDatum(-7));
    }
    for (int input = 1; input <= inputs; input++)
    {
        Datum inexact = Float8GetDatum(1e6 + input / 7.0);

        advance(float8_accum, floats[0], inexact);
        match &= jit_accumulate_float8(floats[1], inexact) != UNCOVERED;
        advance(int4_accum, integers[0], Int32GetDatum(input));
        jit_sum_integer(integers[1], input);
        numerics = advance(numeric_avg_accum, numerics, pack_wide((Wide) {input, 1}));
    }

    const IntegerState *theirs = (IntegerState *) integers[0], *ours = (IntegerState *) integers[1];
    const NumericState *state = (NumericState *) numerics;

    return match && memcmp((void *) floats[0], (void *) floats[1], VARSIZE(floats[0])) == 0 &&
           ours->count == inputs + 1 && ours->count == theirs->count && ours->sum == theirs->sum &&
           ours->squares == theirs->squares && state->memory == CurrentMemoryContext &&
           state->count == inputs && state->subtotal.sum == 0 && state->subtotal.scale == 0 &&
           state->subtotal.count == 0 && state->subtotal.coarser == 0 &&
           state->largest_scale == 1 && state->largest_scale_count == inputs;
}
