# A test-only module that gives SQL a way into src/base and src/policy. See test/sql/prop_*.sql.
MODULE_big = dlq_prop
SOURCE_DIRS = ../../src/base ../../src/policy
OBJS = $(notdir $(patsubst %.c,%.o,$(wildcard *.c $(SOURCE_DIRS:=/*.c))))
vpath %.c $(SOURCE_DIRS)

PG_CPPFLAGS = -I../../src -D'PGDLLEXPORT=__attribute__((visibility("default")))'
PG_CFLAGS = -std=gnu11 -fvisibility=hidden
SHLIB_LINK = -lm

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
override with_llvm = no
include $(PGXS)

override CFLAGS += -Wno-declaration-after-statement
$(OBJS): $(wildcard *.h $(SOURCE_DIRS:=/*.h))
