/* Several members and elements in a row, and a cast of the last, with no copy on the way. */
#include "jsonb.h"

/* These three are those of src/decode/chains.rs. */
typedef struct Link
{
    /* A text, or zero for an element. */
    Datum key;
    int64 index;
} Link;

typedef enum Cast
{
    NO_CAST,
    TO_BOOL,
    TO_INT4,
    TO_INT8,
    TO_FLOAT8,
    TO_NUMERIC
} Cast;

typedef struct Chain
{
    /* The result's Datum, or its digits and its scale. */
    int64 value, scale;
    const Link *links;
    size_t count;
    /* Whether the last operator is `->>`. */
    bool gives_text;
    Cast cast;
    uint64 rows;
} Chain;

/* A number reads back from its text as itself, but a fraction is then no integer. */
INLINE int64
cast_number(Chain *chain, JsonItem item)
{
    Decimal number = item.type == JENTRY_ISSTRING && chain->gives_text
                         ? jit_read_number(bytes_of(item))
                         : number_of(item);

    if (number.scale == UNCOVERED)
        return UNCOVERED;
    chain->scale = number.scale;
    if (chain->cast == TO_NUMERIC)
        return number.low;
    if (chain->cast == TO_FLOAT8)
        return jit_decimal_float8(DECIMAL_ARGS(number));
    if (number.scale > 0)
        number.low = chain->gives_text ? UNCOVERED : jit_decimal_int8(DECIMAL_ARGS(number));
    return chain->cast == TO_INT8 || number.low == (int32) number.low ? number.low : UNCOVERED;
}

int64
jit_follow_chain(Datum jsonb, Datum state)
{
    Chain *chain = (Chain *) state;
    JsonItem item = jit_open_jsonb(jsonb);
    Bytes key;

    for (const Link *link = chain->links; link < chain->links + chain->count; link++)
    {
        if (link->key != 0 && in_place(link->key, &key))
            item = jit_member_of(item, key);
        else if (link->key == 0 && item.type == JENTRY_ISCONTAINER)
            item = jit_element_of(item, link->index);
        else
            return UNCOVERED;
        if (item.type == ABSENT_ITEM)
            return false;
    }
    if (item.type == JENTRY_ISNULL && chain->gives_text)
        return false;
    if (chain->cast == NO_CAST)
        chain->value = chain->gives_text ? jit_item_as_text(item) : jit_item_as_jsonb(item);
    else
        chain->value = chain->cast == TO_BOOL ? truth_of(item) : cast_number(chain, item);
    if (chain->value == UNCOVERED)
        return UNCOVERED;
    chain->rows++;
    return true;
}
