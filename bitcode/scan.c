/* What a loop over a page does for each row. */
#include "bytes.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "utils/memutils.h"

#define LONGEST_PACKED_KEY 15

extern int64 jit_intern_key(Datum groups, const char *start, size_t size);

/* What the executor does between two rows. */
Datum
jit_begin_row(Datum context)
{
    MemoryContext memory = ((ExprContext *) context)->ecxt_per_tuple_memory;

    /* An expanded array allocates in a child context alone, which leaves the flag set. */
    if (unlikely(!memory->isReset || memory->firstchild != NULL))
        MemoryContextReset(memory);
    CHECK_FOR_INTERRUPTS();
    return 0;
}

/* Columns that were added after a tuple was written are NULL, as far as its bitmap goes. */
Datum
jit_extend_bitmap(Datum tuple, Datum room, int64 columns)
{
    HeapTupleHeader header = (HeapTupleHeader) tuple;
    int stored = HeapTupleHeaderGetNatts(header);
    bits8 *bitmap = (bits8 *) room;

    for (int first = 0; first < columns; first += 8)
    {
        unsigned present = first < stored ? (1U << Min(stored - first, 8)) - 1 : 0;

        if (present != 0 && header->t_infomask & HEAP_HASNULL)
            present &= header->t_bits[first / 8];
        bitmap[first / 8] = (bits8) present;
    }
    return room;
}

Datum
jit_key_word(Datum value, Datum is_null)
{
    return is_null ? 0 : value;
}

/* A varlena's key is two words, which hold all of a short value. */
Datum
jit_key_tail(Datum varlena, Datum is_null)
{
    Bytes bytes;

    if (is_null || !in_place(varlena, &bytes))
        return 0;
    return last_bytes(bytes.start + bytes.size, Min(bytes.size, 8));
}

/* The low byte is the size. For a long value it is greater, and the rest is a serial number. */
int64
jit_key_head(Datum groups, Datum varlena, Datum is_null)
{
    Bytes bytes;

    if (is_null)
        return 0;
    if (!in_place(varlena, &bytes))
        return UNCOVERED;
    if (bytes.size > LONGEST_PACKED_KEY)
        return jit_intern_key(groups, bytes.start, bytes.size) << 8 | 0xff;

    size_t rest = bytes.size - Min(bytes.size, 8);

    return (int64) (last_bytes(bytes.start + rest, rest) | bytes.size);
}

Datum
jit_key_flags(Datum earlier, Datum is_null)
{
    return earlier << 1 | is_null;
}

Datum
jit_key_hash(Datum earlier, Datum word)
{
    uint128 product = (uint128) (earlier ^ word) * 0x9e3779b97f4a7c15;

    return (uint64) product ^ (uint64) (product >> 64);
}

/* `groups` starts with the address of the entries, and one less than their number. */
Datum
jit_group_entry(Datum groups, Datum hash, Datum entry_words)
{
    const Datum *table = (const Datum *) groups;

    return table[0] + (hash & table[1]) * entry_words * sizeof(Datum);
}

/* `sieve` starts with the address of its bits, and one less than their number. */
Datum
jit_sieve_bit(Datum sieve, Datum hash)
{
    const Datum *header = (const Datum *) sieve;

    return ((const uint64 *) header[0])[(hash & header[1]) / 64] >> hash % 64 & 1;
}
