/* Arguments and results of the SQL functions. None is STRICT, so that a NULL can be explained. */
#ifndef DLQ_API_ARGS_H
#define DLQ_API_ARGS_H

#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

/* The argument's value. NULL raises 22004, naming it. */
extern Datum args_require(FunctionCallInfo fcinfo, int n, const char *name);
extern char *args_required_string(FunctionCallInfo fcinfo, int n, const char *name);
extern text *args_required_text(FunctionCallInfo fcinfo, int n, const char *name);
extern Jsonb *args_required_json(FunctionCallInfo fcinfo, int n, const char *name);

/*
 * Each gives NULL for SQL's NULL. Values are detoasted, with a 4-byte header; a text or jsonb that
 * would then be larger than a payload may be is refused first.
 */
extern char *args_string(FunctionCallInfo fcinfo, int n);
extern text *args_text(FunctionCallInfo fcinfo, int n);
extern Jsonb *args_json(FunctionCallInfo fcinfo, int n);
extern pg_uuid_t *args_uuid(FunctionCallInfo fcinfo, int n);

/* An interval in microseconds, or 0 for NULL. Refuses a negative one, or one over 1,000 years. */
extern int64 args_duration(FunctionCallInfo fcinfo, int n, const char *name);

/* A text[] as a list of char *, or NIL for NULL. Refuses a NULL element. */
extern List *args_strings(FunctionCallInfo fcinfo, int n, const char *name);

/* A reason for the audit log. Refuses NULL (22004) and a blank (22023). */
extern char *args_reason(FunctionCallInfo fcinfo, int n);

/* For a SETOF function, of rows or scalars: begin, add each row, return (Datum) 0. */
extern void result_begin(FunctionCallInfo fcinfo);
extern void result_add(FunctionCallInfo fcinfo, Datum *values, bool *nulls); /* nulls may be NULL */

#endif
