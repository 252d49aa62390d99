/* Hashes. Tiers and workers share hash tables, so each must be PostgreSQL's to the bit. */
#include "decimal.h"

#include "common/hashfn.h"
#include "utils/uuid.h"

/* The last stage of Jenkins's lookup3. An integer hashes alike in every width that it fits. */
Datum
jit_hash_integer(int64 value)
{
    static const int rotations[] = {14, 11, 25, 16, 4, 14, 24};
    const uint32 seed = 0x9e3779b9U + 4 + 3923095;
    uint32 high = (uint32) (value >> 32) ^ (uint32) (value >> 63);
    uint32 word[3] = {seed + ((uint32) value ^ high), seed, seed};

#pragma unroll
    for (int round = 0; round < 7; round++)
    {
        uint32 from = word[(round + 1) % 3];
        uint32 *into = &word[(round + 2) % 3];

        *into = (*into ^ from) - __builtin_rotateleft32(from, rotations[round]);
    }
    return word[2];
}

INLINE int64
hash_of(Bytes string)
{
    return hash_bytes((const unsigned char *) string.start, (int) string.size);
}

int64
jit_hash_text(Datum text)
{
    Bytes string;

    return in_place(text, &string) ? hash_of(string) : UNCOVERED;
}

int64
jit_hash_padded(Datum text)
{
    Bytes string;

    return in_place(text, &string) ? hash_of(without_padding(string)) : UNCOVERED;
}

int64
jit_hash_uuid(Datum uuid)
{
    return hash_of((Bytes) {DatumGetPointer(uuid), UUID_LEN});
}

/* Numerics that are equal hash alike, so neither the scale nor outer zeros count. Nor does the
 * sign. */
int64
jit_hash_numeric(Datum numeric)
{
    Bytes stored;

    if (!in_place(numeric, &stored))
        return UNCOVERED;

    uint16 header = half_word(stored.start);
    bool is_short = (header & FORM_MASK) == FORM_SHORT;

    if ((header & FORM_MASK) == FORM_SPECIAL)
        return 0;

    int64 weight = is_short ? short_weight(header) : (int16) half_word(stored.start + 2);
    const char *first = stored.start + (is_short ? 2 : 4);
    const char *end = stored.start + stored.size;

    for (; first < end && half_word(first) == 0; first += 2)
        weight--;
    if (first == end)
        return -1;
    while (half_word(end - 2) == 0)
        end -= 2;
    return (int32) (hash_of((Bytes) {first, end - first}) ^ weight);
}
