/* What a job's effects and their probes' findings add up to. */
#include "postgres.h"

#include "base/json.h"
#include "policy/progress.h"
#include "policy/verdict.h"

typedef struct Tally
{
    int divergent;
    int unsettled;
    int overruled;
    int acknowledged;
    int untrusted;
} Tally;

static void
count_effect(Tally *tally, const Effect *effect, const Step *step)
{
    if (progress_is_divergent(effect))
        tally->divergent++;
    else if (effect->state != EFFECT_DONE)
        tally->unsettled += effect->state == EFFECT_UNKNOWN;
    else if (effect->proof == PROOF_RULING)
        tally->overruled++;
    else if (progress_can_probe(effect, step))
        tally->unsettled += effect->finding != FINDING_PROVED;
    else if (effect->proof != PROOF_TRANSACTION)
    {
        tally->acknowledged++;
        tally->untrusted += step == NULL || !step->trust_ack;
    }
}

static void
describe_effect(JsonBuilder *builder, const Effect *effect)
{
    ListCell *cell;

    json_open_object(builder, NULL);
    json_put_text(builder, "step", effect->step);
    json_put_text(builder, "state", effect_state_name(effect->state));
    if (effect->state == EFFECT_DONE)
        json_put_text(builder, "proof",
                      effect->finding == FINDING_PROVED ? "probe" : proof_name(effect->proof));
    json_put_text(builder, "finding", finding_name(effect->finding));
    foreach (cell, json_keys(effect->evidence))
        json_put_json(builder, lfirst(cell), json_get_json(effect->evidence, lfirst(cell)));
    json_close_object(builder);
}

static void
list_remaining(JsonBuilder *builder, Job *job, const Queue *queue)
{
    json_open_array(builder, "remaining");
    for (int i = 0; i < queue->step_count; i++)
        if (progress_is_missing(job, &queue->steps[i]))
            json_put_text(builder, NULL, queue->steps[i].name);
    json_close_array(builder);
}

static Verdict
verdict_of(Job *job, const Queue *queue, const Tally *tally)
{
    if (tally->divergent > 0)
        return VERDICT_DIVERGENT;
    if (tally->unsettled > 0)
        return VERDICT_INCOMPLETE;
    if (job->mode == MODE_COMPENSATE && job_count_effects(job, EFFECT_DONE) == 0)
        return job_count_effects(job, EFFECT_COMPENSATED) > 0 ? VERDICT_COMPENSATED
                                                              : VERDICT_NO_EFFECT;
    if (progress_first_missing(job, queue) != NULL)
        return VERDICT_INCOMPLETE;
    if (tally->overruled > 0 && tally->untrusted == 0)
        return VERDICT_RESOLVED;
    return tally->acknowledged > 0 ? VERDICT_ACKNOWLEDGED : VERDICT_CONVERGED;
}

Judgement
verdict_judge(Job *job, const Queue *queue)
{
    JsonBuilder builder = {0};
    Tally tally = {0};
    ListCell *cell;

    json_open_object(&builder, NULL);
    json_open_array(&builder, "steps");
    foreach (cell, job_effects(job))
    {
        const Effect *effect = lfirst(cell);

        count_effect(&tally, effect, progress_step_named(queue, effect->step));
        describe_effect(&builder, effect);
    }
    json_close_array(&builder);

    Verdict verdict = verdict_of(job, queue, &tally);

    if (verdict == VERDICT_INCOMPLETE && job->mode != MODE_COMPENSATE)
        list_remaining(&builder, job, queue);
    json_close_object(&builder);
    return (Judgement){
        .verdict = verdict,
        .closes =
            verdict != VERDICT_DIVERGENT && verdict != VERDICT_INCOMPLETE && tally.untrusted == 0,
        .evidence = json_finish(&builder),
    };
}
