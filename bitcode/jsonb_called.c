/* Takes members and elements out of jsonb. A helper that may give NULL gives zero for it. */
#include "array.h"
#include "jsonb.h"

#include "access/detoast.h"
#include "catalog/pg_type_d.h"
#include "executor/execExpr.h"
#include "nodes/makefuncs.h"
#include "nodes/subscripting.h"
#include "utils/lsyscache.h"

/* Keys are in the order of their lengths, so few have to be read. Among more, we bisect. */
#define MOST_WALKED 16

/* The value that was opened last. It goes with the memory of its row. */
typedef struct Opened
{
    MemoryContextCallback callback;
    struct varlena *plain;
    char stored[];
} Opened;

static Opened *last_opened;

static void
forget(void *opened)
{
    if (last_opened == opened)
        last_opened = NULL;
}

static pg_noinline struct varlena *
detoast_once(struct varlena *stored)
{
    size_t size = VARSIZE_ANY(stored);

    if (VARATT_IS_EXTERNAL(stored) && !VARATT_IS_EXTERNAL_ONDISK(stored))
        return detoast_attr(stored);
    if (last_opened == NULL || VARSIZE_ANY(last_opened->stored) != size ||
        memcmp(last_opened->stored, stored, size) != 0)
    {
        Opened *opened = palloc(sizeof *opened + size);

        *opened = (Opened) {{.func = forget, .arg = opened}, detoast_attr(stored)};
        memcpy(opened->stored, stored, size);
        MemoryContextRegisterResetCallback(CurrentMemoryContext, &opened->callback);
        last_opened = opened;
    }
    return last_opened->plain;
}

/* A scalar is stored as an array of one. */
JsonItem
jit_open_jsonb(Datum jsonb)
{
    Bytes bytes;

    if (unlikely(!in_place(jsonb, &bytes)))
    {
        const struct varlena *plain = detoast_once((struct varlena *) jsonb);

        bytes = (Bytes) {VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain)};
    }

    JsonItem item = item_of(JENTRY_ISCONTAINER, bytes);

    return has_flag(item, JB_FSCALAR) ? item_at(item, 0, 0) : item;
}

JsonItem
jit_member_of(JsonItem object, Bytes key)
{
    uint32 count = has_flag(object, JB_FOBJECT) ? count_of(object) : 0, low = 0, high = count;

    while (high - low > MOST_WALKED)
    {
        uint32 middle = (low + high) / 2;
        JsonItem other = item_at(object, middle, offset_of(object, middle));

        if (other.size != key.size ? other.size < key.size
                                   : memcmp(other.start, key.start, key.size) <= 0)
            low = middle;
        else
            high = middle;
    }
    for (uint32 offset = offset_of(object, low); low < high; low++)
        if (is_same_string(bytes_of(next_item(object, low, &offset)), key))
            return item_at(object, count + low, offset_of(object, count + low));
    return (JsonItem) {ABSENT_ITEM};
}

/* A negative index counts from the end. */
JsonItem
jit_element_of(JsonItem array, int64 index)
{
    int64 count = has_flag(array, JB_FARRAY) ? count_of(array) : 0;

    index += index < 0 ? count : 0;
    if (index < 0 || index >= count)
        return (JsonItem) {ABSENT_ITEM};
    return item_at(array, (uint32) index, offset_of(array, (uint32) index));
}

int64
jit_item_as_jsonb(JsonItem item)
{
    if (item.type == ABSENT_ITEM)
        return 0;

    /* The first entry of a container has the offset of its end. */
    uint32 head[] = {1 | JB_FARRAY | JB_FSCALAR, item.type | JENTRY_HAS_OFF | item.size};
    size_t head_size = item.type == JENTRY_ISCONTAINER ? 0 : sizeof head;
    char *jsonb = palloc(VARHDRSZ + sizeof head + item.size);

    SET_VARSIZE(jsonb, VARHDRSZ + head_size + item.size);
    memcpy(jsonb + VARHDRSZ, head, sizeof head);
    memcpy(jsonb + VARHDRSZ + head_size, item.start, item.size);
    return (int64) jsonb;
}

int64
jit_item_as_text(JsonItem item)
{
    switch (item.type)
    {
    case ABSENT_ITEM:
    case JENTRY_ISNULL:
        return 0;
    case JENTRY_ISSTRING:
        return new_text(bytes_of(item));
    case JENTRY_ISNUMERIC:
        return jit_decimal_text(DECIMAL_ARGS(open_decimal((Datum) item.start)));
    default:
        return jit_print_jsonb(item);
    }
}

int64
jit_jsonb_member(Datum jsonb, Datum key)
{
    Bytes name;

    return in_place(key, &name) ? jit_item_as_jsonb(jit_member_of(jit_open_jsonb(jsonb), name))
                                : UNCOVERED;
}

int64
jit_jsonb_text(Datum jsonb, Datum key)
{
    Bytes name;

    return in_place(key, &name) ? jit_item_as_text(jit_member_of(jit_open_jsonb(jsonb), name))
                                : UNCOVERED;
}

/* Here a scalar counts as the array that it is stored as. */
INLINE int64
take_element(int64 take(JsonItem), Datum jsonb, int64 index)
{
    JsonItem item = jit_open_jsonb(jsonb);

    return item.type == JENTRY_ISCONTAINER ? take(jit_element_of(item, index)) : UNCOVERED;
}

int64
jit_jsonb_element(Datum jsonb, int64 index)
{
    return take_element(jit_item_as_jsonb, jsonb, index);
}

int64
jit_jsonb_element_text(Datum jsonb, int64 index)
{
    return take_element(jit_item_as_text, jsonb, index);
}

/* False for an index that is more than a few plain digits. */
INLINE bool
follow(JsonItem *item, Bytes step)
{
    int64 index = 0;

    if (!has_flag(*item, JB_FARRAY))
    {
        *item = jit_member_of(*item, step);
        return true;
    }
    for (size_t at = 0; at < step.size; at++)
    {
        if (at > 8 || step.start[at] < '0' || step.start[at] > '9')
            return false;
        index = 10 * index + step.start[at] - '0';
    }
    *item = jit_element_of(*item, index);
    return step.size > 0;
}

INLINE int64
take_at_path(int64 take(JsonItem), Datum jsonb, Datum path)
{
    Elements steps;

    if (!open_array(path, &steps) || steps.present != NULL || steps.count == 0)
        return UNCOVERED;

    JsonItem item = jit_open_jsonb(jsonb);

    for (int index = 0; index < steps.count; index++)
        if (!follow(&item, next_element(&steps, -1)))
            return UNCOVERED;
    return take(item);
}

int64
jit_jsonb_at_path(Datum jsonb, Datum path)
{
    return take_at_path(jit_item_as_jsonb, jsonb, path);
}

int64
jit_jsonb_text_at_path(Datum jsonb, Datum path)
{
    return take_at_path(jit_item_as_text, jsonb, path);
}

/* JsonbSubWorkspace of jsonbsubs.c. The step before the fetch has made each subscript a text. */
typedef struct Subscripts
{
    bool expects_array;
    Oid *types;
    Datum *steps;
} Subscripts;

/* Whether this is the server's function that fetches from jsonb, and its struct is as above. */
bool
jit_fetches_from_jsonb(ExecEvalSubroutine function)
{
    static bool has_asked;
    static ExecEvalSubroutine fetch;

    if (!has_asked)
    {
        SubscriptingRef reference = {.refupperindexpr = list_make1(makeNullConst(TEXTOID, -1, 0))};
        SubscriptingRefState state = {0};
        SubscriptExecSteps steps = {0};

        getSubscriptingRoutines(JSONBOID, NULL)->exec_setup(&reference, &state, &steps);

        const Subscripts *made = state.workspace;

        if (made->steps == (Datum *) (made + 1) && made->types == (Oid *) (made->steps + 1))
            fetch = steps.sbs_fetch;
        has_asked = true;
    }
    return function == fetch;
}

void
jit_fetch_from_jsonb(ExprState *state, ExprEvalStep *step, ExprContext *context)
{
    const SubscriptingRefState *reference = step->d.sbsref.state;
    JsonItem item = jit_open_jsonb(*step->resvalue);
    Bytes name;

    for (int index = 0; index < reference->numupper; index++)
        if (!in_place(((Subscripts *) reference->workspace)->steps[index], &name) ||
            !follow(&item, name))
            return step->d.sbsref.subscriptfunc(state, step, context);
    *step->resvalue = jit_item_as_jsonb(item);
    *step->resnull = item.type == ABSENT_ITEM;
}

void
jit_jsonb_decimal(Datum jsonb, Decimal *out)
{
    *out = number_of(jit_open_jsonb(jsonb));
}

INLINE int64
cast_number(int64 cast(DECIMAL_PARAMS(a)), Datum jsonb)
{
    Decimal number = number_of(jit_open_jsonb(jsonb));

    return number.scale == UNCOVERED ? UNCOVERED : cast(DECIMAL_ARGS(number));
}

int64
jit_jsonb_int4(Datum jsonb)
{
    return cast_number(jit_decimal_int4, jsonb);
}

/* A word of zero would stand for NULL. */
int64
jit_jsonb_int8(Datum jsonb)
{
    int64 whole = cast_number(jit_decimal_int8, jsonb);

    return whole != 0 ? whole : UNCOVERED;
}

int64
jit_jsonb_float8(Datum jsonb)
{
    return cast_number(jit_decimal_float8, jsonb);
}

int64
jit_jsonb_bool(Datum jsonb)
{
    return truth_of(jit_open_jsonb(jsonb));
}
