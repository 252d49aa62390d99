# An extension as anyone would write one, for the tests of inlining, faults and hooks.
MODULE_big = probe
OBJS = executor.o probe.o sandbox.o shared.o

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
