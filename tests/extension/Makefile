# An extension as anyone would write one, for the tests of inlining and of faults.
MODULE_big = probe
OBJS = probe.o sandbox.o shared.o

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
