/* jsonb as text. */
#include "jsonb.h"
#include "spelling.h"

#include "access/detoast.h"
#include "catalog/pg_type_d.h"
#include "utils/fmgrprotos.h"

static bool print_item(StringInfo text, JsonItem item, int depth);

static bool
print_container(StringInfo text, JsonItem container, int depth)
{
    bool is_object = has_flag(container, JB_FOBJECT);
    uint32 count = count_of(container), first = is_object ? count : 0;
    uint32 key_offset = 0, offset = offset_of(container, first);

    append(text, is_object ? BYTES_OF("{") : BYTES_OF("["));
    for (uint32 index = 0; index < count; index++)
    {
        if (index > 0)
            append(text, BYTES_OF(", "));
        if (is_object &&
            !jit_append_quoted(text, bytes_of(next_item(container, index, &key_offset))))
            return false;
        if (is_object)
            append(text, BYTES_OF(": "));
        if (!print_item(text, next_item(container, first + index, &offset), depth + 1))
            return false;
    }
    append(text, is_object ? BYTES_OF("}") : BYTES_OF("]"));
    return true;
}

static Bytes
spell_number(Bytes numeric, Room *room)
{
    Bytes spelling = spell_numeric((Datum) numeric.start, room);

    if (likely(spelling.start != NULL))
        return spelling;

    Datum aligned = (Datum) memcpy(palloc(numeric.size), numeric.start, numeric.size);

    return jit_spell(UNKNOWNOID, DirectFunctionCall1(numeric_out, aligned), AS_JSON, room);
}

static bool
print_item(StringInfo text, JsonItem item, int depth)
{
    Room room;
    Bytes spelling;

    switch (item.type)
    {
    case JENTRY_ISCONTAINER:
        return depth < DEEPEST_BUILT && print_container(text, item, depth);
    case JENTRY_ISSTRING:
        return jit_append_quoted(text, bytes_of(item));
    case JENTRY_ISNUMERIC:
        spelling = spell_number(bytes_of(item), &room);
        break;
    case JENTRY_ISNULL:
        spelling = BYTES_OF("null");
        break;
    default:
        spelling = item.type == JENTRY_ISBOOL_TRUE ? BYTES_OF("true") : BYTES_OF("false");
    }
    append(text, spelling);
    /* A few bytes of a number can spell a hundred thousand digits. */
    return text->len <= 8 * LONGEST_BUILT;
}

int64
jit_print_jsonb(JsonItem item)
{
    StringInfoData text = begin_varlena();

    return item.size <= LONGEST_BUILT && print_item(&text, item, 0) ? (int64) end_varlena(&text)
                                                                    : UNCOVERED;
}

int64
jit_jsonb_as_text(Datum jsonb)
{
    return toast_raw_datum_size(jsonb) <= LONGEST_BUILT ? jit_print_jsonb(jit_open_jsonb(jsonb))
                                                        : UNCOVERED;
}
