#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC;

/* Constants that are easy to find in IR. A test rebuilds the library with another. */
#ifndef MARK
#define MARK 424242
#endif

extern PGDLLEXPORT int32 probe_in_another_file(int32 value);

PG_FUNCTION_INFO_V1(probe_mark);
PG_FUNCTION_INFO_V1(probe_nested);
PG_FUNCTION_INFO_V1(probe_count);
PG_FUNCTION_INFO_V1(probe_multiply_add);
PG_FUNCTION_INFO_V1(probe_multiply_then_add);

Datum
probe_mark(PG_FUNCTION_ARGS)
{
    PG_RETURN_INT32(PG_GETARG_INT32(0) ^ MARK);
}

Datum
probe_nested(PG_FUNCTION_ARGS)
{
    PG_RETURN_INT32(probe_in_another_file(PG_GETARG_INT32(0)));
}

Datum
probe_count(PG_FUNCTION_ARGS pg_attribute_unused())
{
    static int32 calls;

    PG_RETURN_INT32(++calls);
}

/* Where the processor can, gcc fuses these statements and clang does not. */
Datum
probe_multiply_then_add(PG_FUNCTION_ARGS)
{
    double square = PG_GETARG_FLOAT8(0) * PG_GETARG_FLOAT8(0);

    PG_RETURN_FLOAT8(square + PG_GETARG_FLOAT8(1));
}

/* clang fuses this one, and gcc only where the processor can. */
Datum
probe_multiply_add(PG_FUNCTION_ARGS)
{
    PG_RETURN_FLOAT8(PG_GETARG_FLOAT8(0) * PG_GETARG_FLOAT8(0) + PG_GETARG_FLOAT8(1));
}
