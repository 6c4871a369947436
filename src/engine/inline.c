/* dlq_run: working jobs in the caller's own transaction, on a clock that skips every wait. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/uuid.h"
#include "call/deferred.h"
#include "call/guard.h"
#include "call/handler.h"
#include "engine/claim.h"
#include "engine/inline.h"
#include "engine/intent.h"
#include "engine/order.h"
#include "engine/replay.h"
#include "engine/settle.h"
#include "policy/stub.h"
#include "store/config.h"
#include "store/due.h"
#include "store/outbox.h"
#include "store/version.h"

typedef struct Call
{
    Intent intent;
    Outcome outcome;
} Call;

/* A job that has become due during the run. */
typedef struct Arrival
{
    pg_uuid_t job_id;
    Mark place;
} Arrival;

/* The run in progress. A step cannot start another. */
static struct
{
    List *queues;
    Jsonb *stubs;
    bool fires_deferred;
    pg_uuid_t current; /* the job that is being worked on */
    MemoryContext memory;
    List *arrivals;
} run;

static bool used;

static void
forget_use(void *unused)
{
    used = false;
}

bool
inline_was_used(void)
{
    return used;
}

void
inline_require_member(const Queue *queue)
{
    /* Otherwise the caller's search_path could lend it the owner's rights. */
    if (!member_can_set_role(GetUserId(), queue->owner))
        refuse(ERRCODE_INSUFFICIENT_PRIVILEGE, "Run it as the queue's owner, or as a member of it.",
               "only a member of its owner may run the steps of queue \"%s\" inline", queue->name);
}

void
inline_as_owner(const Queue *queue, void (*fn)(void *), void *arg)
{
    Oid caller;
    int context;

    inline_require_member(queue);
    GetUserIdAndSecContext(&caller, &context);
    SetUserIdAndSecContext(queue->owner, context | SECURITY_LOCAL_USERID_CHANGE);
    fn(arg);
    SetUserIdAndSecContext(caller, context);
}

static void
call_handler(void *argument)
{
    Call *call = argument;

    handler_try(&call->intent, &call->outcome);
    guard_drop_temporary();
}

/* Carry out the job's next action. False if it is an external one with no stub. */
static bool
take_step(Job *job, TimestampTz now)
{
    const Step *step = config_step(track_step(job->track));
    Action action = track_action(job->track);
    bool local = step_is_transactional(step, action);
    Facts facts = settle_facts(job, now);
    Job started = *job;
    Call call;

    Decision decision = decide_start(&started, step, &facts);
    if (decision.verb == VERB_GO && !local && !stub_outcome(run.stubs, step, action, &call.outcome))
        return false;
    *job = started;
    if (decision.verb != VERB_GO)
    {
        settle_apply(job, step, decision);
        return true;
    }
    if (local)
    {
        intent_of_job(job, step, action, &call.intent);
        call.intent.fires_deferred = run.fires_deferred;
        inline_as_owner(step->queue, call_handler, &call);
    }
    settle_outcome(job, step, &call.outcome, Max(now, GetCurrentTimestamp()));
    return true;
}

static bool
work_on(const pg_uuid_t *job_id)
{
    bool worked = false;
    Job job;

    run.current = *job_id;
    while (outbox_get(job_id, ACCESS_TRY_LOCK, &job) == FOUND_ROW &&
           track_holder(job.track) == HOLDER_NONE)
    {
        TimestampTz now = GetCurrentTimestamp();

        if (take_step(&job, Max(now, job.due_at)))
            worked = true;
        else
        {
            /* What is left for a real worker must not wait for the skipped time to pass. */
            if (worked && job.due_at > now)
            {
                job.due_at = now;
                outbox_save(&job);
            }
            break;
        }
    }
    return worked;
}

/* Each item starts with a job's id. The list is freed. */
static int64
work_on_each(List *items)
{
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq job", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    int64 worked = 0;
    ListCell *cell;

    foreach (cell, items)
    {
        worked += work_on(lfirst(cell));
        MemoryContextReset(memory);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
    list_free_deep(items);
    return worked;
}

static int64
work_track(int32 track)
{
    RowScan *scan = due_scan_track(track);
    List *job_ids = NIL;
    Job job;

    /* Listed first, as handlers may do anything to the transaction that a scan belongs to. */
    while (scan_next(scan, &job))
        job_ids = lappend(job_ids, memcpy(palloc(UUID_LEN), &job.job_id, UUID_LEN));
    scan_end(scan);
    return work_on_each(job_ids);
}

static int64
work_queue(const Queue *queue)
{
    int64 worked = 0;

    for (int i = 0; i < queue->step_count; i++)
    {
        claim_reap(track_of(queue->steps[i].id, HOLDER_LEASE, ACTION_RUN), GetCurrentTimestamp());
        for (Action action = 0; action < ACTION_COUNT; action++)
            worked += work_track(track_of(queue->steps[i].id, HOLDER_NONE, action));
    }
    return worked;
}

static void
note_arrival(const Job *job)
{
    MemoryContext caller = MemoryContextSwitchTo(run.memory);
    ListCell *cell;

    foreach (cell, run.queues)
        if (((Queue *) lfirst(cell))->id == job->queue_id && !uuid_same(&job->job_id, &run.current))
        {
            Arrival *arrival = palloc(sizeof(Arrival));

            *arrival = (Arrival){job->job_id, mark_of_job(job)};
            run.arrivals = lappend(run.arrivals, arrival);
        }
    MemoryContextSwitchTo(caller);
}

/* The order of outbox_due. */
static int
compare_arrivals(const ListCell *left, const ListCell *right)
{
    const Mark *a = &((const Arrival *) lfirst(left))->place;
    const Mark *b = &((const Arrival *) lfirst(right))->place;

    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    return a->due_at != b->due_at ? timestamp_cmp_internal(a->due_at, b->due_at)
                                  : timestamp_cmp_internal(a->enqueued_at, b->enqueued_at);
}

/* A scan for each link of a chain of jobs would wade through all that this run has deleted. */
static int64
work_arrivals(void)
{
    int64 worked = 0;

    while (run.arrivals != NIL)
    {
        List *arrivals = run.arrivals;

        run.arrivals = NIL;
        list_sort(arrivals, compare_arrivals);
        worked += work_on_each(arrivals);
    }
    return worked;
}

static int64
work_until_still(void)
{
    int64 total = 0;
    ListCell *cell;

    for (bool moved = true; moved; MemoryContextReset(run.memory))
    {
        int64 before = total;

        moved = order_answer_all();
        foreach (cell, run.queues)
        {
            moved |= replay_run_inline(lfirst(cell));
            total += work_queue(lfirst(cell));
        }
        total += work_arrivals();
        moved |= total > before;
    }
    return total;
}

int64
inline_run(List *queues, Jsonb *stubs)
{
    static MemoryContextCallback at_end = {.func = forget_use};
    volatile int64 total = 0;

    version_require();

    bool caller_has_deferred = deferred_are_pending();
    /* A violation of the caller's own would be blamed on every job. */
    if (caller_has_deferred)
        deferred_try();
    if (!used)
        MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
    used = true;
    run.queues = queues;
    run.stubs = stubs;
    run.fires_deferred = !caller_has_deferred;
    run.arrivals = NIL;
    run.memory = AllocSetContextCreate(CurrentMemoryContext, "dlq run", ALLOCSET_DEFAULT_SIZES);

    MemoryContext caller = MemoryContextSwitchTo(run.memory);
    if (!tracks_are_swept())
        due_sweep();
    outbox_listener = note_arrival;
    PG_TRY();
    {
        total = work_until_still();
    }
    PG_FINALLY();
    {
        outbox_listener = NULL;
    }
    PG_END_TRY();
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(run.memory);
    return total;
}
