/* Taking due jobs within their queue's limits, and leasing them. */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/uuid.h"
#include "engine/claim.h"
#include "engine/settle.h"
#include "shmem/limits.h"
#include "shmem/locks.h"
#include "store/config.h"
#include "store/due.h"
#include "store/outbox.h"

#define LEASES_REAPED_AT_ONCE 200

/* Reservations are read first: one that turns into a lease meanwhile counts twice, never not. */
static int
count_running(const Queue *queue)
{
    int running = limits_count_reserved(queue->id);

    for (int i = 0; i < queue->step_count; i++)
        for (Holder holder = HOLDER_LEASE; holder <= HOLDER_CALL; holder++)
            for (Action action = 0; action < ACTION_COUNT; action++)
            {
                int32 track = track_of(queue->steps[i].id, holder, action);

                if (running < queue->concurrency && tracks_may_have_jobs(track))
                    running += due_count(track, queue->concurrency - running);
            }
    return running;
}

/* Without a permit left for it, a later step would wait until all jobs had passed the first. */
static bool
later_step_waits(const Step *step, TimestampTz now)
{
    const Queue *queue = step->queue;

    for (int i = step->index + 1; i < queue->step_count; i++)
        for (Action action = 0; action < ACTION_COUNT; action++)
            if (limits_was_refused(track_of(queue->steps[i].id, HOLDER_NONE, action), now))
                return true;
    return false;
}

static int
take_at_rate(const Queue *queue, int32 track, int limit, TimestampTz now, Job *jobs)
{
    if (queue->rate == 0 || track_action(track) == ACTION_PROBE)
        return due_take(track, now, limit, jobs);

    Route route = outbox_route(track);
    int tokens = limits_take_tokens(track, &route, queue->rate, limit, now);
    int count = tokens > 0 ? due_take(track, now, tokens, jobs) : 0;

    if (count < tokens)
        limits_return_tokens(track, tokens - count);
    return count;
}

int
claim_due(const Step *step, Action action, int limit, bool in_turn, TimestampTz now, Job *jobs)
{
    const Queue *queue = step->queue;
    int32 track = track_of(step->id, HOLDER_NONE, action);
    int count = 0;

    if (queue->concurrency == 0)
        return take_at_rate(queue, track, limit, now, jobs);

    lock_take(LOCK_GATE, queue->id);
    int permits = queue->concurrency - count_running(queue) - later_step_waits(step, now);
    if (permits > 0)
    {
        Route route = outbox_route(track);

        count = take_at_rate(queue, track, in_turn ? limit : Min(limit, permits), now, jobs);
        limits_reserve(track, &route, in_turn ? Min(count, 1) : count);
    }
    else
        limits_refuse(track, now);
    lock_release(LOCK_GATE, queue->id);
    return count;
}

bool
claim_lease(Job *job, const Step *step, Holder holder, int64 duration, const char *worker,
            TimestampTz now)
{
    Facts facts = settle_facts(job, now);
    Decision decision = decide_start(job, step, &facts);
    Action action = track_action(job->track);

    if (decision.verb != VERB_GO)
    {
        if (outbox_take(job, false))
            settle_apply(job, step, decision);
        return false;
    }
    job->track = track_of(step->id, holder, action);
    job->due_at = now + duration;
    if (action != ACTION_PROBE)
    {
        job->fence = (int64) (uuid_random_bits() | 1);
        job->worker = (char *) worker;
    }
    return outbox_try_save(job);
}

void
claim_reap(int32 track, TimestampTz now)
{
    Job *jobs = palloc(LEASES_REAPED_AT_ONCE * sizeof(Job));
    int count = due_take(track, now, LEASES_REAPED_AT_ONCE, jobs);
    const Step *step = config_step(track_step(track));

    for (int i = 0; i < count && step != NULL; i++)
        if (outbox_take(&jobs[i], false))
            settle_crash(&jobs[i], step, "the lease ran out", now);
    pfree(jobs);
}

void
claim_reap_orphans(int32 track, TimestampTz started_before)
{
    const Step *step = config_step(track_step(track));
    RowScan *scan = due_scan_track(track);
    Job job;

    while (step != NULL && !queue_is_away(step->queue) && scan_next(scan, &job))
        if (job.started_at < started_before && outbox_take(&job, false))
            settle_crash(&job, step, "the worker or the server died during the call",
                         GetCurrentTimestamp());
    scan_end(scan);
}
