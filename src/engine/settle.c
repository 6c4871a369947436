/* Applying the state machine's decisions. */
#include "postgres.h"

#include <math.h>

#include "utils/timestamp.h"

#include "base/uuid.h"
#include "engine/intent.h"
#include "engine/order.h"
#include "engine/quarantine.h"
#include "engine/settle.h"
#include "store/keys.h"
#include "store/outbox.h"

Facts
settle_facts(const Job *job, TimestampTz now)
{
    return (Facts){.now = now, .applied_version = order_applied_version(job)};
}

bool
settle_will_finish(const Job *job, const Step *step)
{
    for (int i = step->index + 1; i < step->queue->step_count; i++)
        if (!step->queue->steps[i].dropped)
            return false;
    return track_action(job->track) == ACTION_RUN;
}

static void
retire(Job *job, const Queue *queue)
{
    order_leave(job, queue);
    if (job->cancelled)
        keys_free(job, queue);
    else
        keys_job_ended(job, queue, job->finished_at);
    if (queue->keep_completed > 0)
        completed_insert(job, queue);
    else if (job->has_history)
        cases_forget_history(&job->job_id);
}

static Attempt
failure_to_blame(Job *job, const Step *step, const Failure *failure)
{
    static const Failure doubt = {.error_class = CLASS_CRASH,
                                  .code = "unknown_effect",
                                  .message =
                                      "it is not known whether this step has had its effect"};
    Attempt attempt;

    if (failure == NULL && cases_last_failure(&job->job_id, &attempt) &&
        strcmp(attempt.step, step->name) == 0)
        return attempt;
    return quarantine_record(job, step, failure != NULL ? failure : &doubt);
}

/* recorded is the failure that led to the decision, if it is in the history already. */
static void
apply(Job *job, const Step *step, Decision decision, const Attempt *recorded)
{
    if (decision.verb == VERB_WAIT)
    {
        outbox_save(job);
        return;
    }
    if (decision.verb == VERB_QUARANTINE)
    {
        Attempt blamed =
            recorded != NULL ? *recorded : failure_to_blame(job, step, decision.failure);

        quarantine_enter(job, step, &blamed);
    }
    else if (job->replay_id != 0)
        quarantine_return(job, step->queue);
    else
        retire(job, step->queue);
    outbox_remove(job);
}

void
settle_apply(Job *job, const Step *step, Decision decision)
{
    apply(job, step, decision, NULL);
}

bool
settle_start(Job *job, const Step *step, TimestampTz now)
{
    Facts facts = settle_facts(job, now);
    Decision decision = decide_start(job, step, &facts);

    if (decision.verb != VERB_GO)
        apply(job, step, decision, NULL);
    return decision.verb == VERB_GO;
}

static void
settle_probe(Job *job, const Step *step, Outcome *outcome, const Facts *facts)
{
    Answer answer = progress_read_answer(step, intent_payload(job, step, ACTION_PROBE), outcome);

    if (answer.failure != NULL)
        quarantine_record(job, step, answer.failure);
    apply(job, step, decide_probe(job, step, &answer, facts), NULL);
}

bool
settle_outcome_before(Job *job, const Step *step, Outcome *outcome, const Step *next,
                      TimestampTz now)
{
    Facts facts = {.now = now, .random = ldexp((double) (uuid_random_bits() >> 11), -53)};

    if (track_holder(job->track) != HOLDER_NONE && step->queue->concurrency > 0)
        outbox_note_lease_ended(job);
    if (track_action(job->track) == ACTION_PROBE)
    {
        settle_probe(job, step, outcome, &facts);
        return false;
    }

    /* The history is of the attempt as it was, and deciding moves the job on. */
    Job before = *job;
    Decision decision = decide_outcome(job, step, outcome, &facts);
    Attempt attempt;

    if (outcome->failed || job->replay_id != 0)
    {
        attempt = quarantine_record(&before, step, outcome->failed ? &outcome->failure : NULL);
        job->has_history = true;
    }
    if (next != NULL && decision.verb == VERB_WAIT &&
        job->track == track_of(next->id, HOLDER_NONE, ACTION_RUN))
        return true;
    apply(job, step, decision, outcome->failed ? &attempt : NULL);
    return false;
}

void
settle_outcome(Job *job, const Step *step, Outcome *outcome, TimestampTz now)
{
    (void) settle_outcome_before(job, step, outcome, NULL, now);
}

void
settle_crash(Job *job, const Step *step, const char *message, TimestampTz now)
{
    Outcome outcome = {.failed = true,
                       .failure = {.error_class = CLASS_CRASH,
                                   .message = message,
                                   .effect_unknown = track_holder(job->track) != HOLDER_NONE}};

    settle_outcome(job, step, &outcome, now);
}

void
settle_release(Job *job, const Step *step, TimestampTz now)
{
    if (step->queue->concurrency > 0)
        outbox_note_lease_ended(job);
    job->track = track_of(step->id, HOLDER_NONE, track_action(job->track));
    job->due_at = now;
    job->attempt--;
    job->fence = 0;
    job->worker = NULL;
    outbox_save(job);
}

bool
settle_cancel(Job *job, const Step *step, const char *reason)
{
    Holder holder = track_holder(job->track);

    if (holder == HOLDER_LEASE || holder == HOLDER_CALL || job->replay_id != 0)
        return false;
    if (job_may_have_acted(job))
    {
        Failure failure = {.error_class = CLASS_PRECONDITION,
                           .code = CODE_CANCELLED,
                           .message = "the job was cancelled after it had effects",
                           .detail = reason};

        job->track = track_of(step->id, HOLDER_NONE, ACTION_RUN);
        apply(job, step, (Decision){VERB_QUARANTINE, &failure}, NULL);
        return true;
    }
    job->cancelled = true;
    job->finished_at = GetCurrentTimestamp();
    apply(job, step, (Decision){VERB_FINISH}, NULL);
    return true;
}
