/*
 * Finds and adds the groups of an aggregation, in the Agg node's own hash table. For a node that
 * groups sorted rows, they are in a private table of the same kind.
 *
 * The order in which groups come out follows from their hashes, the order of insertion and each
 * growth of the table, and after a spill also from the memory that they have taken. So we insert
 * with PostgreSQL's function and allocate what it would, and leave it whatever could differ.
 */
#include "group.h"

#include "access/parallel.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

/* A private group that gets no second row is wasted. So beyond the first, groups are earned by
 * repeats, or else tried now and then. */
#define FREE_GROUPS 1024
#define GROUPS_PER_REPEAT 16
#define MISSES_PER_TRY 64

Hashing
jit_hashing_of(Oid function, Oid collation)
{
    bool compares_bytes = collation == DEFAULT_COLLATION_OID || collation == C_COLLATION_OID;

    switch (function)
    {
    case F_HASHINT2:
    case F_HASHINT4:
    case F_HASHINT8:
    case F_HASHENUM:
    case F_TIMESTAMP_HASH:
#ifdef F_HASHDATE
    case F_HASHDATE:
    case F_TIMESTAMPTZ_HASH:
#endif
        return AS_INTEGER;
    case F_HASHTEXT:
        return compares_bytes ? AS_TEXT : BY_FUNCTION;
    case F_HASHBPCHAR:
        return compares_bytes ? AS_PADDED : BY_FUNCTION;
    case F_UUID_HASH:
        return AS_BYTES;
    case F_HASH_NUMERIC:
        return AS_NUMERIC;
    default:
        return BY_FUNCTION;
    }
}

Grouper *
jit_new_bare_grouper(EState *executor, TupleDesc type, int key_count)
{
    MemoryContext memory = executor->es_query_cxt;
    MemoryContext before = MemoryContextSwitchTo(memory);
    Grouper *grouper = palloc0(offsetof(Grouper, hashings) + key_count * sizeof(Hashing));

    grouper->row = ExecStoreAllNullTuple(ExecInitExtraTupleSlot(executor, type, &TTSOpsVirtual));
    grouper->former = jit_new_former(type, memory);
    grouper->key_count = key_count;
    MemoryContextSwitchTo(before);
    return grouper;
}

Grouper *
jit_new_grouper(AggState *node, int number, bool *is_open)
{
    AggStatePerHash set = &node->perhash[number];
    EState *executor = node->ss.ps.state;
    Grouper *grouper =
        jit_new_bare_grouper(executor, set->hashslot->tts_tupleDescriptor, set->numCols);
    Grouper *of_input =
        jit_new_bare_grouper(executor, node->hash_spill_wslot->tts_tupleDescriptor, 0);

    grouper->node = node;
    grouper->set = set;
    grouper->table = &set->hashtable;
    grouper->spilled_row = of_input->row;
    grouper->spill_former = of_input->former;
    grouper->width = set->largestGrpColIdx;
    grouper->is_open = is_open;
    /* Each worker scatters its groups differently. */
    grouper->seed = DO_AGGSPLIT_SKIPFINAL(node->aggsplit) ? murmurhash32(ParallelWorkerNumber) : 0;
    for (int key = 0; key < set->numCols; key++)
        grouper->hashings[key] =
            jit_hashing_of(set->hashfunctions[key].fn_oid, set->aggnode->grpCollations[key]);
    return grouper;
}

/* For a node that groups sorted rows, whose keys are equal only if they have the same bytes. */
Grouper *
jit_new_private_grouper(AggState *node)
{
    Agg *plan = (Agg *) node->ss.ps.plan;
    MemoryContext before = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
    TupleDesc type = CreateTemplateTupleDesc(plan->numCols);

    for (int key = 0; key < plan->numCols; key++)
        TupleDescCopyEntry(type, (AttrNumber) (key + 1), ExecGetResultType(outerPlanState(node)),
                           plan->grpColIdx[key]);

    Grouper *grouper = jit_new_bare_grouper(node->ss.ps.state, type, plan->numCols);

    grouper->node = node;
    grouper->context = CreateWorkExprContext(node->ss.ps.state);
    for (int key = 0; key < plan->numCols; key++)
        grouper->hashings[key] = grouper->former->columns[key].is_by_value ? AS_INTEGER : AS_BYTES;
    MemoryContextSwitchTo(before);
    jit_clear_private_groups(grouper);
    return grouper;
}

void
jit_clear_private_groups(Grouper *grouper)
{
    ReScanExprContext(grouper->context);
    grouper->repeats = grouper->misses = 0;
    grouper->private_table = tuplehash_create(grouper->context->ecxt_per_tuple_memory, 16, NULL);
}

TupleTableSlot *
jit_grouper_row(Grouper *grouper)
{
    return grouper->row;
}

TupleTableSlot *
jit_grouper_spilled_row(Grouper *grouper)
{
    return grouper->spilled_row;
}

ExprContext *
jit_grouper_context(Grouper *grouper)
{
    return grouper->context;
}

/* Gives a new entry its tuple, with so many zeroed bytes before it. */
INLINE TupleHashEntry
insert(Grouper *grouper, tuplehash_hash *table, uint32 hash, MemoryContext memory, size_t before)
{
    MinimalTuple formed = HJTUPLE_MINTUPLE(jit_form_row(grouper->former, grouper->row));
    bool was_there;
    TupleHashEntry entry = tuplehash_insert_hash(table, NULL, hash, &was_there);
    char *chunk = MemoryContextAlloc(memory, before + formed->t_len);

    memset(chunk, 0, before);
    entry->firstTuple = memcpy(chunk + before, formed, formed->t_len);
    return entry;
}

INLINE void
start_states(AggState *node, AggStatePerGroup states, MemoryContext memory)
{
    MemoryContext before = MemoryContextSwitchTo(memory);

    for (int index = 0; index < node->numtrans; index++)
    {
        AggStatePerTrans transition = &node->pertrans[index];
        Datum value = transition->initValue;

        if (!transition->initValueIsNull && !transition->transtypeByVal)
            value = datumCopy(value, false, transition->transtypeLen);
        states[index].transValue = value;
        states[index].transValueIsNull = states[index].noTransValue = transition->initValueIsNull;
    }
    MemoryContextSwitchTo(before);
}

size_t
jit_memory_of_groups(AggState *node)
{
    size_t bytes = MemoryContextMemAllocated(node->hash_metacxt, true) +
                   MemoryContextMemAllocated(node->hashcontext->ecxt_per_tuple_memory, true);

#if PG_VERSION_NUM >= 180000
    bytes += MemoryContextMemAllocated(node->hash_tablecxt, true);
#endif
    return bytes;
}

/*
 * With several sets, a row cannot be left to the node once it is in some of them. So all are left
 * to it from when one more could reach the limit, by doubling every table and every block.
 */
bool
jit_has_room_for_all_sets(AggState *node)
{
    return !node->hash_spill_mode && jit_memory_of_groups(node) < node->hash_mem_limit / 3 &&
           node->hash_ngroups_current + node->num_hashes <= node->hash_ngroups_limit;
}

/* False if the group is one too many. It is then taken out again, for the node to start spilling.
 */
static bool
start_group(Grouper *grouper, TupleHashEntry entry)
{
    AggState *node = grouper->node;
    TupleHashTable table = grouper->set->hashtable;

    if (jit_memory_of_groups(node) > node->hash_mem_limit ||
        node->hash_ngroups_current >= node->hash_ngroups_limit)
    {
        /* Only in a batch can we start that ourselves, because the tapes are there by then. */
        if (!node->table_filled)
        {
#if PG_VERSION_NUM < 180000
            pfree(entry->firstTuple);
#endif
            tuplehash_delete_item(table->hashtab, entry);
            return false;
        }
        node->hash_spill_mode = true;
    }
    node->hash_ngroups_current++;
#if PG_VERSION_NUM < 180000
    entry->additional =
        node->numtrans == 0
            ? NULL
            : MemoryContextAlloc(table->tablecxt, node->numtrans * sizeof(AggStatePerGroupData));
#endif
    start_states(node, states_of(node, entry), node->hashcontext->ecxt_per_tuple_memory);
    if (node->num_hashes > 1 || node->aggstrategy == AGG_MIXED)
        *grouper->is_open = jit_has_room_for_all_sets(node);
    return true;
}

static pg_noinline TupleHashEntry
look_up_by_postgres(Grouper *grouper, uint32 hash, bool *is_new)
{
    TupleTableSlot *slot = ExecClearTuple(grouper->set->hashslot);
    int count = grouper->former->count;

    memcpy(slot->tts_values, grouper->row->tts_values, count * sizeof(Datum));
    memcpy(slot->tts_isnull, grouper->row->tts_isnull, count * sizeof(bool));
    ExecStoreVirtualTuple(slot);

    TupleHashEntry entry = LookupTupleHashEntryHash(
        grouper->set->hashtable, slot, grouper->node->hash_spill_mode ? NULL : is_new, hash);

    ResetExprContext(grouper->node->tmpcontext);
    return entry;
}

/* It comes on top of the `work_mem` that the sort may take. */
INLINE size_t
private_memory_limit(void)
{
    return (size_t) Min(work_mem / 4, Max(work_mem / 16, 1024)) * 1024;
}

INLINE bool
may_add_privately(Grouper *grouper)
{
    uint64 earned =
        FREE_GROUPS + GROUPS_PER_REPEAT * grouper->repeats + ++grouper->misses / MISSES_PER_TRY;

    return grouper->private_table->members < earned &&
           MemoryContextMemAllocated(grouper->context->ecxt_per_tuple_memory, true) <
               private_memory_limit();
}

static int64
find_or_add_privately(Grouper *grouper)
{
    AggState *node = grouper->node;
    MemoryContext memory = grouper->context->ecxt_per_tuple_memory;
    TupleHashEntry entry;
    uint32 hash;

    if (!hash_row(grouper, false, &hash))
        return UNCOVERED;

    Search outcome = search(grouper, grouper->private_table, hash, &entry);

    if (outcome == FOUND)
    {
        grouper->repeats++;
        return (int64) states_before(node, entry);
    }
    if (outcome == ABSENT && may_add_privately(grouper))
    {
        entry = insert(grouper, grouper->private_table, hash, memory,
                       states_size(node) + sizeof(int64));
        start_states(node, states_before(node, entry), memory);
    }
    /* A group's first row has to go through the sort, for the node to come across the group. */
    return UNCOVERED;
}

int64
jit_find_or_add_group(Grouper *grouper)
{
    if (grouper->set == NULL)
        return find_or_add_privately(grouper);
    hash_row(grouper, true, &grouper->hash);
    return jit_find_or_add_hashed_group(grouper);
}

int64
jit_find_or_add_hashed_group(Grouper *grouper)
{
    AggState *node = grouper->node;
    TupleHashTable groups = grouper->set->hashtable;
    tuplehash_hash *table = groups->hashtab;
    TupleHashEntry entry = NULL;
    bool is_new = false;
    uint32 hash = grouper->hash;
    Search outcome = search(grouper, table, hash, &entry);

    if (unlikely(outcome == UNDECIDED ||
                 (outcome == FOUND && table->members >= table->grow_threshold)))
        entry = look_up_by_postgres(grouper, hash, &is_new);
    else if (outcome == ABSENT && !node->hash_spill_mode)
    {
        size_t before = PG_VERSION_NUM >= 180000 ? states_size(node) : 0;

        entry = insert(grouper, table, hash, groups->tablecxt, before);
        is_new = true;
    }
    if (entry == NULL || (is_new && !start_group(grouper, entry)))
        return UNCOVERED;
    /* The groups of a DISTINCT have no states, and any word but zero serves. */
    return node->numtrans > 0 ? (int64) states_of(node, entry) : 1;
}

static bool
has_far_key(tuplehash_hash *table)
{
    for (uint32 index = 0; index < table->size; index++)
    {
        TupleHashEntry entry = &table->data[index];

        if (entry->status != tuplehash_SH_EMPTY &&
            ((index - entry->hash) & table->sizemask) > FURTHEST)
            return true;
    }
    return false;
}

/* True if no look-up of a known group could make their table grow. */
bool
jit_may_cache_groups(Grouper *grouper)
{
    tuplehash_hash *table = table_of_groups(grouper);

    if (grouper->set == NULL)
        return true;
    if (table->members >= table->grow_threshold)
        return false;
    if (table->members <= FURTHEST || table->members * (uint64) 11 < table->size)
        return true;
    /* Going through the table is paid for by the look-ups since the last time. */
    if (table->members != grouper->checked.members || table->size != grouper->checked.size)
    {
        if (++grouper->unchecked_calls < table->size / 16)
            return false;
        grouper->checked = (Check) {table->members, table->size, has_far_key(table)};
        grouper->unchecked_calls = 0;
    }
    return !grouper->checked.has_far_key;
}

void
jit_forget_check(Grouper *grouper)
{
    grouper->checked = (Check) {0};
}

uint32
jit_count_groups(Grouper *grouper)
{
    return table_of_groups(grouper)->members;
}

bool
jit_has_repeated_group(Grouper *grouper)
{
    return grouper->repeats > 0;
}

/* Gives the node the states that the rows left out of the sort have made, and their number. */
int64
jit_adopt_private_group(Grouper *grouper)
{
    AggState *node = grouper->node;
    AttrNumber *columns = ((Agg *) node->ss.ps.plan)->grpColIdx;
    TupleHashEntry entry;
    uint32 hash;

    for (int key = 0; key < grouper->key_count; key++)
    {
        bool *is_null = &grouper->row->tts_isnull[key];
        Datum value = slot_getattr(node->tmpcontext->ecxt_outertuple, columns[key], is_null);

        if (!*is_null && grouper->former->columns[key].size < 0)
            value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
        grouper->row->tts_values[key] = value;
    }
    if (!hash_row(grouper, false, &hash) ||
        search(grouper, grouper->private_table, hash, &entry) != FOUND)
        return 0;
    memcpy(node->pergroups[0], states_before(node, entry), states_size(node));
    return ((int64 *) states_before(node, entry))[-1];
}
