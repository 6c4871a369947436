/* The state machine: what a job does next. */
#include "postgres.h"

#include "base/case.h"
#include "base/json.h"
#include "policy/backoff.h"
#include "policy/classify.h"
#include "policy/decide.h"

#define CRASH_ATTEMPTS 3

/* Keys of Job.budgets, beside one for each error rule. */
#define TALLY_RULED "ruled"
#define TALLY_CRASHES "crashes"

static const Decision for_last_failure = {.verb = VERB_QUARANTINE};

static Decision
wait_for(Job *job, const Step *step, Action action, TimestampTz due_at)
{
    job->track = track_of(step->id, HOLDER_NONE, action);
    job->due_at = due_at;
    return (Decision){.verb = VERB_WAIT};
}

static Decision
move_to(Job *job, const Step *step, Action action, const Facts *facts)
{
    job->attempt = job->probes = 0;
    job->step_since = job->started_at = 0;
    job->fence = 0;
    job->exhausted = false;
    job->budgets = NULL;
    job->worker = NULL;
    return wait_for(job, step, action, facts->now);
}

static Decision
give_up(const char *code, const char *message)
{
    Failure *failure = palloc(sizeof(Failure));

    *failure = (Failure){.error_class = CLASS_PRECONDITION, .code = code, .message = message};
    return (Decision){.verb = VERB_QUARANTINE, .failure = failure};
}

static Decision
next_to_verify(Job *job, const Queue *queue, const Facts *facts)
{
    ListCell *cell;

    foreach (cell, job_effects(job))
    {
        const Effect *effect = lfirst(cell);
        const Step *step = progress_step_named(queue, effect->step);

        if (effect->finding == FINDING_NONE && progress_can_probe(effect, step))
            return move_to(job, step, ACTION_PROBE, facts);
    }
    return (Decision){.verb = VERB_FINISH};
}

static Decision
next_to_run(Job *job, const Queue *queue, const Facts *facts)
{
    const Step *step = progress_first_missing(job, queue);
    ListCell *cell;

    if (step != NULL)
        return move_to(job, step, ACTION_RUN, facts);
    if (job->finished_at == 0)
        job->finished_at = facts->now;
    if (job->replay_id == 0)
        return (Decision){.verb = VERB_FINISH};

    /* A case closes only on fresh evidence. */
    job->mode = MODE_VERIFY;
    foreach (cell, job_effects(job))
    {
        Effect *effect = lfirst(cell);

        if (!progress_is_divergent(effect))
        {
            effect->finding = FINDING_NONE;
            effect->evidence = NULL;
        }
    }
    return next_to_verify(job, queue, facts);
}

static Decision
next_to_undo(Job *job, const Queue *queue, const Facts *facts)
{
    for (int i = list_length(job_effects(job)) - 1; i >= 0; i--)
    {
        const Effect *effect = list_nth(job->effects, i);
        if (!effect->undoing)
            continue;

        const Step *step = progress_step_named(queue, effect->step);
        if (step == NULL || !step_has(step, ACTION_UNDO))
            return give_up("no_compensation",
                           psprintf("step \"%s\" has no compensation", effect->step));
        return move_to(job, step, ACTION_UNDO, facts);
    }
    return (Decision){.verb = VERB_FINISH};
}

Decision
decide_next(Job *job, const Queue *queue, const Facts *facts)
{
    if (job->mode == MODE_RUN)
        return next_to_run(job, queue, facts);
    if (job->mode == MODE_VERIFY)
        return next_to_verify(job, queue, facts);
    return next_to_undo(job, queue, facts);
}

const char *
decide_stale(const Job *job, const Queue *queue, const Facts *facts)
{
    if (job->version != NO_VERSION && job->version < facts->applied_version)
        return CODE_SUPERSEDED;
    if (queue->expires_after != 0 && facts->now - job->enqueued_at > queue->expires_after)
        return CODE_EXPIRED;
    return NULL;
}

static Decision
go(Job *job, Action action, const Facts *facts)
{
    job->started_at = facts->now;
    if (action == ACTION_PROBE)
        return (Decision){.verb = VERB_GO};
    job->fence = 0; /* the job is taken over, so a late success no longer counts */
    if (job->attempt++ == 0)
        job->step_since = facts->now;
    return (Decision){.verb = VERB_GO};
}

static Decision
start_run(Job *job, const Step *step, const Effect *effect, const Facts *facts)
{
    if (effect != NULL && effect->state == EFFECT_UNKNOWN &&
        (effect->undoing || step->dropped || !progress_may_resend(effect, step, facts->now)))
        return progress_can_probe(effect, step) ? wait_for(job, step, ACTION_PROBE, facts->now)
                                                : for_last_failure;
    if (step->dropped || (effect != NULL && effect->state == EFFECT_DONE))
        return decide_next(job, step->queue, facts);

    const char *stale = decide_stale(job, step->queue, facts);
    if (stale != NULL)
        return give_up(stale, strcmp(stale, CODE_EXPIRED) == 0
                                  ? "the intent expired before it could run"
                                  : "a newer version has been applied");
    return go(job, ACTION_RUN, facts);
}

Decision
decide_start(Job *job, const Step *step, const Facts *facts)
{
    Action action = track_action(job->track);
    const Effect *effect = job_effect(job, step->name);

    if (action == ACTION_RUN)
        return start_run(job, step, effect, facts);

    /* The definition, or the effect, may have changed since the job was put on this track. */
    bool wanted = effect != NULL && !step->dropped && step_has(step, action);
    if (action == ACTION_PROBE && wanted && progress_can_probe(effect, step))
        return go(job, action, facts);
    if (action == ACTION_PROBE && job->mode == MODE_RUN)
        return wait_for(job, step, ACTION_RUN, facts->now);
    if (action == ACTION_PROBE || !wanted || !effect->undoing)
        return decide_next(job, step->queue, facts);
    if (effect->state == EFFECT_UNKNOWN && !progress_may_resend(effect, step, facts->now))
        return for_last_failure;
    return go(job, action, facts);
}

/* Add one to a count in Job.budgets, and return it. */
static int64
tally(Job *job, const char *name)
{
    JsonBuilder builder = {0};
    int64 count = json_get_int(job->budgets, name) + 1;
    ListCell *cell;

    json_open_object(&builder, NULL);
    foreach (cell, json_keys(job->budgets))
        if (strcmp(lfirst(cell), name) != 0)
            json_put_json(&builder, lfirst(cell), json_get_json(job->budgets, lfirst(cell)));
    json_put_int(&builder, name, count);
    json_close_object(&builder);
    job->budgets = json_finish(&builder);
    return count;
}

/* Charge the attempt to its budget, and say whether one is left. */
static bool
spend_attempt(Job *job, const Queue *queue, const ErrorRule *rule, ErrorClass error_class)
{
    if (rule != NULL && rule->max_attempts > 0)
    {
        tally(job, TALLY_RULED);
        return tally(job, rule->code != NULL
                              ? psprintf("code %s", rule->code)
                              : psprintf("class %s", class_name(error_class))) < rule->max_attempts;
    }
    if (error_class == CLASS_CRASH && tally(job, TALLY_CRASHES) >= CRASH_ATTEMPTS)
        return false;
    return class_is_retried(error_class) &&
           job->attempt - json_get_int(job->budgets, TALLY_RULED) < queue->retry.max_attempts;
}

static void
record_success(Job *job, const Step *step, const Outcome *outcome, const Facts *facts)
{
    Effect *effect = job_add_effect(job, step->name);
    bool transactional = step_is_transactional(step, ACTION_RUN) && job->fence == 0;

    if (track_action(job->track) == ACTION_UNDO)
        progress_compensated(effect);
    else
        *effect = (Effect){
            .step = effect->step,
            .state = EFFECT_DONE,
            .proof = transactional && !outcome->failed ? PROOF_TRANSACTION : PROOF_ACK,
            .generation = effect->generation,
            .payload_version = job->payload_version,
            .ended_at = !transactional && step_has(step, ACTION_PROBE) ? facts->now : 0,
            .result = outcome->failed ? NULL : outcome->result,
        };
}

/* A refusal changes nothing: it says nothing about an earlier send. */
static Effect *
record_failure(Job *job, const Step *step, const Failure *failure, const Facts *facts)
{
    Effect *effect = job_add_effect(job, step->name);

    if (!failure->effect_unknown)
        return effect;
    if (effect->state != EFFECT_UNKNOWN)
        effect->sent_at = job->step_since;
    if (track_action(job->track) == ACTION_RUN)
        effect->payload_version = job->payload_version;
    effect->state = EFFECT_UNKNOWN;
    effect->ended_at = facts->now;
    return effect;
}

static int64
retry_delay(const RetryPolicy *policy, int32 attempt, const Failure *failure, const Facts *facts)
{
    int64 backoff = backoff_delay(policy, attempt, facts->random);

    return Max(backoff, failure->retry_after);
}

Decision
decide_outcome(Job *job, const Step *step, Outcome *outcome, const Facts *facts)
{
    const Queue *queue = step->queue;
    Failure *failure = &outcome->failure;
    const ErrorRule *rule = outcome->failed ? classify_apply_rules(queue, failure) : NULL;

    job->suspect = job->suspect && outcome->failed && failure->error_class == CLASS_CRASH;
    if (!outcome->failed || (rule != NULL && rule->is_success))
    {
        record_success(job, step, outcome, facts);
        outcome->failed = false;
        return decide_next(job, queue, facts);
    }

    const Effect *effect = record_failure(job, step, failure, facts);
    int64 delay = retry_delay(&queue->retry, job->attempt, failure, facts);
    bool retry = spend_attempt(job, queue, rule, failure->error_class) &&
                 delay <= queue->retry.window - (facts->now - job->step_since);
    bool safe = effect->state != EFFECT_UNKNOWN ||
                (retry && progress_may_resend(effect, step, facts->now + delay));

    if (retry && safe)
        return wait_for(job, step, track_action(job->track), facts->now + delay);
    if (safe || !progress_can_probe(effect, step))
        return (Decision){.verb = VERB_QUARANTINE, .failure = failure};
    job->exhausted = !retry;
    job->probes = 0;
    return wait_for(job, step, ACTION_PROBE, facts->now + (retry ? failure->retry_after : 0));
}

Decision
decide_probe(Job *job, const Step *step, const Answer *answer, const Facts *facts)
{
    const RetryPolicy *policy = &step->queue->retry;
    Effect *effect = job_add_effect(job, step->name);

    job->suspect = job->suspect && answer->failure != NULL;
    if (answer->failure != NULL && class_is_retried(answer->failure->error_class) &&
        answer->failure->retry_after <= policy->window &&
        ++job->probes < (job->suspect ? CRASH_ATTEMPTS : policy->max_attempts))
        return wait_for(job, step, ACTION_PROBE,
                        facts->now + retry_delay(policy, job->probes, answer->failure, facts));

    /* The destination may still be working on the call, or its records may lag. */
    TimestampTz ended_at = effect->ended_at;
    if (answer->finding == FINDING_MISSING && job->started_at - ended_at < step->probe_delay)
        return wait_for(job, step, ACTION_PROBE, ended_at + step->probe_delay);

    progress_apply_answer(effect, step, answer, job->started_at);
    if (job->mode == MODE_VERIFY || effect->state == EFFECT_DONE)
        return decide_next(job, step->queue, facts);
    if (effect->state == EFFECT_UNKNOWN || job->exhausted)
        return for_last_failure;

    int64 delay = backoff_delay(policy, Max(job->attempt, 1), facts->random);
    return wait_for(job, step, ACTION_RUN, Max(facts->now, ended_at + delay));
}
