/* What the interpreter does with macros and inline functions. */
#include "helper.h"

#include "executor/tuptable.h"
#include "utils/expandeddatum.h"

/* For functions that are strict and never return NULL. */
Datum
jit_call1(Datum call, Datum a)
{
    FunctionCallInfo fcinfo = (FunctionCallInfo) call;

    fcinfo->args[0] = (NullableDatum) {.value = a};
    fcinfo->isnull = false;
    return FunctionCallInvoke(fcinfo);
}

Datum
jit_call2(Datum call, Datum a, Datum b)
{
    ((FunctionCallInfo) call)->args[1] = (NullableDatum) {.value = b};
    return jit_call1(call, a);
}

Datum
jit_call3(Datum call, Datum a, Datum b, Datum c)
{
    ((FunctionCallInfo) call)->args[2] = (NullableDatum) {.value = c};
    return jit_call2(call, a, b);
}

Datum
jit_read_only(Datum varlena)
{
    if (unlikely(VARATT_IS_EXTERNAL(DatumGetPointer(varlena))))
        return MakeExpandedObjectReadOnlyInternal(varlena);
    return varlena;
}

Datum
jit_varlena_size(Datum varlena)
{
    return VARSIZE_ANY(DatumGetPointer(varlena));
}

Datum
jit_cstring_size(Datum string)
{
    return strlen(DatumGetCString(string)) + 1;
}

Datum
jit_deform(Datum slot, Datum count)
{
    slot_getsomeattrs((TupleTableSlot *) slot, DatumGetInt32(count));
    return 0;
}
