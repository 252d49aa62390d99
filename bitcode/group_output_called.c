/* Stands in for a hashed Agg node with one grouping set, once that has returned its first group. */
#include "group.h"

#include "utils/expandeddatum.h"

/* Fewer groups are not worth setting anything up. */
#define FEWEST_GROUPS 128
/* A numeric sum and its digits, which were allocated right after it. */
#define SUM_WITH_DIGITS 352

/* For the entries before this one: the states of the next few, and the tuples of those beyond. */
static pg_noinline void
prefetch_entries(AggState *node, const tuplehash_hash *table, uint32 place, bool has_references)
{
    for (uint32 distance = 2 * BURST; distance < 3 * BURST; distance++)
    {
        TupleHashEntry entry = &table->data[(place - distance) & table->sizemask];

        /* An empty entry has any address, which is no harm to a prefetch. */
        prefetch_tuple(entry->firstTuple);
        __builtin_prefetch(states_of(node, entry));
    }
    for (uint32 distance = BURST; has_references && distance < 2 * BURST; distance++)
    {
        TupleHashEntry entry = &table->data[(place - distance) & table->sizemask];

        if (entry->status != tuplehash_SH_EMPTY)
            prefetch_states_by_reference(node, states_of(node, entry), SUM_WITH_DIGITS);
    }
}

/* The node returns its groups from the end of its table to the start. */
INLINE TupleHashEntry
next_entry(AggState *node, bool has_references)
{
    tuplehash_hash *table = node->perhash->hashtable->hashtab;
    tuplehash_iterator *place = &node->perhash->hashiter;

    while (!place->done)
    {
        TupleHashEntry entry = &table->data[place->cur];

        if (place->cur % BURST == 0)
            prefetch_entries(node, table, place->cur, has_references);
        place->cur = (place->cur - 1) & table->sizemask;
        place->done = place->cur == (place->end & table->sizemask);
        if (entry->status != tuplehash_SH_EMPTY)
            return entry;
    }
    return NULL;
}

INLINE NullableDatum
result_of(AggState *node, AggStatePerAgg aggregate, const AggStatePerGroupData *states)
{
    AggStatePerTrans transition = &node->pertrans[aggregate->transno];
    NullableDatum state = {states[aggregate->transno].transValue,
                           states[aggregate->transno].transValueIsNull};
    bool is_partial = DO_AGGSPLIT_SKIPFINAL(node->aggsplit);
    FmgrInfo *function = is_partial ? &transition->serialfn : &aggregate->finalfn;
    int count = is_partial ? 1 : aggregate->numFinalArgs;

    state.value = MakeExpandedObjectReadOnly(state.value, state.isnull, transition->transtypeLen);
    if (!OidIsValid(is_partial ? transition->serialfn_oid : aggregate->finalfn_oid))
        return state;
    if (function->fn_strict && (state.isnull || count > 1))
        return (NullableDatum) {.isnull = true};

    LOCAL_FCINFO(call, FUNC_MAX_ARGS);
    InitFunctionCallInfoData(*call, function, (short) count,
                             is_partial ? InvalidOid : transition->aggCollation, (Node *) node,
                             NULL);
    call->args[0] = state;
    for (int index = 1; index < count; index++)
        call->args[index] = (NullableDatum) {.isnull = true};
    node->curperagg = is_partial ? NULL : aggregate;

    Datum result = FunctionCallInvoke(call);

    node->curperagg = NULL;
    return (NullableDatum) {
        MakeExpandedObjectReadOnly(result, call->isnull, aggregate->resulttypeLen), call->isnull};
}

/* Puts a group's columns and results where HAVING and the projection look for them. */
INLINE void
finish_group(Grouper *grouper, TupleHashEntry entry)
{
    AggState *node = grouper->node;
    ExprContext *context = node->ss.ps.ps_ExprContext;
    TupleTableSlot *row = node->ss.ss_ScanTupleSlot, *stored = grouper->row;

    reset_row_memory(context);
    deform_row(grouper->former, entry->firstTuple, grouper->former->count, stored->tts_values,
               stored->tts_isnull);
    /* The node has filled the slot for an earlier group, with NULL in each other column. */
    for (int index = 0; index < grouper->former->count; index++)
    {
        int column = grouper->set->hashGrpColIdxInput[index] - 1;

        row->tts_values[column] = stored->tts_values[index];
        row->tts_isnull[column] = stored->tts_isnull[index];
    }

    MemoryContext before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

    for (int index = 0; index < node->numaggs; index++)
    {
        NullableDatum result = result_of(node, &node->peragg[index], states_of(node, entry));

        context->ecxt_aggvalues[index] = result.value;
        context->ecxt_aggnulls[index] = result.isnull;
    }
    MemoryContextSwitchTo(before);
}

TupleTableSlot *
jit_next_group(StandIn *self)
{
    AggState *node = (AggState *) self->node;
    TupleTableSlot *row = node->ss.ss_ScanTupleSlot;

    if (!node->table_filled || node->agg_done || TTS_EMPTY(row) || TTS_SHOULDFREE(row) ||
        (self->state == NULL && node->hash_ngroups_current < FEWEST_GROUPS))
        return self->own(self->node);
    if (self->state == NULL)
        self->state = jit_new_grouper(node, 0, NULL);

    bool has_references = false;

    for (int index = 0; index < node->numtrans; index++)
        has_references |= is_reference(&node->pertrans[index]);
    for (;;)
    {
        CHECK_FOR_INTERRUPTS();

        TupleHashEntry entry = next_entry(node, has_references);

        if (entry == NULL)
        {
            if (!jit_groups_by_c_functions(node) || jit_refill_groups(self->state) == 0)
                return self->own(self->node);
            continue;
        }
        self->rows++;
        finish_group(self->state, entry);
        if (ExecQual(node->ss.ps.qual, node->ss.ps.ps_ExprContext))
            return ExecProject(node->ss.ps.ps_ProjInfo);
        InstrCountFiltered1(node, 1);
    }
}
