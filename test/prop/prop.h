/* Shared by the SQL wrappers of the test-only module. */
#ifndef DLQ_TEST_PROP_H
#define DLQ_TEST_PROP_H

#include "fmgr.h"
#include "utils/builtins.h"

#include "base/definition.h"

#define PROP_FUNCTION(name)                                                                        \
    PG_FUNCTION_INFO_V1(name);                                                                     \
    PGDLLEXPORT Datum name(PG_FUNCTION_ARGS)

/* These pass SQL's NULL as C's, and back. */
extern char *prop_text(FunctionCallInfo fcinfo, int argument);
extern Jsonb *prop_json(FunctionCallInfo fcinfo, int argument);
extern Datum prop_return_text(FunctionCallInfo fcinfo, const char *value);
extern Datum prop_return_json(FunctionCallInfo fcinfo, Jsonb *value);

/* A queue with one step, from {"queue", "step", "match", "redact", "secrets", "rules"}. */
extern Queue *prop_queue(FunctionCallInfo fcinfo, int argument);

#endif
