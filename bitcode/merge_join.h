/* What nodeMergejoin.c keeps private. */
#pragma once

#include "helper.h"

#include "nodes/execnodes.h"
#include "utils/sortsupport.h"

/* Values of `mj_JoinState`. In all but AMONG_MATCHES, the next step is to fetch an outer row. */
enum
{
    /* The marked inner row has had the keys of an outer one. */
    AFTER_MATCH = 4,
    AMONG_MATCHES = 6,
    /* The last outer row came before the current inner one, whose keys are loaded. */
    BEHIND_INNER = 8,
    /* No inner row is left, and the outer ones go on without a partner. */
    AFTER_INNER = 11
};

/* MergeJoinClauseData */
typedef struct MergeKey
{
    ExprState *outer_expression, *inner_expression;
    Datum outer, inner;
    bool outer_is_null, inner_is_null;
    SortSupportData order;
} MergeKey;

INLINE MergeKey *
merge_keys(MergeJoinState *join)
{
    return (MergeKey *) join->mj_Clauses;
}

/* Whether the node's keys are laid out as above. */
extern bool jit_knows_merge_keys(MergeJoinState *join);
