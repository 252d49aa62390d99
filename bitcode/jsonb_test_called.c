/* Containment, existence and comparison of jsonb. */
#include "array.h"
#include "jsonb.h"

/* A search cannot be cancelled, and PostgreSQL raises an error where it would go too deep. */
#define MOST_STEPS 20000
#define DEEPEST 8

int64
jit_compare_numbers(const char *a, const char *b)
{
    return decimal_order(open_decimal((Datum) a), open_decimal((Datum) b));
}

/* For two scalars of one type. */
INLINE int64
are_equal(JsonItem a, JsonItem b)
{
    if (a.type != JENTRY_ISNUMERIC)
        return is_same_string(bytes_of(a), bytes_of(b));

    int64 order = jit_compare_numbers(a.start, b.start);

    return order == UNCOVERED ? UNCOVERED : order == 0;
}

static int64 contains(JsonItem whole, JsonItem part, int depth, int *steps);

static int64
has_element(JsonItem array, JsonItem wanted, int depth, int *steps)
{
    int64 found = 0;

    for (uint32 index = 0, offset = 0; found == 0 && index < count_of(array); index++)
        found = contains(next_item(array, index, &offset), wanted, depth, steps);
    return found;
}

/* An object contains another if it does so for each of that one's members, and an array if each of
 * the other's elements is contained in some element of its own. */
static int64
contains(JsonItem whole, JsonItem part, int depth, int *steps)
{
    if (++*steps > MOST_STEPS || depth > DEEPEST)
        return UNCOVERED;
    if (whole.type != part.type || has_flag(whole, JB_FOBJECT) != has_flag(part, JB_FOBJECT))
        return 0;
    if (part.type != JENTRY_ISCONTAINER)
        return are_equal(whole, part);

    uint32 count = count_of(part), offset = 0, value_offset = offset_of(part, count);
    int64 holds = 1;

    for (uint32 index = 0; holds == 1 && index < count; index++)
    {
        JsonItem next = next_item(part, index, &offset);

        holds = has_flag(part, JB_FOBJECT)
                    ? contains(jit_member_of(whole, bytes_of(next)),
                               next_item(part, count + index, &value_offset), depth + 1, steps)
                    : has_element(whole, next, depth + 1, steps);
    }
    return holds;
}

/* Only at the top does an array also contain a scalar. */
int64
jit_jsonb_contains(Datum left, Datum right)
{
    JsonItem whole = jit_open_jsonb(left), part = jit_open_jsonb(right);
    int steps = 0;

    if (has_flag(whole, JB_FARRAY) && part.type != JENTRY_ISCONTAINER)
        return has_element(whole, part, 0, &steps);
    return contains(whole, part, 0, &steps);
}

int64
jit_jsonb_is_contained(Datum left, Datum right)
{
    return jit_jsonb_contains(right, left);
}

/* As a key, as an element, or as the whole value. */
INLINE int64
has_string(JsonItem item, Bytes string, int *steps)
{
    JsonItem wanted = item_of(JENTRY_ISSTRING, string);

    if (has_flag(item, JB_FOBJECT))
        return jit_member_of(item, string).type != ABSENT_ITEM;
    return (has_flag(item, JB_FARRAY) ? has_element : contains)(item, wanted, 0, steps);
}

int64
jit_jsonb_has(Datum jsonb, Datum key)
{
    Bytes name;
    int steps = 0;

    return in_place(key, &name) ? has_string(jit_open_jsonb(jsonb), name, &steps) : UNCOVERED;
}

/* Goes on while the answer for each key is `so_far`. */
INLINE int64
has_keys(Datum jsonb, Datum array, int64 so_far)
{
    Elements keys;
    int64 answer = so_far;
    int steps = 0;

    if (!open_array(array, &keys) || keys.present != NULL || keys.count > MOST_STEPS)
        return UNCOVERED;

    JsonItem item = jit_open_jsonb(jsonb);

    for (int index = 0; answer == so_far && index < keys.count; index++)
        answer = has_string(item, next_element(&keys, -1), &steps);
    return answer;
}

int64
jit_jsonb_has_any(Datum jsonb, Datum keys)
{
    return has_keys(jsonb, keys, 0);
}

int64
jit_jsonb_has_all(Datum jsonb, Datum keys)
{
    return has_keys(jsonb, keys, 1);
}

/* Containers are mostly for PostgreSQL to compare, which would detoast them a second time. */
INLINE bool
are_in_place(Datum left, Datum right)
{
    Bytes bytes;

    return in_place(left, &bytes) && in_place(right, &bytes);
}

/* Two containers can be equal without having the same bytes, as 1.0 and 1.00 are. */
int64
jit_jsonb_differ(Datum left, Datum right)
{
    if (!are_in_place(left, right))
        return UNCOVERED;

    JsonItem a = jit_open_jsonb(left), b = jit_open_jsonb(right);

    if (a.type != b.type)
        return 1;
    if (a.type == JENTRY_ISCONTAINER)
        return is_same_string(bytes_of(a), bytes_of(b))     ? 0
               : word_at(a.start, 0) != word_at(b.start, 0) ? 1
                                                            : UNCOVERED;

    int64 equal = are_equal(a, b);

    return equal == UNCOVERED ? UNCOVERED : !equal;
}

int64
jit_jsonb_order(Datum left, Datum right)
{
    if (!are_in_place(left, right))
        return UNCOVERED;

    JsonItem a = jit_open_jsonb(left), b = jit_open_jsonb(right);

    return a.type == JENTRY_ISNUMERIC && b.type == JENTRY_ISNUMERIC
               ? jit_compare_numbers(a.start, b.start)
               : UNCOVERED;
}
