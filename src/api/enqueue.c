/* dlq_enqueue, dlq_enqueue_batch and dlq_cancel. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "api/case_args.h"
#include "api/rights.h"
#include "base/json.h"
#include "base/uuid.h"
#include "call/handler_log.h"
#include "engine/enqueue.h"
#include "engine/settle.h"
#include "store/config.h"
#include "store/outbox.h"

PG_FUNCTION_INFO_V1(dlq_enqueue);
PG_FUNCTION_INFO_V1(dlq_enqueue_batch);
PG_FUNCTION_INFO_V1(dlq_cancel);

static const Queue *
queue_argument(FunctionCallInfo fcinfo)
{
    return rights_pinned_queue(args_required_string(fcinfo, 0, "queue"), POWER_ENQUEUE);
}

Datum
dlq_enqueue(PG_FUNCTION_ARGS)
{
    const Queue *queue = queue_argument(fcinfo);
    pg_uuid_t *job_id = palloc(sizeof(pg_uuid_t));
    Message message = {
        .payload = args_required_json(fcinfo, 1, "payload"),
        .key = args_text(fcinfo, 2),
        .headers = args_json(fcinfo, 3),
        .run_at = PG_ARGISNULL(4) ? 0 : PG_GETARG_TIMESTAMPTZ(4),
        .priority = PG_ARGISNULL(5) ? 0 : PG_GETARG_INT32(5),
        .ordering_key = args_text(fcinfo, 6),
        .has_version = !PG_ARGISNULL(7),
        .version = PG_ARGISNULL(7) ? 0 : PG_GETARG_INT64(7),
    };

    *job_id = enqueue_one(queue, &message);
    PG_RETURN_UUID_P(job_id);
}

static text **
keys_argument(FunctionCallInfo fcinfo, int n, uint32 payload_count)
{
    Datum *values;
    bool *nulls;
    int count;

    if (PG_ARGISNULL(n))
        return NULL;
    deconstruct_array(PG_GETARG_ARRAYTYPE_P(n), TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls,
                      &count);
    if ((uint32) count != payload_count)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give one key for each payload, or NULL for none.",
               "there are %d keys for %u payloads", count, payload_count);

    text **keys = palloc(count * sizeof(text *));
    for (int i = 0; i < count; i++)
        keys[i] = nulls[i] ? NULL : DatumGetTextP(values[i]);
    return keys;
}

static void
enqueue_all(FunctionCallInfo fcinfo, FuncCallContext *context)
{
    const Queue *queue = queue_argument(fcinfo);
    Jsonb *payloads = DatumGetJsonbP(args_require(fcinfo, 1, "payloads"));

    if (!json_is_array(payloads))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Build it with jsonb_agg(), or use dlq_enqueue for one job.",
               "payloads must be a JSON array");
    context->max_calls = JB_ROOT_COUNT(payloads);
    context->user_fctx = MemoryContextAllocHuge(context->multi_call_memory_ctx,
                                                context->max_calls * sizeof(pg_uuid_t));
    enqueue_many(queue, payloads, keys_argument(fcinfo, 2, context->max_calls), context->user_fctx);
}

/* The first call enqueues them all, so a LIMIT on the ids loses none. */
Datum
dlq_enqueue_batch(PG_FUNCTION_ARGS)
{
    if (SRF_IS_FIRSTCALL())
        enqueue_all(fcinfo, SRF_FIRSTCALL_INIT());

    FuncCallContext *context = SRF_PERCALL_SETUP();
    if (context->call_cntr == context->max_calls)
        SRF_RETURN_DONE(context);

    pg_uuid_t *job_id = (pg_uuid_t *) context->user_fctx + context->call_cntr;
    SRF_RETURN_NEXT(context, UUIDPGetDatum(job_id));
}

Datum
dlq_cancel(PG_FUNCTION_ARGS)
{
    const pg_uuid_t *job_id = DatumGetUUIDP(args_require(fcinfo, 0, "job_id"));
    const char *reason = args_string(fcinfo, 1);
    CaseCall call;
    Job *job = &call.kase.job;

    /* A handler's own job is running, although its row still says that it waits. */
    if (handler_log_intent != NULL && uuid_same(&handler_log_intent->job_id, job_id))
        PG_RETURN_BOOL(false);
    if (!case_args_try_find(&call, job_id, POWER_ENQUEUE) || call.place != PLACE_OUTBOX ||
        outbox_get(job_id, ACCESS_LOCK, job) != FOUND_ROW)
        PG_RETURN_BOOL(false);
    case_args_reason(&call, reason, NULL);
    if (!settle_cancel(job, config_step(track_step(job->track)), reason))
        PG_RETURN_BOOL(false);
    case_args_audit(&call, "cancel", NULL);
    PG_RETURN_BOOL(true);
}
