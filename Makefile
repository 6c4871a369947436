EXTENSION = dlq
VERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" dlq.control)
MODULE_big = dlq
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
DATA_built = dlq--$(VERSION).sql
EXTRA_CLEAN = $(OBJS:.o=.d)

# Hidden symbols keep our names apart from the server's, and let calls skip the PLT.
PG_CPPFLAGS = -Isrc -DDLQ_VERSION='"$(VERSION)"' \
	-D'PGDLLEXPORT=__attribute__((visibility("default")))'
PG_CFLAGS = -std=gnu11 -Wno-declaration-after-statement -fvisibility=hidden -MMD -MP
SHLIB_LINK = -lcurl -lm

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
override with_llvm = no
include $(PGXS)

$(DATA_built): $(sort $(wildcard sql/[0-9]*.sql))
	cat $^ > $@

-include $(OBJS:.o=.d)
