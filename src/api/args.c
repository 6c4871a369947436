/* Arguments and results of the SQL functions. */
#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "api/args.h"
#include "base/duration.h"
#include "base/errors.h"
#include "policy/ascii.h"

#define REASON_HINT "Say why, as in reason => 'tax code added'. It goes in the audit log."

Datum
args_require(FunctionCallInfo fcinfo, int n, const char *name)
{
    if (unlikely(PG_ARGISNULL(n)))
        refuse(ERRCODE_NULL_VALUE_NOT_ALLOWED, psprintf("Give a value for %s.", name),
               "%s cannot be null", name);
    return PG_GETARG_DATUM(n);
}

char *
args_required_string(FunctionCallInfo fcinfo, int n, const char *name)
{
    return TextDatumGetCString(args_require(fcinfo, n, name));
}

char *
args_string(FunctionCallInfo fcinfo, int n)
{
    return PG_ARGISNULL(n) ? NULL : TextDatumGetCString(PG_GETARG_DATUM(n));
}

/* A value from a table may be a gigabyte when expanded, so its size is read from its header. */
static void *
expand(FunctionCallInfo fcinfo, int n)
{
    Datum value = PG_GETARG_DATUM(n);

    if (!VARATT_IS_EXTENDED(DatumGetPointer(value)))
        return DatumGetPointer(value);

    Size size = toast_raw_datum_size(value) - VARHDRSZ;
    if (size > MAX_PAYLOAD_BYTES)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Leave it in its table, and pass its id or hash.",
               "a stored value of %zu bytes is too large to pass to %s()", size,
               get_func_name(fcinfo->flinfo->fn_oid));
    return PG_DETOAST_DATUM(value);
}

text *
args_text(FunctionCallInfo fcinfo, int n)
{
    return PG_ARGISNULL(n) ? NULL : expand(fcinfo, n);
}

text *
args_required_text(FunctionCallInfo fcinfo, int n, const char *name)
{
    args_require(fcinfo, n, name);
    return expand(fcinfo, n);
}

Jsonb *
args_json(FunctionCallInfo fcinfo, int n)
{
    return PG_ARGISNULL(n) ? NULL : expand(fcinfo, n);
}

Jsonb *
args_required_json(FunctionCallInfo fcinfo, int n, const char *name)
{
    args_require(fcinfo, n, name);
    return expand(fcinfo, n);
}

pg_uuid_t *
args_uuid(FunctionCallInfo fcinfo, int n)
{
    return PG_ARGISNULL(n) ? NULL : PG_GETARG_UUID_P(n);
}

int64
args_duration(FunctionCallInfo fcinfo, int n, const char *name)
{
    if (PG_ARGISNULL(n))
        return 0;

    const Interval *interval = PG_GETARG_INTERVAL_P(n);
    const double most = MAX_DURATION_YEARS * DAYS_PER_YEAR * (double) USECS_PER_DAY;
    double estimate = duration_estimate(interval);

    if (estimate < 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Write a duration such as '30 seconds' or '2 days'.", "%s cannot be negative", name);
    if (estimate > most || fabs((double) interval->time) > most)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "For no practical end, write '100 years'.",
               "%s cannot be longer than %d years", name, MAX_DURATION_YEARS);
    return duration_of(interval);
}

List *
args_strings(FunctionCallInfo fcinfo, int n, const char *name)
{
    if (PG_ARGISNULL(n))
        return NIL;

    ArrayIterator iterator = array_create_iterator(PG_GETARG_ARRAYTYPE_P(n), 0, NULL);
    List *strings = NIL;
    Datum value;
    bool isnull;

    while (array_iterate(iterator, &value, &isnull))
    {
        if (isnull)
            refuse(ERRCODE_NULL_VALUE_NOT_ALLOWED, "Leave that element out.",
                   "%s cannot hold a null", name);
        strings = lappend(strings, TextDatumGetCString(value));
    }
    array_free_iterator(iterator);
    return strings;
}

char *
args_reason(FunctionCallInfo fcinfo, int n)
{
    if (PG_ARGISNULL(n))
        refuse(ERRCODE_NULL_VALUE_NOT_ALLOWED, REASON_HINT, "reason cannot be null");

    char *reason = ascii_trim(args_string(fcinfo, n));
    if (*reason == '\0')
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, REASON_HINT, "reason cannot be blank");
    return reason;
}

void
result_begin(FunctionCallInfo fcinfo)
{
    bool scalar = get_call_result_type(fcinfo, NULL, NULL) == TYPEFUNC_SCALAR;

    InitMaterializedSRF(fcinfo, scalar ? MAT_SRF_USE_EXPECTED_DESC : MAT_SRF_BLESS);
}

void
result_add(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
    static bool no_nulls[MaxTupleAttributeNumber];
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

    tuplestore_putvalues(result->setResult, result->setDesc, values,
                         nulls != NULL ? nulls : no_nulls);
}
