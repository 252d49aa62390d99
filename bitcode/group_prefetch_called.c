/* Fetches the groups that are about to be needed into the cache. Nothing here has any other effect.
 */
#include "aggregate.h"
#include "group.h"

INLINE AggStatePerGroup
states_in(Grouper *grouper, TupleHashEntry entry)
{
    /* The counts of a set operation lie beside the tuple. */
    if (grouper->node == NULL)
        return (AggStatePerGroup) ((char *) entry->firstTuple +
                                   (PG_VERSION_NUM >= 180000 ? -16 : 48));
    return (grouper->set != NULL ? states_of : states_before)(grouper->node, entry);
}

/* Only notes the row's hash. */
Datum
jit_prefetch_group(Datum address)
{
    Grouper *grouper = (Grouper *) address;
    uint32 hash;

    if (grouper->guess_count < lengthof(grouper->guesses) && hash_row(grouper, false, &hash))
        grouper->guesses[grouper->guess_count++] = hash;
    return 0;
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
        __builtin_prefetch(&table->data[grouper->guesses[guess] & table->sizemask]);
        __builtin_prefetch(&table->data[grouper->guesses[guess] & table->sizemask] + 2);
    }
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
                prefetch_tuple(&entry->firstTuple->t_infomask);
                __builtin_prefetch(found[count++] = states_in(grouper, entry));
                break;
            }
        }
    }
    for (int index = 0; index < count && grouper->node != NULL; index++)
        prefetch_states_by_reference(grouper->node, found[index],
                                     offsetof(NumericState, subtotal) + sizeof(Subtotal));
    grouper->guess_count = 0;
    return 0;
}
