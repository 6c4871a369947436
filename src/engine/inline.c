/* dlq_run: working jobs in the caller's own transaction, on a clock that skips every wait. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/uuid.h"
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

/* Carry out the job's next action. False if it is not for us, or is an external one with no stub.
 */
static bool
take_step(Job *job, Jsonb *stubs, TimestampTz now)
{
    const Step *step = config_step(track_step(job->track));
    Action action = track_action(job->track);
    bool local = step_is_transactional(step, action);
    Facts facts = settle_facts(job, now);
    Job started = *job;
    Call call;

    Decision decision = decide_start(&started, step, &facts);
    if (decision.verb == VERB_GO && !local && !stub_outcome(stubs, step, action, &call.outcome))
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
        inline_as_owner(step->queue, call_handler, &call);
    }
    settle_outcome(job, step, &call.outcome, Max(now, GetCurrentTimestamp()));
    return true;
}

static bool
work_on(const pg_uuid_t *job_id, Jsonb *stubs)
{
    bool worked = false;
    Job job;

    while (outbox_get(job_id, ACCESS_TRY_LOCK, &job) == FOUND_ROW &&
           track_holder(job.track) == HOLDER_NONE)
    {
        TimestampTz now = GetCurrentTimestamp();

        if (take_step(&job, stubs, Max(now, job.due_at)))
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

static int64
work_track(int32 track, Jsonb *stubs)
{
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq job", ALLOCSET_DEFAULT_SIZES);
    RowScan *scan = due_scan_track(track);
    MemoryContext caller = CurrentMemoryContext;
    List *job_ids = NIL;
    int64 worked = 0;
    ListCell *cell;
    Job job;

    /* Listed first, as handlers may do anything to the transaction that a scan belongs to. */
    while (scan_next(scan, &job))
        job_ids = lappend(job_ids, memcpy(palloc(UUID_LEN), &job.job_id, UUID_LEN));
    scan_end(scan);
    MemoryContextSwitchTo(memory);
    foreach (cell, job_ids)
    {
        worked += work_on(lfirst(cell), stubs);
        MemoryContextReset(memory);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
    return worked;
}

static int64
work_queue(const Queue *queue, Jsonb *stubs)
{
    int64 worked = 0;

    for (int i = 0; i < queue->step_count; i++)
    {
        claim_reap(track_of(queue->steps[i].id, HOLDER_LEASE, ACTION_RUN), GetCurrentTimestamp());
        for (Action action = 0; action < ACTION_COUNT; action++)
            worked += work_track(track_of(queue->steps[i].id, HOLDER_NONE, action), stubs);
    }
    return worked;
}

int64
inline_run(List *queues, Jsonb *stubs)
{
    static MemoryContextCallback at_end = {.func = forget_use};
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq run", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    int64 total = 0;
    ListCell *cell;

    version_require();
    /* A violation of the caller's own would be blamed on every job. */
    handler_check_deferred();
    if (!used)
        MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
    used = true;
    if (!tracks_are_swept())
        due_sweep();
    for (bool moved = true; moved; MemoryContextReset(memory))
    {
        int64 before = total;

        moved = order_answer_all();
        foreach (cell, queues)
        {
            moved |= replay_run_inline(lfirst(cell));
            total += work_queue(lfirst(cell), stubs);
        }
        moved |= total > before;
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
    return total;
}
