/*
 * Helpers are compiled twice: into the library, for code that calls them, and into bitcode, for
 * optimised code to inline. Those in a file named *_called.c go into the library alone.
 *
 * crates/program/src/helper.rs lists and describes them. Each takes and returns 64-bit words,
 * whatever they stand for, so that one calling convention serves all.
 */
#pragma once

#include "postgres.h"

#include "fmgr.h"
#if __has_include("varatt.h")
#include "varatt.h"
#endif

/* Returned, before anything has changed, for values that are left to PostgreSQL's function. */
#define UNCOVERED PG_INT64_MIN

#define INLINE static inline __attribute__((always_inline))

/*
 * So many prefetches are made in a row. One that misses the TLB holds up what follows it, and
 * overlaps only with others that are near.
 */
#define BURST 16
#define CACHE_LINE 64

/* Negative, zero or positive. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
