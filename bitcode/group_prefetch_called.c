/* Fetches the groups that are about to be needed into the cache. Nothing here has any other effect.
 */
#include "group.h"

#include "catalog/pg_type_d.h"

/* How many entries before the one that is read each stage of prefetching works. */
#define LEAD 12

INLINE AggStatePerGroup
states_in(Grouper *grouper, TupleHashEntry entry)
{
    return (grouper->set != NULL ? states_of : states_before)(grouper->node, entry);
}

INLINE void
prefetch_states_by_reference(AggState *node, AggStatePerGroup states)
{
    for (int index = 0; index < node->numtrans; index++)
    {
        AggStatePerTrans transition = &node->pertrans[index];

        if (!transition->transtypeByVal || transition->aggtranstype == INTERNALOID)
        {
            __builtin_prefetch((const char *) states[index].transValue);
            __builtin_prefetch((const char *) states[index].transValue + 96);
        }
    }
}

/* Each pass starts loads that do not depend on each other, and so overlap. */
Datum
jit_prefetch_states(Datum address)
{
    Grouper *grouper = (Grouper *) address;
    tuplehash_hash *table = table_of_groups(grouper);
    AggStatePerGroup found[lengthof(grouper->guesses)];
    int count = 0;

    for (uint32 guess = 0; guess < grouper->guess_count; guess++)
    {
        uint32 hash = grouper->guesses[guess];

        for (uint32 distance = 0; distance < 16; distance++)
        {
            TupleHashEntry entry = &table->data[(hash + distance) & table->sizemask];

            if (entry->status == tuplehash_SH_EMPTY)
                break;
            if (entry->hash == hash)
            {
                __builtin_prefetch((const char *) entry->firstTuple + 16);
                __builtin_prefetch(found[count++] = states_in(grouper, entry));
                break;
            }
        }
    }
    for (int index = 0; index < count; index++)
        prefetch_states_by_reference(grouper->node, found[index]);
    grouper->guess_count = 0;
    return 0;
}

/* For a node that is returning its groups, from the end of its table to the start. */
Datum
jit_prefetch_next_groups(Datum address)
{
    AggState *node = (AggState *) address;

    if (!node->table_filled || node->agg_done)
        return 0;

    AggStatePerHash set = &node->perhash[node->current_set];
    tuplehash_hash *table = set->hashtable->hashtab;

    /* A call passes two entries on average. */
    for (uint32 step = 0; step < 3; step++)
    {
        TupleHashEntry far = &table->data[(set->hashiter.cur - 2 * LEAD - step) & table->sizemask];
        TupleHashEntry near = &table->data[(set->hashiter.cur - LEAD - step) & table->sizemask];

        if (far->status != tuplehash_SH_EMPTY)
        {
            __builtin_prefetch(far->firstTuple);
            __builtin_prefetch(states_of(node, far));
        }
        if (near->status != tuplehash_SH_EMPTY)
            prefetch_states_by_reference(node, states_of(node, near));
    }
    return 0;
}
