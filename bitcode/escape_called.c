/* Lets a call of a plan node be abandoned from within, as an ERROR would but without one. */
#include "helper.h"

#include "executor/executor.h"

/* True if the node has returned, and false if `jit_escape(*point)` has ended its call. */
bool
jit_call_escapably(ExecProcNodeMtd function, PlanState *node, void **point, TupleTableSlot **slot)
{
    MemoryContext memory = CurrentMemoryContext;
    sigjmp_buf here;

    *point = &here;
    if (sigsetjmp(here, 0) != 0)
    {
        MemoryContextSwitchTo(memory);
        return false;
    }
    *slot = function(node);
    return true;
}

void
jit_escape(sigjmp_buf *point)
{
    siglongjmp(*point, 1);
}
