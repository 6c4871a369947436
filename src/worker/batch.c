/*
 * Running many transactional steps in one transaction.
 *
 * Jobs run in groups, each in one subtransaction. A group is a single job until the step has had
 * a long run of successes; when a larger group fails, its other jobs run again at no cost in
 * attempts. In a group, a call may be chained to the last with no write in between: the job's next
 * SQL step, or the next job of its ordering key. If that fails, all of it runs again, unchained.
 *
 * A job that is slow or waits for a lock beside others is cancelled and run alone, so that it
 * cannot keep their locks from the application.
 */
#include "postgres.h"

#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "call/guard.h"
#include "call/handler.h"
#include "call/watchdog.h"
#include "engine/claim.h"
#include "engine/intent.h"
#include "engine/settle.h"
#include "shmem/casualty.h"
#include "shmem/locks.h"
#include "store/config.h"
#include "store/outbox.h"
#include "worker/batch.h"
#include "worker/pace.h"
#include "worker/worker.h"

/* Jobs are read this many at a time, so that they are still in the CPU's cache when they run. */
#define CHUNK 128
#define SHARED_JOB_TIME 100000

/* Past PGPROC_MAX_CACHED_SUBXIDS, every snapshot in the cluster gets slower. */
#define MAX_SUBTRANSACTIONS (PGPROC_MAX_CACHED_SUBXIDS - 4)

typedef struct Batch
{
    const Step *step;
    Action action;
    Pace *pace;
    Job *jobs; /* as they were read; each attempt works on a copy */
    int count;
    int next;
    int group_end;
    int room; /* for more jobs in the group */
    bool grouped;
    bool chained;    /* the call in progress is not the first for jobs[next] */
    bool has_writes; /* a handler has succeeded */
    bool over;
    TimestampTz now;
    TimestampTz ends_at;
    MemoryContext job_memory;
    Intent intent; /* of the handler that is running */
    bool in_handler;
} Batch;

/* The running call has its own timeout, and not just the time that a shared one gets. */
static volatile bool has_full_time;

/* The batch in progress, for when its commit fails. */
static struct
{
    Pace *pace;
    int count; /* of jobs and chained calls */
    pg_uuid_t first;
} latest;

bool
batch_is_overdue(void)
{
    return has_full_time;
}

static void
arm_for(const Batch *batch, const Step *step)
{
    int64 shared_time = Min(SHARED_JOB_TIME, DeadlockTimeout * INT64CONST(1000) / 4);

    has_full_time = latest.count == 1 || step->timeout <= shared_time;
    watchdog_arm(batch->now, batch->now + (has_full_time ? step->timeout : shared_time));
    /* Two batches that touch the same rows would otherwise deadlock for all of that time. */
    if (!has_full_time && batch->has_writes)
        watchdog_cancel_lock_waits(batch->now);
}

/* used is how many subtransaction ids the last call took, as a guess at the next. */
static void
check_limits(Batch *batch, int used)
{
    batch->over |= guard_session_is_dirty() || batch->now > batch->ends_at ||
                   wakeup_config_is_changing() ||
                   MyProc->subxidStatus.count + used >= MAX_SUBTRANSACTIONS;
}

static bool
may_chain(const Batch *batch)
{
    return batch->grouped && batch->action == ACTION_RUN && batch->step->queue->rate == 0;
}

/* The step that a job in a group may go straight on to, which saves writing it in between. */
static const Step *
step_to_chain(const Batch *batch, const Step *step)
{
    const Queue *queue = step->queue;
    const Step *next = step + 1;

    if (!may_chain(batch))
        return NULL;
    while (next < queue->steps + queue->step_count && next->dropped)
        next++;
    return next < queue->steps + queue->step_count && step_is_transactional(next, ACTION_RUN) &&
                   next->timeout > SHARED_JOB_TIME
               ? next
               : NULL;
}

static bool
expects_to_finish(const Batch *batch, const Job *job)
{
    const Step *last = batch->step;

    for (const Step *next; (next = step_to_chain(batch, last)) != NULL;)
        last = next;
    return settle_will_finish(job, last);
}

static bool
take_next(Batch *batch, Job *job)
{
    *job = batch->jobs[batch->next];
    return outbox_take(job, expects_to_finish(batch, job));
}

static Outcome
call_step(Batch *batch, Job *job, const Step *step)
{
    int subtransactions = MyProc->subxidStatus.count;
    Outcome outcome = {0};

    intent_of_job(job, step, batch->action, &batch->intent);
    casualty_enter(&job->job_id, job->track, job->suspect ? BLAME_CRASH : BLAME_SUSPICION);
    batch->in_handler = true;
    arm_for(batch, step);
    outcome.result = handler_call(&batch->intent);
    watchdog_rest();
    batch->has_writes = true;
    batch->in_handler = false;
    casualty_leave();
    batch->now = GetCurrentTimestamp();
    check_limits(batch, MyProc->subxidStatus.count - subtransactions + 1);
    return outcome;
}

/* If the job ends and its ordering key passes to one that can run at once, that is put in heir. */
static void
run_steps(Batch *batch, Job *job, Heir *heir)
{
    const Step *step = batch->step;

    while (settle_start(job, step, batch->now))
    {
        Outcome outcome = call_step(batch, job, step);
        const Step *next = batch->over ? NULL : step_to_chain(batch, step);

        job->heir = batch->over ? NULL : heir;
        if (!settle_outcome_before(job, step, &outcome, next, batch->now) || next == NULL)
        {
            pace_note_success(batch->pace);
            return;
        }
        step = next;
        batch->chained = true;
        latest.count++;
    }
}

static void
run_job(Batch *batch)
{
    Job job;

    batch->chained = false;
    if (!take_next(batch, &job))
        return;
    for (;;)
    {
        bool may_inherit = --batch->room > 0 && job.ordering_key != NULL && may_chain(batch);
        Heir heir = {job.track, job.priority};

        run_steps(batch, &job, may_inherit ? &heir : NULL);
        if (heir.job == NULL)
            return;
        job = *heir.job;
        batch->chained = true;
        latest.count++;
    }
}

static void
end_job(Batch *batch)
{
    batch->next++;
    batch->over |= batch->next < batch->count && batch->jobs[batch->next].suspect;
}

static void
run_group(void *argument)
{
    Batch *batch = argument;
    MemoryContext caller = MemoryContextSwitchTo(batch->job_memory);

    while (batch->next < batch->group_end && batch->room > 0 && !batch->over)
    {
        MemoryContextReset(batch->job_memory);
        run_job(batch);
        end_job(batch);
    }
    MemoryContextSwitchTo(caller);
}

/* Its subtransaction is gone, so the job is taken again to record the failure. */
static void
charge_next(Batch *batch, Outcome *outcome, TimestampTz started_at)
{
    MemoryContext caller = MemoryContextSwitchTo(batch->job_memory);
    Job job;

    batch->grouped = false;
    bool taken = take_next(batch, &job) && settle_start(&job, batch->step, started_at);
    batch->now = GetCurrentTimestamp();
    if (taken)
        settle_outcome(&job, batch->step, outcome, batch->now);
    check_limits(batch, 1);
    end_job(batch);
    MemoryContextSwitchTo(caller);
}

/* Jobs of one transaction share now(), which a constraint may reject, and the lock table's room. */
static bool
neighbours_may_cause(const ErrorData *error)
{
    return error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION ||
           error->sqlerrcode == ERRCODE_EXCLUSION_VIOLATION ||
           error->sqlerrcode == ERRCODE_CHECK_VIOLATION ||
           error->sqlerrcode == ERRCODE_OUT_OF_MEMORY;
}

/* Run jobs up to end, or until the batch is over. */
static void
run_until(Batch *batch, int end) /* NOLINT(misc-no-recursion): each inner range is shorter */
{
    while (batch->next < end && !batch->over)
    {
        int first = batch->next;

        batch->group_end = end;
        batch->room = pace_group_size(batch->pace);
        batch->grouped = batch->room > 1 && !batch->jobs[first].suspect;
        ErrorData *error = handler_protect(run_group, batch);
        if (error == NULL)
            continue;
        casualty_leave();
        if (!batch->in_handler)
            ReThrowError(error);

        Outcome outcome = {.failed = true};
        TimestampTz started_at = batch->now;
        int failed = batch->next;
        bool chained = batch->chained;

        handler_describe_error(&batch->intent, error, &outcome.failure);
        batch->in_handler = false;
        batch->next = first;
        batch->pace->successes = 0;
        if (watchdog_disarm() && !has_full_time)
        {
            batch->over = true;
            batch->pace->alone = failed - first + 1;
            return;
        }
        run_until(batch, failed);
        batch->pace->successes = 0;
        if (chained || (batch->has_writes && neighbours_may_cause(error)))
            batch->over = true; /* so that it is tried again in a new transaction */
        else if (batch->next == failed && (failed == first || !batch->over))
            charge_next(batch, &outcome, started_at);
    }
}

/* A suspect runs alone, and apart from all others, so that the next crash names its cause. */
static void
isolate_suspect(Batch *batch, int32 track)
{
    Route route = outbox_route(track);
    Cursor rest = {0};

    while (batch->count > 1)
    {
        Mark mark = mark_of_job(&batch->jobs[--batch->count]);

        cursor_add(&rest, &mark);
    }
    tracks_put_back(track, &route, &rest);
    lock_take(LOCK_SUSPECT, 0);
    worker_commit_durably();
}

/* Returns how many of the jobs it got through. */
static int
run_chunk(Batch *batch, int limit)
{
    batch->next = 0;
    batch->count = claim_due(batch->step, batch->action, limit, true, batch->now, batch->jobs);
    if (batch->count == 0)
        return 0;
    if (latest.count == 0)
    {
        if (batch->jobs[0].suspect)
            isolate_suspect(batch, batch->pace->track);
        latest.first = batch->jobs[0].job_id;
        batch->now = GetCurrentTimestamp();
        batch->ends_at = batch->now + BATCH_TIME;
    }
    else
        batch->over = batch->jobs[0].suspect;
    latest.count += batch->count;
    run_until(batch, batch->count);
    for (int i = batch->next; i < batch->count; i++)
        outbox_give_back(&batch->jobs[i]);
    return batch->next;
}

void
batch_run(const Step *step, Action action)
{
    Pace *pace = pace_begin(track_of(step->id, HOLDER_NONE, action));
    Batch batch = {.step = step, .action = action, .pace = pace, .now = GetCurrentTimestamp()};
    /* Each claim takes a permit. */
    int chunk = step->queue->concurrency > 0 ? pace->size : Min(pace->size, CHUNK);
    int done = 0;

    batch.jobs = palloc(chunk * sizeof(Job));
    batch.job_memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq job", ALLOCSET_DEFAULT_SIZES);
    latest.pace = pace;
    for (int got = chunk; got == chunk && done < pace->size && !batch.over; done += got)
        got = run_chunk(&batch, Min(chunk, pace->size - done));
    watchdog_disarm();
    if (latest.count > 0)
        pace_end(pace, done, batch.over, batch.now + BATCH_TIME - batch.ends_at);
}

static void
charge_for_commit(void *argument)
{
    Outcome outcome = {.failed = true};
    TimestampTz now = GetCurrentTimestamp();
    Intent intent;
    Job job;

    if (outbox_get(&latest.first, ACCESS_TRY_LOCK, &job) != FOUND_ROW ||
        job.track != latest.pace->track)
        return;

    const Step *step = config_step(track_step(job.track));
    if (!settle_start(&job, step, now))
        return;
    intent_of_job(&job, step, track_action(job.track), &intent);
    handler_describe_error(&intent, argument, &outcome.failure);
    settle_outcome(&job, step, &outcome, now);
}

void
batch_ended(ErrorData *error)
{
    int count = latest.count;

    latest.count = 0;
    if (error == NULL || error->sqlerrcode == ERRCODE_QUERY_CANCELED)
        return;
    if (count > 1)
    {
        latest.pace->alone = count;
        latest.pace->size = 1;
        return;
    }
    if (count == 1)
        error = worker_transact(charge_for_commit, error);
    if (error != NULL)
        worker_complain(error);
}
