/* dlq_claim, and the functions that end or extend its leases. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "api/durable.h"
#include "api/rights.h"
#include "base/memory.h"
#include "base/uuid.h"
#include "call/handler.h"
#include "engine/enqueue.h"
#include "engine/pull.h"
#include "engine/settle.h"
#include "policy/classify.h"
#include "policy/progress.h"
#include "store/cases.h"
#include "store/config.h"
#include "store/outbox.h"

#define MAX_WAIT (30 * USECS_PER_SEC)

PG_FUNCTION_INFO_V1(dlq_claim);
PG_FUNCTION_INFO_V1(dlq_complete);
PG_FUNCTION_INFO_V1(dlq_complete_batch);
PG_FUNCTION_INFO_V1(dlq_fail);
PG_FUNCTION_INFO_V1(dlq_extend);
PG_FUNCTION_INFO_V1(dlq_unclaim);

typedef struct Lease
{
    pg_uuid_t job_id;
    int64 fence;
} Lease;

static Lease
parse_lease(const char *token)
{
    Lease lease;

    if (!lease_parse(token, strlen(token), &lease.job_id, &lease.fence))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Pass the lease column that dlq_claim returned.",
               "this is not a lease");
    return lease;
}

static void
report_lost(int level, const Lease *lease)
{
    ereport(level, errcode(ERRCODE_DLQ_LEASE_LOST),
            errmsg("this lease on job %s is no longer held", uuid_print(&lease->job_id)),
            errhint("Drop the job, and claim again. If work takes this long, call dlq_extend."),
            errhidecaller());
}

/* The job, locked or deleted, if the lease is its latest; it may have run out. */
static const Step *
take_leased(const Lease *lease, bool to_complete, Job *job)
{
    if (outbox_get(&lease->job_id, ACCESS_READ, job) != FOUND_ROW || job->fence != lease->fence)
        return NULL;

    const Step *step = config_step(track_step(job->track));
    rights_require(step->queue, POWER_WORK);
    if (to_complete && settle_will_finish(job, step) && outbox_try_remove(job))
        return step;
    return outbox_get(&lease->job_id, ACCESS_LOCK, job) == FOUND_ROW && job->fence == lease->fence
               ? step
               : NULL;
}

static const Step *
take_held(FunctionCallInfo fcinfo, Job *job)
{
    Lease lease = parse_lease(args_required_string(fcinfo, 0, "lease"));
    const Step *step = take_leased(&lease, false, job);

    if (step == NULL || !pull_holds_lease(job, lease.fence))
        report_lost(ERROR, &lease);
    return step;
}

static bool
complete_case(const Lease *lease, Jsonb *result)
{
    Case kase;

    if (cases_get(&lease->job_id, ACCESS_READ, &kase) != FOUND_ROW ||
        kase.job.fence != lease->fence)
        return false;
    rights_require(config_queue_by_id(kase.job.queue_id), POWER_WORK);
    return cases_get(&lease->job_id, ACCESS_LOCK, &kase) == FOUND_ROW &&
           pull_complete_case(&kase, lease->fence, result);
}

static bool
complete(const Lease *lease, Jsonb *result, TimestampTz now)
{
    Job job;
    const Step *step = take_leased(lease, true, &job);

    if (step != NULL)
    {
        /* After a lease has run out, the job may be waiting for its probe. */
        job.track = track_of(step->id, track_holder(job.track), ACTION_RUN);
        settle_outcome(&job, step, &(Outcome){.result = result}, now);
        return true;
    }
    if (complete_case(lease, result))
        return true;
    ereport(LOG, errcode(ERRCODE_DLQ_LEASE_LOST), errhidecaller(),
            errmsg("dlq: possible duplicate effect: job %s was completed under a lease that is no "
                   "longer held",
                   uuid_print(&lease->job_id)));
    return false;
}

/* One lost lease must not take back the successes beside it. */
static int64
complete_all(List *tokens)
{
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq job", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    TimestampTz now = GetCurrentTimestamp();
    int64 completed = 0;
    ListCell *cell;

    foreach (cell, tokens)
    {
        Lease lease = parse_lease(lfirst(cell));

        CHECK_FOR_INTERRUPTS();
        if (complete(&lease, NULL, now))
            completed++;
        else
            report_lost(WARNING, &lease);
        MemoryContextReset(memory);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
    return completed;
}

Datum
dlq_complete(PG_FUNCTION_ARGS)
{
    Lease lease = parse_lease(args_required_string(fcinfo, 0, "lease"));
    Jsonb *result = args_json(fcinfo, 1);

    enqueue_check_size("result", result, MAX_PAYLOAD_BYTES);
    if (!complete(&lease, result, GetCurrentTimestamp()))
        report_lost(ERROR, &lease);
    PG_RETURN_VOID();
}

Datum
dlq_complete_batch(PG_FUNCTION_ARGS)
{
    args_require(fcinfo, 0, "leases");
    PG_RETURN_INT64(complete_all(args_strings(fcinfo, 0, "leases")));
}

Datum
dlq_fail(PG_FUNCTION_ARGS)
{
    ErrorClass error_class = class_parse(args_required_string(fcinfo, 1, "error_class"));
    Outcome outcome = {
        .failed = true,
        .failure = {.error_class = error_class,
                    .message = args_required_string(fcinfo, 2, "message"),
                    .code = args_string(fcinfo, 3),
                    .detail = args_string(fcinfo, 4),
                    .retry_after = args_duration(fcinfo, 5, "retry_after"),
                    .effect_unknown = class_leaves_doubt_as(error_class, args_string(fcinfo, 6))}};
    Job job;
    const Step *step = take_held(fcinfo, &job);

    settle_outcome(&job, step, &outcome, GetCurrentTimestamp());
    PG_RETURN_VOID();
}

static int64
lease_argument(FunctionCallInfo fcinfo, int n, const char *name)
{
    int64 duration = args_duration(fcinfo, n, name);

    if (duration == 0 && !PG_ARGISNULL(n))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Give the time that the work may take, such as '30s'.", "%s must be more than zero",
               name);
    return duration;
}

Datum
dlq_extend(PG_FUNCTION_ARGS)
{
    Job job;

    args_require(fcinfo, 1, "duration");
    int64 duration = lease_argument(fcinfo, 1, "duration");
    take_held(fcinfo, &job);
    job.due_at = GetCurrentTimestamp() + duration;
    outbox_save(&job);
    PG_RETURN_TIMESTAMPTZ(job.due_at);
}

Datum
dlq_unclaim(PG_FUNCTION_ARGS)
{
    Job job;
    const Step *step = take_held(fcinfo, &job);

    settle_release(&job, step, GetCurrentTimestamp());
    PG_RETURN_VOID();
}

static void
check_steps(const Pull *pull, const Queue *queue, bool may_roll_back)
{
    int pulled = 0;

    if (pull->step != NULL && progress_step_named(queue, pull->step) == NULL)
        refuse(ERRCODE_UNDEFINED_OBJECT, "The view dlq.steps lists the steps.",
               "queue \"%s\" has no step \"%s\"", queue->name, pull->step);
    for (const Step *step = queue->steps; step < queue->steps + queue->step_count; step++)
    {
        if (!pull_is_wanted(pull, step))
            continue;
        pulled++;
        if (may_roll_back && !step->idempotent)
            refuse(
                ERRCODE_ACTIVE_SQL_TRANSACTION,
                "Claim in autocommit mode. If this transaction commits before the work starts, "
                "pass in_transaction => true.",
                "step \"%s\" cannot be claimed inside a transaction block: a rollback would erase "
                "the record that it started",
                step->name);
    }
    if (pulled == 0)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "dlq's own workers run a step that has a handler or a url.",
               "queue \"%s\" has no pull step%s", queue->name,
               pull->step != NULL ? psprintf(" \"%s\"", pull->step) : "");
}

static void
deliver(const Intent *intent, void *to)
{
    HeapTuple tuple = handler_job_tuple(intent);

    tuplestore_puttuple(((ReturnSetInfo *) to)->setResult, tuple);
    heap_freetuple(tuple);
}

Datum
dlq_claim(PG_FUNCTION_ARGS)
{
    const Queue *queue = rights_queue(args_required_string(fcinfo, 0, "queue"), POWER_WORK);
    List *finished = args_strings(fcinfo, 6, "complete");
    bool may_roll_back = IsTransactionBlock() && (PG_ARGISNULL(7) || !PG_GETARG_BOOL(7));
    int64 max_jobs = PG_ARGISNULL(1) ? 1 : PG_GETARG_INT64(1);
    Pull pull = {.queue_id = queue->id,
                 .max_jobs = (int) Min(max_jobs, PG_INT32_MAX),
                 .lease = lease_argument(fcinfo, 2, "lease"),
                 .wait = args_duration(fcinfo, 3, "wait"),
                 .step = args_string(fcinfo, 4),
                 .worker = args_string(fcinfo, 5),
                 .deliver = deliver,
                 .to = fcinfo->resultinfo};

    if (max_jobs < 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Ask for one job or more.", "max_jobs is negative");
    if (pull.wait > MAX_WAIT)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Wait for '30s' or less, in a loop.",
               "wait is at most 30 seconds");
    enqueue_check_size("worker", args_text(fcinfo, 5), MAX_KEY_BYTES);
    check_steps(&pull, queue, may_roll_back);
    pull.idempotent_only = may_roll_back;
    result_begin(fcinfo);
    memory_expect_batches();

    /* Completions would stay uncommitted, and their jobs locked, for as long as the wait. */
    if (finished != NIL && complete_all(finished) > 0)
        pull.wait = 0;
    if (pull.max_jobs > 0 && pull_claim(&pull) > 0)
        durable_require();
    return (Datum) 0;
}
