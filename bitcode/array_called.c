/* Arrays, and the comparison of those whose elements are equal only if their bytes are. */
#include "array.h"

#include "access/tupmacs.h"
#include "catalog/pg_collation_d.h"
#include "catalog/pg_type_d.h"
#include "executor/execExpr.h"
#include "nodes/subscripting.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

/* A comparison cannot be cancelled. */
#define MOST_PAIRS (1 << 20)

int64
jit_cardinality(Datum array)
{
    Elements elements;

    return open_array(array, &elements) ? elements.count : UNCOVERED;
}

/* An empty array has no dimension, and so its length is NULL. */
int64
jit_array_length(Datum array, int64 dimension)
{
    Bytes bytes;
    int32 header[4];

    if (!in_place(array, &bytes) || bytes.size < sizeof header || dimension != 1)
        return UNCOVERED;
    memcpy(header, bytes.start, sizeof header);
    return header[3];
}

/* The start of ArraySubWorkspace of arraysubs.c. */
typedef struct Subscripted
{
    Oid element_type;
    int16 size, element_size;
    bool is_by_value;
    char alignment;
} Subscripted;

/* Whether this is the server's function that fetches an element, and its struct is as above. */
bool
jit_fetches_from_array(ExecEvalSubroutine function)
{
    static bool has_asked;
    static ExecEvalSubroutine fetch;

    if (!has_asked)
    {
        SubscriptingRef reference = {.refcontainertype = INT2ARRAYOID, .refelemtype = INT2OID};
        SubscriptingRefState state = {.numupper = 1};
        SubscriptExecSteps steps = {0};

        getSubscriptingRoutines(INT2ARRAYOID, NULL)->exec_setup(&reference, &state, &steps);

        const Subscripted *made = state.workspace;

        if (made->element_type == INT2OID && made->size == -1 &&
            made->element_size == sizeof(int16) && made->is_by_value &&
            made->alignment == TYPALIGN_SHORT)
            fetch = steps.sbs_fetch;
        has_asked = true;
    }
    return function == fetch;
}

/* PostgreSQL first copies a short array, to align it. */
void
jit_fetch_from_array(ExprState *state, ExprEvalStep *step, ExprContext *context)
{
    const SubscriptingRefState *reference = step->d.sbsref.state;
    const Subscripted *type = reference->workspace;
    bool has_strings = type->element_size == -1 && type->alignment == TYPALIGN_INT;
    Elements elements;

    if (type->size != -1 || reference->numupper != 1 || !(type->is_by_value || has_strings) ||
        !VARATT_IS_SHORT(DatumGetPointer(*step->resvalue)) ||
        !open_array(*step->resvalue, &elements) || elements.dimensions != 1 ||
        elements.present != NULL)
        return step->d.sbsref.subscriptfunc(state, step, context);

    int64 index = (int64) DatumGetInt32(reference->upperindex[0]) - elements.first_index;
    Datum aligned = 0;

    *step->resnull = index < 0 || index >= elements.count;
    *step->resvalue = 0;
    if (*step->resnull)
        return;
    for (; index > 0; index--)
        next_element(&elements, type->element_size);

    Bytes element = next_element(&elements, type->element_size);

    if (!has_strings)
        memcpy(&aligned, element.start, element.size);
    *step->resvalue =
        has_strings ? (Datum) new_text(element) : fetch_att(&aligned, true, type->element_size);
}

/* Zero for any other type. */
static int
size_of_element(Oid type, Oid collation)
{
    switch (type)
    {
    case INT2OID:
        return sizeof(int16);
    case INT4OID:
    case OIDOID:
    case DATEOID:
        return sizeof(int32);
    case INT8OID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
        return sizeof(int64);
    case UUIDOID:
        return UUID_LEN;
    case TEXTOID:
    case VARCHAROID:
        return collation == DEFAULT_COLLATION_OID || collation == C_COLLATION_OID ? -1 : 0;
    default:
        return 0;
    }
}

INLINE bool
has_element(Elements elements, Bytes wanted, int size)
{
    for (int index = 0; index < elements.count; index++)
    {
        if (is_present(&elements, index) && is_same_string(next_element(&elements, size), wanted))
            return true;
    }
    return false;
}

/* Whether all of the first array's elements are in the second, or any. A NULL is in none. */
INLINE int64
look_for(Datum sought, Datum searched, Oid collation, bool all)
{
    Elements wanted, present;

    if (!open_array(sought, &wanted) || !open_array(searched, &present))
        return UNCOVERED;

    int size = size_of_element(wanted.type, collation);

    if (size == 0 || wanted.type != present.type ||
        (int64) wanted.count * present.count > MOST_PAIRS)
        return UNCOVERED;
    for (int index = 0; index < wanted.count; index++)
    {
        bool is_found = is_present(&wanted, index);

        if (is_found && size == sizeof(int32))
            is_found = has_element(present, next_element(&wanted, sizeof(int32)), sizeof(int32));
        else if (is_found && size == sizeof(int64))
            is_found = has_element(present, next_element(&wanted, sizeof(int64)), sizeof(int64));
        else if (is_found)
            is_found = has_element(present, next_element(&wanted, size), size);
        if (is_found != all)
            return !all;
    }
    return all;
}

int64
jit_arrays_overlap(Datum a, Datum b, Datum collation)
{
    return look_for(a, b, (Oid) collation, false);
}

int64
jit_array_contains(Datum a, Datum b, Datum collation)
{
    return look_for(b, a, (Oid) collation, true);
}

int64
jit_array_is_contained(Datum a, Datum b, Datum collation)
{
    return look_for(a, b, (Oid) collation, true);
}
