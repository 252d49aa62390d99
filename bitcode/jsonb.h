/* jsonb, read in place. PostgreSQL first copies a short value, to align it. */
#pragma once

#include "decimal.h"

#include "utils/jsonb.h"

/* A member or an element, or a whole value. The type is that of a JEntry. It fits in two registers.
 */
typedef struct JsonItem
{
    uint32 type;
    uint32 size;
    const char *start;
} JsonItem;

INLINE Bytes
bytes_of(JsonItem item)
{
    return (Bytes) {item.start, item.size};
}

INLINE JsonItem
item_of(uint32 type, Bytes bytes)
{
    return (JsonItem) {type, (uint32) bytes.size, bytes.start};
}

#define ABSENT_ITEM PG_UINT32_MAX

INLINE uint32
word_at(const char *words, size_t index)
{
    uint32 word;

    memcpy(&word, words + index * sizeof word, sizeof word);
    return word;
}

INLINE bool
has_flag(JsonItem item, uint32 flag)
{
    return item.type == JENTRY_ISCONTAINER && (word_at(item.start, 0) & flag);
}

INLINE uint32
count_of(JsonItem container)
{
    return word_at(container.start, 0) & JB_CMASK;
}

/* An entry has its item's length, or now and then the offset of its end. */
INLINE uint32
offset_of(JsonItem container, uint32 index)
{
    uint32 offset = 0;

    while (index > 0)
    {
        JEntry entry = word_at(container.start, index--);

        offset += JBE_OFFLENFLD(entry);
        if (JBE_HAS_OFF(entry))
            break;
    }
    return offset;
}

/* A container is a header, its entries, and their data. An object has all keys before the values.
 */
INLINE JsonItem
item_at(JsonItem container, uint32 index, uint32 offset)
{
    JEntry entry = word_at(container.start, 1 + index);
    size_t entries = (size_t) count_of(container) << has_flag(container, JB_FOBJECT);
    uint32 type = entry & JENTRY_TYPEMASK, end = offset;

    JBE_ADVANCE_OFFSET(end, entry);
    if (type == JENTRY_ISNUMERIC || type == JENTRY_ISCONTAINER)
        offset = INTALIGN(offset);
    return (JsonItem) {type, end - offset, container.start + (1 + entries) * sizeof entry + offset};
}

/* Goes through a container's items, from an `offset` of zero. */
INLINE JsonItem
next_item(JsonItem container, uint32 index, uint32 *offset)
{
    JsonItem item = item_at(container, index, *offset);
    JEntry entry = word_at(container.start, 1 + index);

    JBE_ADVANCE_OFFSET(*offset, entry);
    return item;
}

INLINE int64
truth_of(JsonItem item)
{
    return item.type == JENTRY_ISBOOL_TRUE ? 1 : item.type == JENTRY_ISBOOL_FALSE ? 0 : UNCOVERED;
}

/* It does not keep its numeric, which may not be aligned. */
INLINE Decimal
number_of(JsonItem item)
{
    Decimal number = {0, BOXED};

    if (item.type == JENTRY_ISNUMERIC)
        number = open_decimal((Datum) item.start);
    return (Decimal) {number.low, number.scale < 0 ? UNCOVERED : number.scale, 0};
}

/* A value that is compressed or toasted is opened once for all that read it in one row. */
extern JsonItem jit_open_jsonb(Datum jsonb);
extern JsonItem jit_member_of(JsonItem object, Bytes key);
extern JsonItem jit_element_of(JsonItem array, int64 index);
/* These two give zero for SQL's NULL. */
extern int64 jit_item_as_jsonb(JsonItem item);
extern int64 jit_item_as_text(JsonItem item);
/* A text, or UNCOVERED. */
extern int64 jit_print_jsonb(JsonItem item);
/* For two numbers. UNCOVERED if either is too large. */
extern int64 jit_compare_numbers(const char *a, const char *b);
