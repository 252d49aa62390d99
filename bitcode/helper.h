/*
 * Helpers are compiled twice: into the library, for code that calls them, and into bitcode, for
 * optimised code to inline. crates/program/src/helper.rs lists them. Each takes and returns
 * Datums, whatever they stand for, so that one calling convention serves all.
 */
#pragma once

#include "postgres.h"

#include "fmgr.h"
#if __has_include("varatt.h")
#include "varatt.h"
#endif
