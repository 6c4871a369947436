PG_CONFIG ?= pg_config
DLQ_VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" dlq.control)

# These set the machine up themselves, so they must work before PostgreSQL is installed.
TASKS = test torture demo bench lint format start stop psql reference dist

ifneq ($(filter $(TASKS),$(MAKECMDGOALS)),)

export PG_CONFIG ONLY SCALE ROUNDS
.PHONY: $(MAKECMDGOALS)
.NOTPARALLEL:

test:
	@test/tools/with-stage test test/tools/run-tests
torture:
	@test/tools/with-stage demo perl test/torture/torture.pl
demo:
	@test/tools/with-stage demo perl test/demo/demo.pl
bench:
	@test/tools/with-stage bench test/bench/run
start stop psql:
	@test/tools/with-stage demo perl test/tools/scratch.pl $@
reference:
	@test/tools/with-stage demo perl test/tools/reference.pl
dist:
	git archive --format=zip --prefix=dlq-$(DLQ_VERSION)/ --output=dlq-$(DLQ_VERSION).zip HEAD
lint format:
	@test/tools/$@ $(FILES)
$(filter-out $(TASKS),$(MAKECMDGOALS)):
	@$(MAKE) --no-print-directory $@

else

EXTENSION = dlq
MODULE_big = dlq
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
DELTAS := $(shell printf '%s\n' $(wildcard sql/upgrade/*.sql) | sort -V)
DATA_built = dlq--$(DLQ_VERSION).sql $(DELTAS:sql/upgrade/%.sql=dlq--%--$(DLQ_VERSION).sql)
EXTRA_CLEAN = $(OBJS:.o=.d) .built-with test/out

PG_CPPFLAGS = -Isrc -DDLQ_VERSION='"$(DLQ_VERSION)"'
PG_CFLAGS = -std=gnu11 -fno-semantic-interposition -MMD -MP
SHLIB_LINK = -lcurl -lm -Wl,--version-script=src/exports.map

PGXS := $(shell $(PG_CONFIG) --pgxs 2>/dev/null)
ifeq ($(wildcard $(shell $(PG_CONFIG) --includedir-server 2>/dev/null)/postgres.h),)
$(error PostgreSQL's server headers were not found through "$(PG_CONFIG)". Install them \
	(Debian: postgresql-server-dev-15, or your server's version), or pass PG_CONFIG=/path/to/pg_config)
endif
override with_llvm = no
include $(PGXS)

# After the include, to come later than the server's own -Wdeclaration-after-statement.
override CFLAGS += -Wno-declaration-after-statement

# A binary distribution may assume the compiler, warnings and C library that built it.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
override CFLAGS := -Wall $(filter-out -W%,$(CFLAGS)) -idirafter $(CURDIR)/test/tools/include
endif

dlq--$(DLQ_VERSION).sql: $(sort $(wildcard sql/[0-9]*.sql)) sql
	cat $(filter %.sql,$^) > $@

# From each older version straight to this one: the deltas since, then every function and view.
REGENERATED = $(sort $(wildcard sql/[2-9]*.sql))
dlq--%--$(DLQ_VERSION).sql: sql/upgrade/%.sql sql/00_library.sql $(DELTAS) $(REGENERATED) sql
	cat sql/00_library.sql $$(printf '%s\n' $(DELTAS) | sed -n '\|^$<$$|,$$p') > $@
	sed -E 's/^CREATE (FUNCTION|VIEW) /CREATE OR REPLACE \1 /' $(REGENERATED) >> $@

# Rewritten only when the server or the flags change, which rebuilds every object.
BUILT_WITH = $(includedir_server) $(VERSION) $(DLQ_VERSION) $(CC) $(CFLAGS)
$(OBJS): .built-with
.built-with: FORCE
	@echo '$(BUILT_WITH)' | cmp -s - $@ && exit; \
	$(CC) $(CPPFLAGS) -E -include curl/curl.h -x c /dev/null >/dev/null 2>&1 || { \
		echo "libcurl's headers were not found. Install them (Debian: libcurl4-openssl-dev)." >&2; \
		exit 1; }; \
	rm -f test/prop/*.o test/prop/*.so; echo '$(BUILT_WITH)' > $@

deb: all
	root=$$(mktemp -d) && trap 'rm -rf "$$root"' EXIT && \
		$(MAKE) install DESTDIR="$$root" && packaging/deb $(DLQ_VERSION) '$(PG_CONFIG)' "$$root"

# For test/tools: the extension with its test-only module, and the flags that linters need.
install-for-tests: install
ifneq ($(wildcard test/prop/Makefile),)
	$(MAKE) -C test/prop install with_llvm=no CC='$(CC)' \
		CFLAGS='$(filter-out $(PG_CFLAGS),$(CFLAGS))'
endif
print-compiler:
	@printf '%s\n' $(CC) $(CFLAGS) $(CPPFLAGS)

.PHONY: FORCE deb install-for-tests print-compiler
-include $(OBJS:.o=.d)

endif
