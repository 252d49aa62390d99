/* jsonb, read in place. PostgreSQL first copies a short value, to align it. */
#include "bytes.h"

#include "utils/builtins.h"
#include "utils/jsonb.h"

/* For more, PostgreSQL's binary search is the better one. */
#define MOST_MEMBERS 32

static uint32
word_at(const char *words, size_t index)
{
    uint32 word;

    memcpy(&word, words + index * sizeof word, sizeof word);
    return word;
}

/* An object is a header, an entry per key and then per value, and their data in that order. */
int64
jit_jsonb_text(Datum jsonb, Datum wanted)
{
    Bytes object, key;

    if (!in_place(jsonb, &object) || !in_place(wanted, &key))
        return UNCOVERED;

    uint32 header = word_at(object.start, 0);
    size_t members = header & JB_CMASK;

    if (!(header & JB_FOBJECT) || members > MOST_MEMBERS)
        return UNCOVERED;

    const char *data = object.start + (1 + 2 * members) * sizeof(JEntry);
    size_t last = members - 1;
    uint32 start = 0, end = 0;

    for (size_t index = 0; members > 0 && index <= last; index++, start = end)
    {
        JEntry entry = word_at(object.start, 1 + index);

        JBE_ADVANCE_OFFSET(end, entry);
        if (index < members)
        {
            if (end - start == key.size && memcmp(data + start, key.start, key.size) == 0)
                last = members + index;
        }
        else if (index == last && JBE_ISSTRING(entry))
            return (int64) cstring_to_text_with_len(data + start, (int) (end - start));
        else if (index == last && !JBE_ISNULL(entry))
            return UNCOVERED;
    }
    return 0;
}
