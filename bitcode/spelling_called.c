/* Spells the common types, for casts to text and for the functions that build strings. */
#include "calendar.h"
#include "spelling.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/uuid.h"

static const Bytes unspelt = {NULL, 0};

Bytes
jit_spell_decimal(int64 low, int64 scale, Room *room)
{
    char *end = room->bytes + sizeof room->bytes, *start = end;
    uint64 rest = low < 0 ? -(uint64) low : (uint64) low;

    if (scale < 0)
        return unspelt;
    for (int64 place = 0; rest > 0 || place <= scale; place++, rest /= 10)
    {
        if (place == scale && place > 0)
            *--start = '.';
        *--start = (char) ('0' + rest % 10);
    }
    if (low < 0)
        *--start = '-';
    return (Bytes) {start, end - start};
}

static Bytes
spell_uuid(const uint8 *bytes, Room *room)
{
    static const char hex_digits[] = "0123456789abcdef";
    char *next = room->bytes;

    for (int byte = 0; byte < UUID_LEN; byte++)
    {
        if (byte == 4 || byte == 6 || byte == 8 || byte == 10)
            *next++ = '-';
        *next++ = hex_digits[bytes[byte] >> 4];
        *next++ = hex_digits[bytes[byte] & 15];
    }
    return (Bytes) {room->bytes, next - room->bytes};
}

/* A separator, unless that is zero, and so many digits. Gives their end. */
INLINE char *
put_field(char *next, char separator, int64 value, int digits)
{
    if (separator != 0)
        *next++ = separator;
    for (int digit = digits - 1; digit >= 0; digit--, value /= 10)
        next[digit] = (char) ('0' + value % 10);
    return next + digits;
}

static char *
put_time(char *next, int64 time, Style style)
{
    int64 seconds = time / USECS_PER_SEC;

    next = put_field(next, style == AS_JSON ? 'T' : ' ', seconds / SECS_PER_HOUR, 2);
    next = put_field(next, ':', seconds / SECS_PER_MINUTE % MINS_PER_HOUR, 2);
    next = put_field(next, ':', seconds % SECS_PER_MINUTE, 2);
    if (time % USECS_PER_SEC == 0)
        return next;
    next = put_field(next, '.', time % USECS_PER_SEC, MAX_TIMESTAMP_PRECISION);
    while (next[-1] == '0')
        next--;
    return next;
}

static char *
put_offset(char *next, int64 offset, Style style)
{
    int64 seconds = labs(offset) / USECS_PER_SEC;

    next = put_field(next, offset < 0 ? '-' : '+', seconds / SECS_PER_HOUR, 2);
    if (seconds % SECS_PER_HOUR != 0 || style == AS_JSON)
        next = put_field(next, ':', seconds / SECS_PER_MINUTE % MINS_PER_HOUR, 2);
    if (seconds % SECS_PER_MINUTE != 0)
        next = put_field(next, ':', seconds % SECS_PER_MINUTE, 2);
    return next;
}

static Bytes
spell_moment(Oid type, Datum value, Style style, Room *room)
{
    int64 local = type == TIMESTAMPTZOID ? jit_zoned_timestamp((int64) value) : (int64) value;
    Moment moment = type == DATEOID ? (Moment) {DatumGetInt32(value)} : moment_of(local);

    if (!is_covered(moment.day) || (style == AS_TEXT && DateStyle != USE_ISO_DATES))
        return unspelt;

    Civil civil = civil_of(moment.day);
    char *next = put_field(room->bytes, 0, civil.year, 4);

    next = put_field(next, '-', civil.month, 2);
    next = put_field(next, '-', civil.day, 2);
    if (type != DATEOID)
        next = put_time(next, moment.time, style);
    if (type == TIMESTAMPTZOID)
        next = put_offset(next, local - (int64) value, style);
    return (Bytes) {room->bytes, next - room->bytes};
}

bool
jit_can_spell(Oid type)
{
    static const Oid types[] = {TEXTOID, VARCHAROID,   BPCHAROID,     UNKNOWNOID, BOOLOID,
                                INT2OID, INT4OID,      INT8OID,       NUMERICOID, UUIDOID,
                                DATEOID, TIMESTAMPOID, TIMESTAMPTZOID};

    for (size_t index = 0; index < lengthof(types); index++)
        if (types[index] == type)
            return true;
    return false;
}

Bytes
jit_spell(Oid type, Datum value, Style style, Room *room)
{
    Bytes string;

    switch (type)
    {
    case TEXTOID:
    case VARCHAROID:
    case BPCHAROID:
        return in_place(value, &string) && !memchr(string.start, 0, string.size) ? string : unspelt;
    case UNKNOWNOID:
        return (Bytes) {DatumGetCString(value), strlen(DatumGetCString(value))};
    case BOOLOID:
        string = DatumGetBool(value) ? BYTES_OF("true") : BYTES_OF("false");
        return style == AS_JSON ? string : (Bytes) {string.start, 1};
    case INT2OID:
        return jit_spell_decimal(DatumGetInt16(value), 0, room);
    case INT4OID:
        return jit_spell_decimal(DatumGetInt32(value), 0, room);
    case INT8OID:
        return jit_spell_decimal(DatumGetInt64(value), 0, room);
    case NUMERICOID:
        return spell_numeric(value, room);
    case UUIDOID:
        return spell_uuid((const uint8 *) value, room);
    case DATEOID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
        return spell_moment(type, value, style, room);
    default:
        return unspelt;
    }
}

bool
jit_append_quoted(StringInfo text, Bytes string)
{
    static const char named[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                 ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    size_t copied = 0;

    append(text, BYTES_OF("\""));
    for (size_t at = 0; at < string.size; at++)
    {
        uint8 byte = string.start[at];

        if (likely(byte >= ' ' && byte != '"' && byte != '\\'))
            continue;
        if (byte == 0)
            return false;
        append(text, (Bytes) {string.start + copied, at - copied});
        if (named[byte] != 0)
            append(text, (Bytes) {(char[]) {'\\', named[byte]}, 2});
        else
            appendStringInfo(text, "\\u%04x", byte);
        copied = at + 1;
    }
    append(text, (Bytes) {string.start + copied, string.size - copied});
    append(text, BYTES_OF("\""));
    return true;
}
