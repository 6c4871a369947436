/* Steps that the application's own workers carry out. */
#include "postgres.h"

#include "access/xact.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "engine/claim.h"
#include "engine/copies.h"
#include "engine/intent.h"
#include "engine/pull.h"
#include "engine/quarantine.h"
#include "policy/progress.h"
#include "shmem/status.h"
#include "store/config.h"
#include "store/due.h"
#include "store/outbox.h"
#include "store/version.h"

#define JOBS_AT_ONCE 256

bool
pull_is_wanted(const Pull *pull, const Step *step)
{
    return !step->dropped && !step_has(step, ACTION_RUN) &&
           (step->idempotent || !pull->idempotent_only) &&
           (pull->step == NULL || strcmp(pull->step, step->name) == 0);
}

static int
claim_step(const Pull *pull, const Step *step, int wanted, bool *set_aside)
{
    Job *jobs = palloc(Min(wanted, JOBS_AT_ONCE) * sizeof(Job));
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq job", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    int claimed = 0;

    for (bool more = true; more && claimed < wanted; MemoryContextReset(memory))
    {
        TimestampTz now = GetCurrentTimestamp();
        int limit = Min(wanted - claimed, JOBS_AT_ONCE);
        int count = claim_due(step, ACTION_RUN, limit, false, now, jobs);

        more = count == limit;
        for (int i = 0; i < count; i++)
        {
            Intent intent;

            if (!claim_lease(&jobs[i], step, HOLDER_LEASE,
                             pull->lease != 0 ? pull->lease : step->timeout, pull->worker, now))
            {
                /* A stale job has become a case, and the next of its ordering key may be due. */
                more |= jobs[i].removed;
                *set_aside |= jobs[i].removed || track_holder(jobs[i].track) == HOLDER_NONE;
                continue;
            }
            intent_of_job(&jobs[i], step, ACTION_RUN, &intent);
            intent.fence = jobs[i].fence;
            pull->deliver(&intent, pull->to);
            claimed++;
        }
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
    pfree(jobs);
    return claimed;
}

/* Later steps first, so that jobs which have begun come to an end. */
static int
claim_once(const Pull *pull, const Queue *queue, bool *set_aside)
{
    int claimed = 0;

    if (!tracks_are_swept())
        due_sweep();
    for (int i = queue->step_count - 1; i >= 0 && claimed < pull->max_jobs && !queue->paused; i--)
        if (pull_is_wanted(pull, &queue->steps[i]))
            claimed += claim_step(pull, &queue->steps[i], pull->max_jobs - claimed, set_aside);
    return claimed;
}

static TimestampTz
next_due(const Pull *pull, const Queue *queue)
{
    TimestampTz earliest = DT_NOEND;

    for (int i = 0; i < queue->step_count && !queue->paused; i++)
        if (pull_is_wanted(pull, &queue->steps[i]))
        {
            TimestampTz due =
                tracks_due_time(track_of(queue->steps[i].id, HOLDER_NONE, ACTION_RUN));

            earliest = Min(earliest, due);
        }
    return tracks_are_swept() ? earliest : DT_NOBEGIN;
}

/* A job leased to a worker that died while it waited would end as an unknown effect. */
static void
exit_if_client_is_gone(void)
{
    if (MyProcPort == NULL || pq_check_connection())
        return;
    ClientConnectionLost = true;
    InterruptPending = true;
    CHECK_FOR_INTERRUPTS();
}

int
pull_claim(const Pull *pull)
{
    TimestampTz deadline = pull->wait > 0 ? GetCurrentTimestamp() + pull->wait : 0;
    bool set_aside = false;

    version_require();
    for (const Queue *queue; (queue = config_queue_by_id(pull->queue_id)) != NULL;)
    {
        /* Claims work with the workers off, so they must not wait for the dispatcher. */
        if (unlikely(queue->failed_over && !dlq_enabled))
        {
            copies_resume(queue, false);
            queue = config_queue_by_id(pull->queue_id);
        }

        int claimed = queue != NULL ? claim_once(pull, queue, &set_aside) : 0;
        TimestampTz now = GetCurrentTimestamp();

        /* Jobs that were set aside would stay uncommitted, and locked, for as long as the wait. */
        if (claimed > 0 || queue == NULL || now >= deadline || set_aside)
            return claimed;

        /* Listening comes before looking, so that a commit in between is not missed. */
        tracks_listen(queue->id);
        TimestampTz due = next_due(pull, queue);
        tracks_sleep(queue->id,
                     due <= now ? 0 : TimestampDifferenceMilliseconds(now, Min(due, deadline)));
        exit_if_client_is_gone();
        AcceptInvalidationMessages();
    }
    return 0;
}

bool
pull_holds_lease(const Job *job, int64 fence)
{
    return job->fence == fence && track_holder(job->track) == HOLDER_LEASE;
}

bool
pull_complete_case(Case *kase, int64 fence, Jsonb *result)
{
    const Step *step = config_step(track_step(kase->job.track));
    Effect *effect = step != NULL ? job_effect(&kase->job, step->name) : NULL;

    if (kase->job.fence != fence || effect == NULL || effect->state == EFFECT_DONE)
        return false;
    effect->state = EFFECT_DONE;
    effect->proof = PROOF_ACK;
    effect->result = result;
    effect->sent_at = 0;
    effect->ended_at = GetCurrentTimestamp();
    if (!progress_is_divergent(effect) || effect->finding == FINDING_MISSING)
    {
        effect->finding = FINDING_NONE;
        effect->evidence = NULL;
    }
    kase->job.fence = 0;
    quarantine_conclude(kase, step->queue);
    return true;
}
