/* Looks up keys of integers, dates, timestamps or UUIDs in a B-tree, for a scan of PostgreSQL's. */
#pragma once

#include "buffer.h"
#include "form.h"

#include "access/nbtree.h"
#include "access/relscan.h"

typedef struct Finder Finder;

typedef enum Finding
{
    /* The scan is at the first match, as after its access method's first call. */
    AT_FIRST_MATCH,
    NO_MATCH,
    /* Nothing has changed, and the access method has to do it. */
    NOT_SEARCHED
} Finding;

/* NULL unless each of the scan's keys is an equality on the index's next column, and of such a
 * type. */
extern Finder *jit_new_finder(IndexScanDesc scan);
extern Finding jit_find_matches(Finder *finder, IndexScanDesc scan);
