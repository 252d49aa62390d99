/*
 * Lax paths of keys, `[*]` and filters, which compare with literals. None of that can fail.
 *
 * A stored step is a byte for its type and then, aligned, the distance to the next step and its
 * operands: a literal, or the distances to other steps.
 */
#include "jsonb.h"

#include "utils/jsonpath.h"

#define MOST_STEPS 2000
#define DEEPEST 24

typedef enum Truth
{
    NO,
    YES,
    NOT_KNOWN,
    /* It is for PostgreSQL. */
    GIVEN_UP
} Truth;

typedef struct Run
{
    JsonItem root, current;
    int steps, depth;
    /* What the items at the path's end are compared with, if anything. */
    const char *comparison, *literal;
} Run;

INLINE const char *
words_of(const char *step)
{
    return (const char *) INTALIGN(step + 1);
}

INLINE const char *
step_at(const char *step, size_t word)
{
    int32 distance = (int32) word_at(words_of(step), word);

    return distance == 0 ? NULL : step + distance;
}

#define NEXT(step) step_at(step, 0)
#define LEFT(step) step_at(step, 1)
#define RIGHT(step) step_at(step, 2)

INLINE Bytes
string_of(const char *step)
{
    return (Bytes) {words_of(step) + 2 * sizeof(int32), word_at(words_of(step), 1)};
}

INLINE Truth
judge(char comparison, int64 order)
{
    if (order == UNCOVERED)
        return GIVEN_UP;
    return comparison == jpiEqual         ? order == 0
           : comparison == jpiNotEqual    ? order != 0
           : comparison == jpiLess        ? order < 0
           : comparison == jpiGreater     ? order > 0
           : comparison == jpiLessOrEqual ? order <= 0
                                          : order >= 0;
}

/* Items of different types cannot be compared, but each is unequal to null. */
static Truth
compare(char comparison, JsonItem item, const char *literal)
{
    const char *value = words_of(literal) + sizeof(int32);
    bool is_bool = item.type == JENTRY_ISBOOL_TRUE || item.type == JENTRY_ISBOOL_FALSE;

    if (item.type == JENTRY_ISNULL || *literal == jpiNull)
        return item.type == JENTRY_ISNULL && *literal == jpiNull ? judge(comparison, 0)
                                                                 : comparison == jpiNotEqual;
    if (item.type == JENTRY_ISNUMERIC && *literal == jpiNumeric)
        return judge(comparison, jit_compare_numbers(item.start, value));
    if (is_bool && *literal == jpiBool)
        return judge(comparison, (item.type == JENTRY_ISBOOL_TRUE) - (*value != 0));
    if (item.type != JENTRY_ISSTRING || *literal != jpiString)
        return NOT_KNOWN;
    return comparison == jpiEqual || (comparison == jpiNotEqual && GetDatabaseEncoding() == PG_UTF8)
               ? judge(comparison, !is_same_string(bytes_of(item), string_of(literal)))
               : GIVEN_UP;
}

static Truth reaches(Run *run, const char *step, JsonItem item, bool unwraps);
static Truth holds(Run *run, const char *condition);

/* One YES decides. */
static Truth
any_element_reaches(Run *run, const char *step, JsonItem array, bool unwraps)
{
    Truth any = NO;

    for (uint32 index = 0, offset = 0; index < count_of(array); index++)
    {
        Truth truth = reaches(run, step, next_item(array, index, &offset), unwraps);

        if (truth == YES || truth == GIVEN_UP)
            return truth;
        any = Max(any, truth);
    }
    return any;
}

static Truth
take_step(Run *run, const char *step, JsonItem item, bool unwraps)
{
    bool is_array = has_flag(item, JB_FARRAY);

    if (step == NULL && run->comparison == NULL)
        return YES;
    /* A key, a filter and a comparison apply to the elements of an array, but not to theirs. */
    if (is_array && unwraps && (step == NULL || *step == jpiKey || *step == jpiFilter))
        return any_element_reaches(run, step, item, false);
    if (step == NULL)
        return compare(*run->comparison, item, run->literal);
    switch (*step)
    {
    case jpiRoot:
        return reaches(run, NEXT(step), run->root, true);
    case jpiCurrent:
        return reaches(run, NEXT(step), run->current, true);
    case jpiKey:
        item = jit_member_of(item, string_of(step));
        return item.type == ABSENT_ITEM ? NO : reaches(run, NEXT(step), item, true);
    case jpiAnyArray:
        return (is_array ? any_element_reaches : reaches)(run, NEXT(step), item, true);
    case jpiFilter:
    {
        JsonItem outer = run->current;

        run->current = item;

        Truth passes = holds(run, LEFT(step));

        run->current = outer;
        return passes == YES        ? reaches(run, NEXT(step), item, true)
               : passes == GIVEN_UP ? passes
                                    : NO;
    }
    default:
        return GIVEN_UP;
    }
}

/* Whether the rest of a path leads from this item to one, which passes the run's comparison. */
static Truth
reaches(Run *run, const char *step, JsonItem item, bool unwraps)
{
    if (++run->steps > MOST_STEPS || ++run->depth > DEEPEST)
        return GIVEN_UP;

    Truth truth = take_step(run, step, item, unwraps);

    run->depth--;
    return truth;
}

/* PostgreSQL lists all of a path's items before it compares one, so a later step could fail. */
static bool
is_simple(const char *step)
{
    while (step != NULL &&
           (*step == jpiRoot || *step == jpiCurrent || *step == jpiKey || *step == jpiAnyArray))
        step = NEXT(step);
    return step == NULL;
}

static Truth
follow_path(Run *run, const char *path, const char *comparison, const char *literal)
{
    const char *outer[] = {run->comparison, run->literal};

    run->comparison = comparison;
    run->literal = literal;

    Truth truth = reaches(run, path, run->current, true);

    run->comparison = outer[0];
    run->literal = outer[1];
    return truth;
}

static Truth
holds(Run *run, const char *condition)
{
    Truth deciding = *condition == jpiOr, left, right;

    if (++run->steps > MOST_STEPS / 8 || NEXT(condition) != NULL)
        return GIVEN_UP;
    switch (*condition)
    {
    case jpiAnd:
    case jpiOr:
        left = holds(run, LEFT(condition));
        if (left == deciding || left == GIVEN_UP)
            return left;
        right = holds(run, RIGHT(condition));
        return right == !deciding ? left : right;
    case jpiNot:
        left = holds(run, LEFT(condition));
        return left <= YES ? !left : left;
    case jpiExists:
        return follow_path(run, LEFT(condition), NULL, NULL);
    case jpiEqual:
    case jpiNotEqual:
    case jpiLess:
    case jpiGreater:
    case jpiLessOrEqual:
    case jpiGreaterOrEqual:
        if (*RIGHT(condition) > jpiBool || NEXT(RIGHT(condition)) != NULL ||
            !is_simple(LEFT(condition)))
            return GIVEN_UP;
        return follow_path(run, LEFT(condition), condition, RIGHT(condition));
    default:
        return GIVEN_UP;
    }
}

INLINE int64
evaluate(Datum jsonb, Datum jsonpath, bool is_condition)
{
    /* With this path, PostgreSQL would probably have to detoast a value a second time. */
    static Datum latest_given_up;
    Bytes path, value;

    if (jsonpath == latest_given_up && !in_place(jsonb, &value))
        return UNCOVERED;
    if (!in_place(jsonpath, &path) || !PointerIsAligned(path.start, int32) ||
        word_at(path.start, 0) != (JSONPATH_VERSION | JSONPATH_LAX))
        return UNCOVERED;

    Run run = {.root = jit_open_jsonb(jsonb)};
    const char *first = path.start + sizeof(uint32);

    run.current = run.root;

    Truth truth = is_condition ? holds(&run, first) : follow_path(&run, first, NULL, NULL);

    latest_given_up = truth <= YES ? 0 : jsonpath;
    return truth <= YES ? truth : UNCOVERED;
}

int64
jit_jsonpath_exists(Datum jsonb, Datum jsonpath)
{
    return evaluate(jsonb, jsonpath, false);
}

int64
jit_jsonpath_holds(Datum jsonb, Datum jsonpath)
{
    return evaluate(jsonb, jsonpath, true);
}
