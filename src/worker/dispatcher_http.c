/* The dispatcher's HTTP calls, from lease to outcome. */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "call/http.h"
#include "engine/claim.h"
#include "engine/intent.h"
#include "engine/settle.h"
#include "store/config.h"
#include "store/outbox.h"
#include "worker/dispatcher_http.h"
#include "worker/worker.h"

/* For one step whose queue sets no concurrency. */
#define CALLS_FOR_A_STEP 128

/* No step may take the last of these, or of the bytes, except for its first few calls. */
#define CALLS_IN_RESERVE 24
#define CALLS_ASSURED 2
#define MAX_BYTES_HELD ((Size) 48 * 1024 * 1024)

/* A lease outlasts the call by this much. It matters only if the dispatcher hangs. */
#define LEASE_MARGIN USECS_PER_MINUTE
#define BUSY_RETRY_MS 20

typedef struct Load
{
    int32 step_id;
    int calls;
} Load;

typedef struct Call
{
    dlist_node node;
    HttpCall *http;
    pg_uuid_t job_id;
    int32 track;
    int32 queue_id;
    TimestampTz started_at; /* with the track, it shows that the lease is still this call's */
    bool settled;
} Call;

static dlist_head leased = DLIST_STATIC_INIT(leased);
static dlist_head ended = DLIST_STATIC_INIT(ended);
static int call_count;
static HTAB *loads;

static Load *
load_of(int32 step_id)
{
    bool found;

    if (loads == NULL)
        loads = hash_create("dlq loads", 16,
                            &(HASHCTL){.keysize = sizeof(int32), .entrysize = sizeof(Load)},
                            HASH_ELEM | HASH_BLOBS);

    Load *load = hash_search(loads, &step_id, HASH_ENTER, &found);
    if (!found)
        load->calls = 0;
    return load;
}

/* A stalled destination fills its own share, and leaves room for the others. */
static int
room_for(const Step *step)
{
    int mine = load_of(step->id)->calls;
    int vacant = http_capacity() - call_count;
    int share = vacant - CALLS_IN_RESERVE;

    if (step->queue->concurrency == 0)
        share = Min(CALLS_FOR_A_STEP - mine, (share - mine) / 2);
    if (http_bytes_held() > MAX_BYTES_HELD)
        share = 0;
    return Min(Max(share, CALLS_ASSURED - mine), vacant);
}

static void
prepare_call(Job *job, const Step *step, TimestampTz now)
{
    Outcome refused = {.failed = true};
    Intent intent;

    intent_of_job(job, step, track_action(job->track), &intent);

    Call *call = MemoryContextAlloc(TopMemoryContext, sizeof(Call));
    *call = (Call){.job_id = job->job_id,
                   .track = job->track,
                   .queue_id = job->queue_id,
                   .started_at = job->started_at};
    call->http = http_prepare(&intent, call, &refused.failure);
    if (call->http == NULL)
    {
        pfree(call);
        settle_outcome(job, step, &refused, now);
        return;
    }
    dlist_push_tail(&leased, &call->node);
    load_of(step->id)->calls++;
    call_count++;
    if (intent.action != ACTION_PROBE)
        worker_commit_durably();
}

void
calls_lease(const Step *step, Action action, TimestampTz now)
{
    int room = room_for(step);

    if (room <= 0)
    {
        tracks_throttle(track_of(step->id, HOLDER_NONE, action), now);
        return;
    }

    Job *jobs = palloc(room * sizeof(Job));
    int count = claim_due(step, action, room, false, now, jobs);
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq job", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);

    for (int i = 0; i < count; i++, MemoryContextReset(memory))
    {
        if (i > 0 && http_bytes_held() > MAX_BYTES_HELD)
            outbox_give_back(&jobs[i]);
        else if (claim_lease(&jobs[i], step, HOLDER_CALL, step->timeout + LEASE_MARGIN, NULL, now))
            prepare_call(&jobs[i], step, now);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
}

static bool
holds_lease(const Call *call, const Job *job)
{
    return job->track == call->track && job->started_at == call->started_at;
}

/* False if another transaction has the job for now. */
static bool
settle_call(Call *call, TimestampTz now)
{
    Outcome outcome;
    Job job;

    if (outbox_get(&call->job_id, ACCESS_READ, &job) != FOUND_ROW || !holds_lease(call, &job))
        return true;

    const Step *step = config_step(track_step(job.track));
    http_outcome(call->http, &outcome);
    if (!outbox_take(&job, !outcome.failed && settle_will_finish(&job, step)))
        return false;
    settle_outcome(&job, step, &outcome, now);
    return true;
}

void
calls_settle(void)
{
    if (dlist_is_empty(&ended))
        return;

    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq job", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    TimestampTz now = GetCurrentTimestamp();
    dlist_iter iterator;

    dlist_foreach (iterator, &ended)
    {
        Call *call = dlist_container(Call, node, iterator.cur);

        call->settled = settle_call(call, now);
        MemoryContextReset(memory);
    }
    /* An outcome that a crash took back would leave a known effect unknown. */
    worker_commit_durably();
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
}

static void
free_call(Call *call)
{
    http_free(call->http);
    dlist_delete(&call->node);
    pfree(call);
}

void
calls_transaction_ended(bool committed)
{
    TimestampTz now = GetCurrentTimestamp();
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, &ended)
    {
        Call *call = dlist_container(Call, node, iterator.cur);

        if (committed && call->settled)
            free_call(call);
    }
    dlist_foreach_modify (iterator, &leased)
    {
        Call *call = dlist_container(Call, node, iterator.cur);

        if (committed)
        {
            dlist_delete(&call->node);
            /* After a long wait for a standby, too little of the lease is left. */
            if (now - call->started_at > LEASE_MARGIN / 2)
                http_skip(call->http);
            else
                http_start(call->http);
            continue;
        }
        load_of(track_step(call->track))->calls--;
        call_count--;
        free_call(call);
    }
}

bool
calls_wait(long timeout_ms)
{
    int32 released = 0;
    HttpCall *http;

    http_wait(dlist_is_empty(&ended) ? timeout_ms : Min(timeout_ms, BUSY_RETRY_MS));
    while ((http = http_next_ended()) != NULL)
    {
        Call *call = http_tag(http);

        dlist_push_tail(&ended, &call->node);
        load_of(track_step(call->track))->calls--;
        call_count--;
        if (call->queue_id != released)
            tracks_unthrottle(released = call->queue_id);
    }
    return !dlist_is_empty(&ended);
}

bool
calls_are_pending(void)
{
    return call_count > 0 || !dlist_is_empty(&ended);
}
