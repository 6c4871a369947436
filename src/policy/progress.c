/* Reading and recording a job's progress against its queue's steps. */
#include "postgres.h"

#include "utils/numeric.h"

#include "base/json.h"
#include "base/uuid.h"
#include "policy/match.h"
#include "policy/progress.h"

const Step *
progress_step_named(const Queue *queue, const char *name)
{
    for (int i = 0; i < queue->step_count; i++)
        if (!queue->steps[i].dropped && strcmp(queue->steps[i].name, name) == 0)
            return &queue->steps[i];
    return NULL;
}

/* The earliest place that a step of this name has or had, or -1. */
static int
first_place(const Queue *queue, const char *name)
{
    size_t length = strlen(name);

    for (int i = 0; i < queue->step_count; i++)
    {
        const char *other = queue->steps[i].name;

        if (strncmp(other, name, length) == 0 &&
            (other[length] == '\0' ||
             (queue->steps[i].dropped &&
              strncmp(other + length, DROPPED_MARK, strlen(DROPPED_MARK)) == 0)))
            return i;
    }
    return -1;
}

/*
 * The furthest step that the job has reached: the one that it is at or, if a replay has gone back
 * from there, the one that it reached last. The place of an earlier effect says nothing, as its
 * step may have been dropped and defined again further on.
 */
static int
frontier(Job *job, const Queue *queue)
{
    int at = queue->step_count - 1;

    while (at > 0 && queue->steps[at].id != track_step(job->track))
        at--;

    const Effect *own = job_effect(job, queue->steps[at].name);
    List *effects = job_effects(job);

    for (int i = list_length(effects) - 1; own != NULL && list_nth(effects, i) != own; i--)
    {
        int place = first_place(queue, ((Effect *) list_nth(effects, i))->step);

        if (place >= 0)
            return Max(at, place);
    }
    return at;
}

static bool
is_missing(Job *job, const Step *step, int reached)
{
    if (step->dropped)
        return false;

    const Effect *effect = job_effect(job, step->name);
    if (effect != NULL)
        return effect->state != EFFECT_DONE;
    return job->finished_at == 0 && step->index >= reached;
}

bool
progress_is_missing(Job *job, const Step *step)
{
    return is_missing(job, step, frontier(job, step->queue));
}

const Step *
progress_first_missing(Job *job, const Queue *queue)
{
    int reached = frontier(job, queue);

    for (int i = 0; i < queue->step_count; i++)
        if (is_missing(job, &queue->steps[i], reached))
            return &queue->steps[i];
    return NULL;
}

bool
progress_may_resend(const Effect *effect, const Step *step, TimestampTz at)
{
    return step->idempotent && effect->sent_at != 0 &&
           at - effect->sent_at < step->idempotent_for && effect->finding != FINDING_DOUBLED &&
           effect->finding != FINDING_DIFFERENT;
}

bool
progress_can_probe(const Effect *effect, const Step *step)
{
    if (step == NULL || !step_has(step, ACTION_PROBE))
        return false;
    if (effect->state == EFFECT_DONE)
        return effect->proof != PROOF_RULING;
    /* A refunded charge still has its record, so a probe cannot speak for a compensation. */
    return effect->state == EFFECT_UNKNOWN && !effect->undoing;
}

/* What exists(), count() or jsonb_agg() gives is one value, whether or not there is a record. */
static bool
is_summary(const JsonbValue *value)
{
    if (value->type == jbvNumeric)
        return strcmp(numeric_normalize(value->val.numeric), "0") == 0;
    if (value->type == jbvBinary)
        return JsonContainerIsArray(value->val.binary.data);
    return value->type == jbvNull || (value->type == jbvBool && !value->val.boolean);
}

static bool
is_list_of_records(Jsonb *records)
{
    if (records == NULL || !json_is_array(records))
        return false;
    for (uint32 i = 0; i < JB_ROOT_COUNT(records); i++)
        if (is_summary(getIthJsonbValueFromContainer(&records->root, i)))
            return false;
    return true;
}

Answer
progress_read_answer(const Step *step, Jsonb *sent, Outcome *outcome)
{
    Answer answer = {.finding = FINDING_UNANSWERED, .failure = &outcome->failure};

    if (outcome->failed)
        return answer;
    if (!is_list_of_records(outcome->result))
    {
        outcome->failure =
            (Failure){.error_class = CLASS_FORMAT,
                      .message = "the probe did not give a list of records",
                      .detail = "Give one JSON object for each record, and none if there is none."};
        return answer;
    }
    answer.finding = match_records(step, sent, outcome->result, &answer.evidence);
    answer.failure = NULL;
    if (answer.finding == FINDING_PROVED)
        answer.record = json_element(outcome->result, 0);
    return answer;
}

void
progress_apply_answer(Effect *effect, const Step *step, const Answer *answer, TimestampTz asked_at)
{
    /* Silence does not take back a divergence that an earlier probe showed. */
    if (answer->finding == FINDING_UNANSWERED && progress_is_divergent(effect))
        return;
    effect->finding = answer->finding;
    effect->evidence = answer->evidence;
    if (effect->state != EFFECT_UNKNOWN)
        return;

    if (answer->finding == FINDING_PROVED)
    {
        effect->state = EFFECT_DONE;
        effect->proof = PROOF_ACK;
        effect->result = answer->record;
        effect->sent_at = 0;
    }
    else if (answer->finding == FINDING_MISSING && asked_at - effect->ended_at >= step->probe_delay)
        *effect = (Effect){.step = effect->step, .generation = effect->generation};
}

void
progress_compensated(Effect *effect)
{
    *effect = (Effect){
        .step = effect->step, .state = EFFECT_COMPENSATED, .generation = effect->generation + 1};
}

bool
progress_is_divergent(const Effect *effect)
{
    if (effect->state == EFFECT_DONE && effect->proof == PROOF_RULING)
        return false;
    if (effect->finding == FINDING_MISSING)
        return effect->state == EFFECT_DONE;
    return (effect->finding == FINDING_DOUBLED || effect->finding == FINDING_DIFFERENT) &&
           (effect->state == EFFECT_DONE || effect->state == EFFECT_UNKNOWN);
}

static Jsonb *
results_of(Job *job)
{
    JsonBuilder builder = {0};
    ListCell *cell;

    foreach (cell, job_effects(job))
    {
        const Effect *effect = lfirst(cell);

        if (effect->result == NULL)
            continue;
        if (builder.state == NULL)
            json_open_object(&builder, NULL);
        json_put_json(&builder, effect->step, effect->result);
    }
    if (builder.state == NULL)
        return json_empty_object();
    json_close_object(&builder);
    return json_finish(&builder);
}

void
progress_describe(Job *job, const Step *step, Action action, Intent *intent)
{
    const Effect *effect = job_effect(job, step->name);
    uint64 round = 2 * (uint64) (effect != NULL ? effect->generation : 0) + (action == ACTION_UNDO);

    *intent = (Intent){
        .step = step,
        .action = action,
        .job_id = job->job_id,
        /* An odd multiplier maps different rounds to different salts. */
        .effect_key =
            uuid_salted(&job->job_id, step->key_salt + round * UINT64CONST(0x9E3779B97F4A7C15)),
        .headers = job->headers,
        .key = job->key,
        .ordering_key = job->ordering_key,
        .results = results_of(job),
        .attempt = Max(job->attempt, 1),
        .enqueued_at = job->enqueued_at,
        .version = job->version,
        .replay_id = job->replay_id,
    };
}
