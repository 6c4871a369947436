/* Calling an owner's SQL functions: handlers, probes and compensations. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/uuid.h"
#include "call/callee.h"
#include "call/deferred.h"
#include "call/guard.h"
#include "call/handler.h"
#include "call/handler_log.h"
#include "call/protect.h"
#include "call/watchdog.h"
#include "policy/classify.h"

#define JOB_COLUMNS 14
#define VERSION_COLUMN 11 /* the only one in which zero is a value */

/* dlq_raise's arguments travel in error fields that survive a PL/pgSQL "RAISE;". */
#define RAISED_CLASS PG_DIAG_DATATYPE_NAME
#define RAISED_CODE PG_DIAG_CONSTRAINT_NAME
#define RAISED_DELAY PG_DIAG_COLUMN_NAME

static Oid job_type;

static void
forget_job_type(Datum unused, int cache, uint32 hash)
{
    job_type = InvalidOid;
}

static TupleDesc
job_shape(void)
{
    static bool watching;

    if (!watching)
        CacheRegisterSyscacheCallback(TYPEOID, forget_job_type, 0);
    watching = true;
    if (!OidIsValid(job_type))
        job_type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("job"),
                                   ObjectIdGetDatum(get_namespace_oid("dlq", false)));
    return lookup_rowtype_tupdesc(job_type, -1);
}

HeapTuple
handler_job_tuple(const Intent *intent)
{
    TupleDesc shape = job_shape();
    Datum values[JOB_COLUMNS] = {
        UUIDPGetDatum(&intent->job_id),
        CStringGetTextDatum(intent->step->queue->name),
        CStringGetTextDatum(intent->step->name),
        PointerGetDatum(intent->payload),
        PointerGetDatum(intent->headers),
        PointerGetDatum(intent->key),
        CStringGetTextDatum(uuid_print(&intent->effect_key)),
        Int32GetDatum(intent->attempt),
        PointerGetDatum(intent->results),
        TimestampTzGetDatum(intent->enqueued_at),
        PointerGetDatum(intent->ordering_key),
        Int64GetDatum(intent->version),
        Int64GetDatum(intent->replay_id),
        intent->fence != 0 ? CStringGetTextDatum(lease_print(&intent->job_id, intent->fence)) : 0,
    };
    bool nulls[JOB_COLUMNS];

    if (shape->natts != JOB_COLUMNS)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "Run ALTER EXTENSION dlq UPDATE.",
               "type dlq.job does not match this version of the dlq library");
    for (int i = 0; i < JOB_COLUMNS; i++)
        nulls[i] = i == VERSION_COLUMN ? intent->version == NO_VERSION : values[i] == 0;

    HeapTuple tuple = heap_form_tuple(shape, values, nulls);
    ReleaseTupleDesc(shape);
    return tuple;
}

static Jsonb *
call_guarded(const Intent *intent)
{
    Callee *callee = callee_find(&intent->step->targets[intent->action]);
    Datum argument = callee->argument_type == JSONBOID
                         ? JsonbPGetDatum(intent->payload)
                         : HeapTupleGetDatum(handler_job_tuple(intent));
    Jsonb *result;

    CommandCounterIncrement();
    /* A volatile function takes snapshots of its own. */
    if (!callee->is_volatile)
        PushActiveSnapshot(GetTransactionSnapshot());
    if (intent->action == ACTION_PROBE)
    {
        XactReadOnly = true;
        result = callee_collect(callee, argument);
    }
    else
        result = callee_call(callee, argument);
    if (!callee->is_volatile)
        PopActiveSnapshot();
    CommandCounterIncrement();
    if (IsBackgroundWorker || intent->fires_deferred)
        deferred_fire();
    else
        deferred_try();
    return result;
}

Jsonb *
handler_call(const Intent *intent)
{
    bool read_only = XactReadOnly;
    int settings = NewGUCNestLevel();
    Jsonb *volatile result = NULL;

    /* A probe may be repeated, and often has to ask another server. */
    guard_enter(intent->step->external || intent->action == ACTION_PROBE);
    handler_log_intent = intent;
    PG_TRY();
    {
        result = call_guarded(intent);
    }
    PG_FINALLY();
    {
        handler_log_intent = NULL;
        guard_leave();
    }
    PG_END_TRY();
    AtEOXact_GUC(false, settings);
    XactReadOnly = read_only;

    /* It caught the cancel, so it may have skipped part of its work. */
    if (watchdog_has_fired())
        ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("the step was cancelled"));
    if (result != NULL && VARSIZE(result) > MAX_PAYLOAD_BYTES)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Return an id, and keep the data in a table.",
               "the step's result is over the limit of %zu bytes", MAX_PAYLOAD_BYTES);
    return result;
}

static void
describe_raised(const ErrorData *error, Failure *failure)
{
    for (ErrorClass known = CLASS_TRANSPORT; known <= CLASS_BUG; known++)
        if (strcmp(error->datatype_name, class_name(known)) == 0)
            failure->error_class = known;
    failure->code = error->constraint_name;
    failure->other_code = NULL;
    if (error->column_name != NULL)
        failure->retry_after = Max(strtoll(error->column_name, NULL, 10), 0);
    failure->effect_unknown &= class_leaves_doubt(failure->error_class);
}

void
handler_describe_error(const Intent *intent, const ErrorData *error, Failure *failure)
{
    const Target *target = &intent->step->targets[intent->action];
    Callee *callee = callee_last_found(target);

    *failure = (Failure){
        .error_class = classify_sqlstate(error->sqlerrcode),
        .code = pstrdup(unpack_sql_state(error->sqlerrcode)),
        .other_code = error->constraint_name,
        .message = error->message,
        .detail = error->detail,
        .context = error->context,
        .destination = target->function,
        .version = callee != NULL ? callee_version(callee) : NULL,
        /* An external function may fail after it has acted. */
        .effect_unknown = callee != NULL && !step_is_transactional(intent->step, intent->action),
    };
    if (error->hint != NULL)
        failure->detail =
            error->detail != NULL ? psprintf("%s %s", error->detail, error->hint) : error->hint;
    if (error->sqlerrcode == ERRCODE_DLQ_RAISED && error->datatype_name != NULL)
        describe_raised(error, failure);
    if (watchdog_has_fired())
    {
        failure->error_class = CLASS_TIMEOUT;
        failure->code = "57014";
        failure->other_code = NULL;
        failure->message = "the step ran past its timeout";
    }
}

/* A cancel meant for the application's own statement is not the job's failure. */
static bool
is_callers_cancel(const ErrorData *error)
{
    return !IsBackgroundWorker && error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
           error->funcname != NULL && strcmp(error->funcname, "ProcessInterrupts") == 0;
}

ErrorData *
handler_protect(void (*work)(void *), void *argument)
{
    /* No further cancel may arrive while the first is being dealt with. */
    ErrorData *error = protect(work, argument, watchdog_stop);

    if (error != NULL && is_callers_cancel(error))
        ReThrowError(error);
    return error;
}

typedef struct Try
{
    const Intent *intent;
    Jsonb *result;
} Try;

static void
try_call(void *argument)
{
    Try *attempt = argument;

    attempt->result = handler_call(attempt->intent);
}

void
handler_try(const Intent *intent, Outcome *outcome)
{
    Try attempt = {.intent = intent};
    ErrorData *error = handler_protect(try_call, &attempt);

    *outcome = (Outcome){.failed = error != NULL, .result = error == NULL ? attempt.result : NULL};
    if (error != NULL)
        handler_describe_error(intent, error, &outcome->failure);
}

void
handler_raise(ErrorClass error_class, const char *message, const char *code, int64 retry_after)
{
    ereport(ERROR, errcode(ERRCODE_DLQ_RAISED), errmsg_internal("%s", message),
            err_generic_string(RAISED_CLASS, class_name(error_class)),
            code != NULL ? err_generic_string(RAISED_CODE, code) : 0,
            retry_after > 0 ? err_generic_string(RAISED_DELAY, psprintf(INT64_FORMAT, retry_after))
                            : 0);
}
