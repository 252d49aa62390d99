/*
 * Substitutes for the functions that build a value from arguments of any types. PostgreSQL looks
 * up how to spell each of those, for JSON in every call. Each of ours ends in the server's own
 * function if it meets anything unusual.
 */
#include "jsonb.h"
#include "spelling.h"

#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgrprotos.h"

extern void jit_count_built(uint64 values);

/* The counter is shared, and so is not touched for each. */
static Datum
built(StringInfo varlena)
{
    const uint64 batch = 64;
    static uint64 values;

    if (++values % batch == 0)
        jit_count_built(batch);
    return end_varlena(varlena);
}

/* Only a literal of type unknown is sure to be a C string. */
INLINE Oid
type_of(FunctionCallInfo fcinfo, int index)
{
    const Node *argument = list_nth(((FuncExpr *) fcinfo->flinfo->fn_expr)->args, index);
    Oid type = exprType(argument);

    return type != UNKNOWNOID || IsA(argument, Const) ? type : InvalidOid;
}

/* Whether a substitute knows the arguments' types. For a string there is no `object_type`. */
bool
jit_can_build(FunctionCallInfo fcinfo, Oid object_type)
{
    const FuncExpr *call = (FuncExpr *) fcinfo->flinfo->fn_expr;
    bool is_object = OidIsValid(object_type);

    if (call == NULL || !IsA(call, FuncExpr) || call->funcvariadic ||
        list_length(call->args) != PG_NARGS() || (is_object && PG_NARGS() % 2 != 0))
        return false;
    for (int index = 0; index < PG_NARGS(); index++)
    {
        Oid type = type_of(fcinfo, index);

        if (is_object && index % 2 == 0
                ? type != UNKNOWNOID && type != TEXTOID && type != VARCHAROID
                : !jit_can_spell(type) && !(is_object && type == object_type))
            return false;
    }
    return true;
}

/* False if the argument is left to PostgreSQL. It is not NULL. */
INLINE bool
spell_argument(FunctionCallInfo fcinfo, int index, Style style, Room *room, Bytes *spelling)
{
    *spelling = jit_spell(type_of(fcinfo, index), PG_GETARG_DATUM(index), style, room);
    return spelling->start != NULL && spelling->size <= LONGEST_BUILT;
}

static Datum
concatenate(FunctionCallInfo fcinfo, int first, Bytes separator, PGFunction original)
{
    StringInfoData text = begin_varlena();
    bool is_first = true;
    Bytes spelling;
    Room room;

    for (int index = first; index < PG_NARGS(); index++)
    {
        if (PG_ARGISNULL(index))
            continue;
        if (!spell_argument(fcinfo, index, AS_TEXT, &room, &spelling))
            return original(fcinfo);
        if (!is_first)
            append(&text, separator);
        append(&text, spelling);
        is_first = false;
    }
    return built(&text);
}

Datum
jit_concat(PG_FUNCTION_ARGS)
{
    return concatenate(fcinfo, 0, BYTES_OF(""), text_concat);
}

Datum
jit_concat_ws(PG_FUNCTION_ARGS)
{
    Bytes separator = {NULL};

    if (!PG_ARGISNULL(0))
        separator = jit_spell(TEXTOID, PG_GETARG_DATUM(0), AS_TEXT, NULL);
    if (separator.start == NULL || separator.size > LONGEST_BUILT)
        return text_concat_ws(fcinfo);
    return concatenate(fcinfo, 1, separator, text_concat_ws);
}

INLINE bool
is_number(Oid type)
{
    return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID;
}

INLINE bool
read_key(FunctionCallInfo fcinfo, int index, Bytes *key)
{
    return !PG_ARGISNULL(index) && spell_argument(fcinfo, index, AS_JSON, NULL, key);
}

static bool
append_json_value(StringInfo text, FunctionCallInfo fcinfo, int index)
{
    Oid type = type_of(fcinfo, index);
    Bytes spelling = BYTES_OF("null");
    Room room;

    if (!PG_ARGISNULL(index))
        spelling =
            jit_spell(type == JSONOID ? TEXTOID : type, PG_GETARG_DATUM(index), AS_JSON, &room);
    if (spelling.start == NULL || spelling.size > LONGEST_BUILT)
        return false;
    if (!PG_ARGISNULL(index) && !is_number(type) && type != BOOLOID && type != JSONOID)
        return jit_append_quoted(text, spelling);
    append(text, spelling);
    return true;
}

Datum
jit_json_build_object(PG_FUNCTION_ARGS)
{
    StringInfoData text = begin_varlena();
    Bytes key;

    append(&text, BYTES_OF("{"));
    for (int index = 0; index < PG_NARGS(); index += 2)
    {
        if (index > 0)
            append(&text, BYTES_OF(", "));
        if (!read_key(fcinfo, index, &key) || !jit_append_quoted(&text, key))
            return json_build_object(fcinfo);
        append(&text, BYTES_OF(" : "));
        if (!append_json_value(&text, fcinfo, index + 1))
            return json_build_object(fcinfo);
    }
    append(&text, BYTES_OF("}"));
    return built(&text);
}

/* Its type is ABSENT_ITEM if the argument is left to PostgreSQL. */
static JsonItem
argument_as_item(FunctionCallInfo fcinfo, int index, Room *room)
{
    Oid type = type_of(fcinfo, index);
    Datum value = PG_GETARG_DATUM(index);
    JsonItem item = {ABSENT_ITEM, 0, ""};
    Bytes string;

    if (PG_ARGISNULL(index))
        item.type = JENTRY_ISNULL;
    else if (type == BOOLOID)
        item.type = DatumGetBool(value) ? JENTRY_ISBOOL_TRUE : JENTRY_ISBOOL_FALSE;
    else if (type == JSONBOID)
        item = jit_open_jsonb(value);
    else if (is_number(type))
    {
        Decimal number = type == NUMERICOID ? open_decimal(value)
                         : type == INT8OID  ? (Decimal) {DatumGetInt64(value)}
                         : type == INT4OID  ? (Decimal) {DatumGetInt32(value)}
                                            : (Decimal) {DatumGetInt16(value)};

        if (number.scale < 0)
            return item;

        const char *numeric = DatumGetPointer(pack_wide((Wide) {number.low, number.scale}));

        item = (JsonItem) {JENTRY_ISNUMERIC, VARSIZE(numeric), numeric};
    }
    else if (spell_argument(fcinfo, index, AS_JSON, room, &string))
        item = item_of(JENTRY_ISSTRING, string);
    return item;
}

/* PostgreSQL encodes a nested value again by recursion, which may exhaust its stack. */
static bool
is_deep(JsonItem item, int depth)
{
    /* A level takes at least a header and an entry. */
    const size_t surely_shallow = (sizeof(uint32) + sizeof(JEntry)) * DEEPEST_BUILT;

    if (item.type != JENTRY_ISCONTAINER || item.size <= surely_shallow)
        return false;

    uint32 count = count_of(item), first = has_flag(item, JB_FOBJECT) ? count : 0;
    uint32 offset = offset_of(item, first);

    for (uint32 index = 0; index < count; index++)
        if (depth == DEEPEST_BUILT || is_deep(next_item(item, first + index, &offset), depth + 1))
            return true;
    return false;
}

/* Adds an item to an object of so many entries, and writes its entry. */
static void
put_item(StringInfo object, int entries, int index, JsonItem item)
{
    const int first_entry = VARHDRSZ + sizeof(uint32);
    int data = first_entry + entries * (int) sizeof(JEntry), start = object->len;

    if (item.type == JENTRY_ISNUMERIC || item.type == JENTRY_ISCONTAINER)
        append(object, (Bytes) {"\0\0\0", INTALIGN(start) - start});
    append(object, bytes_of(item));
    ((JEntry *) (object->data + first_entry))[index] =
        item.type | (index % JB_OFFSET_STRIDE == 0 ? JENTRY_HAS_OFF | (object->len - data)
                                                   : (JEntry) (object->len - start));
}

typedef struct Member
{
    Bytes key;
    int argument;
} Member;

/* Keeps the members in jsonb's order. False if the key is there already. */
static bool
insert_member(Member *members, int count, Member new)
{
    for (; count > 0; count--)
    {
        Bytes other = members[count - 1].key;
        int order = other.size != new.key.size ? ORDER(other.size, new.key.size)
                                               : memcmp(other.start, new.key.start, other.size);

        if (order == 0)
            return false;
        if (order < 0)
            break;
        members[count] = members[count - 1];
    }
    members[count] = new;
    return true;
}

Datum
jit_jsonb_build_object(PG_FUNCTION_ARGS)
{
    StringInfoData object = begin_varlena();
    Member members[FUNC_MAX_ARGS / 2];
    int count = PG_NARGS() / 2;
    uint32 header = count | JB_FOBJECT;
    Bytes key;
    Room room;

    for (int index = 0; index < count; index++)
        if (!read_key(fcinfo, 2 * index, &key) ||
            !insert_member(members, index, (Member) {key, 2 * index + 1}))
            return jsonb_build_object(fcinfo);
    append(&object, (Bytes) {(char *) &header, sizeof header});
    enlargeStringInfo(&object, PG_NARGS() * (int) sizeof(JEntry));
    object.len += PG_NARGS() * (int) sizeof(JEntry);
    for (int index = 0; index < count; index++)
        put_item(&object, PG_NARGS(), index, item_of(JENTRY_ISSTRING, members[index].key));
    for (int index = 0; index < count; index++)
    {
        JsonItem item = argument_as_item(fcinfo, members[index].argument, &room);

        if (item.type == ABSENT_ITEM || item.size > LONGEST_BUILT || is_deep(item, 0))
            return jsonb_build_object(fcinfo);
        put_item(&object, PG_NARGS(), count + index, item);
    }
    return built(&object);
}
