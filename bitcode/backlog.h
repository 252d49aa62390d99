/* The rows that a window has fetched from the node below and may still read, by their positions. */
#pragma once

#include "form.h"

#include "nodes/execnodes.h"

typedef struct Backlog Backlog;

/* In the current memory context. It is emptied whenever `user` is rescanned or ended. */
extern Backlog *jit_new_backlog(PlanState *user, Former *former);

/* Its position is the number of those before. */
extern void jit_add_to_backlog(Backlog *backlog, TupleTableSlot *row);

/* One that `is_fleeting` has been read from a file, and lasts only until the next call. */
extern MinimalTuple jit_backlog_row(Backlog *backlog, int64 position, bool *is_fleeting);

/* Gives its memory and its file back. */
extern void jit_empty_backlog(Backlog *backlog);

/* No row before this one is needed again. */
extern void jit_trim_backlog(Backlog *backlog, int64 position);
