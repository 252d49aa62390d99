/* Values as their output functions write them. */
#pragma once

#include "decimal.h"

#include "lib/stringinfo.h"

/* What builds a longer string is PostgreSQL's, which also knows when that is too long. */
#define LONGEST_BUILT (1 << 20)
/* So many levels of JSON need little stack. */
#define DEEPEST_BUILT 16

/* For the spelling of any value but a string. */
typedef struct Room
{
    char bytes[2 * NARROW_DIGITS + 4];
} Room;

typedef enum Style
{
    AS_TEXT,
    /* Dates and times are then as in XML Schema, whatever DateStyle says. */
    AS_JSON
} Style;

extern bool jit_can_spell(Oid type);

/* Each gives a NULL start for a value that is left to PostgreSQL. */
extern Bytes jit_spell_decimal(int64 low, int64 scale, Room *room);
extern Bytes jit_spell(Oid type, Datum value, Style style, Room *room);

INLINE Bytes
spell_numeric(Datum numeric, Room *room)
{
    Decimal number = open_decimal(numeric);

    return jit_spell_decimal(number.low, number.scale, room);
}

/* Adds a string in JSON's quotes. False if it has a zero byte. */
extern bool jit_append_quoted(StringInfo text, Bytes string);

INLINE void
append(StringInfo text, Bytes bytes)
{
    if (unlikely(text->len + bytes.size >= (size_t) text->maxlen))
        enlargeStringInfo(text, (int) bytes.size);
    memcpy(text->data + text->len, bytes.start, bytes.size);
    text->len += (int) bytes.size;
}

#define BYTES_OF(literal) ((Bytes) {(literal), sizeof(literal) - 1})

/* Begins with room for the header. */
INLINE StringInfoData
begin_varlena(void)
{
    const int usual_size = 256;

    return (StringInfoData) {palloc(usual_size), VARHDRSZ, usual_size};
}

INLINE Datum
end_varlena(StringInfo varlena)
{
    SET_VARSIZE(varlena->data, varlena->len);
    return PointerGetDatum(varlena->data);
}
