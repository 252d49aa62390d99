#include "postgres.h"

extern PGDLLEXPORT int32 probe_in_another_file(int32 value);

int32
probe_in_another_file(int32 value)
{
    return value ^ 515151;
}
