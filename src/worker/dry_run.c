/* Walks a case's steps as a replay would, on a copy of its progress. */
#include "postgres.h"

#include "engine/intent.h"
#include "engine/quarantine.h"
#include "policy/classify.h"
#include "policy/explain.h"
#include "policy/progress.h"
#include "worker/dry_run.h"
#include "worker/errand.h"

typedef struct Rehearsal
{
    Case *kase;
    Case copy; /* gains the results of the steps that are tried */
    const Queue *queue;
    const char *moot;    /* why no missing step would run */
    const Step *stopped; /* where the dry run ended */
    const Step *awaited; /* the first external step that has yet to give its result */
    bool awaits_rows;    /* one such step may write to this database too */
    List *steps;
} Rehearsal;

static DryStep
report(DryAction action, const char *why)
{
    return (DryStep){.action = action, .why = why};
}

static void
await(Rehearsal *rehearsal, const Step *step)
{
    if (rehearsal->awaited == NULL)
        rehearsal->awaited = step;
    rehearsal->awaits_rows |= step->targets[ACTION_RUN].url == NULL;
}

/* A handler that takes jsonb gets the payload alone, so a reply cannot be what it lacks. */
static bool
may_need_awaited(const Rehearsal *rehearsal, const Step *step)
{
    const char *function = step->targets[ACTION_RUN].function;

    return rehearsal->awaited != NULL &&
           (rehearsal->awaits_rows || strstr(strrchr(function, '('), "jsonb") == NULL);
}

static DryStep
report_failure(Rehearsal *rehearsal, const Intent *intent, const Failure *failure)
{
    char *error = explain_failure(intent, failure);

    rehearsal->stopped = intent->step;
    if (failure->code != NULL &&
        strcmp(failure->code, unpack_sql_state(ERRCODE_DLQ_NOT_IN_DRY_RUN)) == 0)
        return report(DRY_UNKNOWN,
                      "not tried to its end: it calls setval(), which no rollback takes back");
    if (failure->error_class == CLASS_CONTENTION)
        return report(DRY_UNKNOWN, psprintf("could not be tried just now (%s)", error));
    if (failure->error_class != CLASS_CRASH && may_need_awaited(rehearsal, intent->step))
        return report(DRY_UNKNOWN, psprintf("fails, perhaps only because %s has yet to run (%s)",
                                            rehearsal->awaited->name, error));
    return report(DRY_FAIL, error);
}

static DryStep
try_sql_step(Rehearsal *rehearsal, const Step *step)
{
    DryStep result = report(DRY_RUN, "ran, and was rolled back");
    Intent intent;
    Outcome outcome;

    intent_of_case(&rehearsal->copy, step, ACTION_RUN, &intent);
    result.writes = errand_try(&intent, &outcome);
    if (outcome.failed)
    {
        bool crashed = outcome.failure.error_class == CLASS_CRASH;
        const ErrorRule *rule =
            crashed ? NULL : classify_apply_rules(rehearsal->queue, &outcome.failure);

        if (rule == NULL || !rule->is_success)
            return report_failure(rehearsal, &intent, &outcome.failure);
        result.why = psprintf("its error counts as success (%s)",
                              explain_failure(&intent, &outcome.failure));
    }

    Effect *effect = job_add_effect(&rehearsal->copy.job, step->name);

    effect->state = EFFECT_DONE;
    effect->result = outcome.failed ? NULL : outcome.result;
    return result;
}

static DryStep
foresee_external_step(Rehearsal *rehearsal, const Step *step)
{
    if (step->targets[ACTION_RUN].url != NULL && rehearsal->awaited == NULL)
    {
        Intent intent;
        Outcome outcome;

        intent_of_case(&rehearsal->copy, step, ACTION_RUN, &intent);
        errand_try(&intent, &outcome);
        if (outcome.failed)
            return report_failure(rehearsal, &intent, &outcome.failure);
    }
    await(rehearsal, step);
    return report(DRY_RUN, "external, so not called in a dry run");
}

static DryStep
report_doubt(Rehearsal *rehearsal, const Step *step, const Effect *effect)
{
    DryStep result =
        report(DRY_UNKNOWN, psprintf("its %s may have happened: settle that with %sdlq_set_effect",
                                     effect->undoing ? "compensation" : "effect",
                                     progress_can_probe(effect, step) ? "dlq_reconcile or " : ""));

    await(rehearsal, step);
    result.doubted = true;
    return result;
}

static DryStep
rehearse_step(Rehearsal *rehearsal, const Step *step)
{
    Job *job = &rehearsal->kase->job;
    const Effect *effect = job_effect(job, step->name);

    if (effect != NULL && effect->state == EFFECT_DONE)
        return report(DRY_SKIP, "already done");
    if (effect != NULL && effect->state == EFFECT_UNKNOWN)
        return report_doubt(rehearsal, step, effect);
    if (rehearsal->moot != NULL)
        return report(DRY_SKIP, rehearsal->moot);
    if (!progress_is_missing(job, step))
        return report(DRY_SKIP, "added behind the job's position");
    if (rehearsal->stopped != NULL)
        return report(DRY_UNKNOWN,
                      psprintf("not tried: the dry run ended at %s", rehearsal->stopped->name));
    if (step_is_transactional(step, ACTION_RUN))
        return try_sql_step(rehearsal, step);
    return foresee_external_step(rehearsal, step);
}

static void
rehearse(void *arg)
{
    Rehearsal *rehearsal = arg;

    for (int i = 0; i < rehearsal->queue->step_count; i++)
    {
        const Step *step = &rehearsal->queue->steps[i];

        if (step->dropped)
            continue;

        DryStep *result = palloc(sizeof(DryStep));

        *result = rehearse_step(rehearsal, step);
        result->step = step;
        rehearsal->steps = lappend(rehearsal->steps, result);
    }
}

static const char *
why_moot(const Case *kase, const Queue *queue)
{
    if (kase->state == CASE_CLOSED)
        return "the job is closed";

    const char *stale = quarantine_stale(&kase->job, queue);

    return stale != NULL ? psprintf("the job is %s", stale) : NULL;
}

List *
dry_run_case(Case *kase, const Queue *queue)
{
    Rehearsal rehearsal = {.kase = kase, .queue = queue, .moot = why_moot(kase, queue)};
    List *effects = job_effects(&kase->job);
    ListCell *cell;

    rehearsal.copy = *kase;
    rehearsal.copy.job.effects = NIL;
    foreach (cell, effects)
        rehearsal.copy.job.effects =
            lappend(rehearsal.copy.job.effects,
                    memcpy(palloc(sizeof(Effect)), lfirst(cell), sizeof(Effect)));
    errand_rehearse(rehearse, &rehearsal);
    return rehearsal.steps;
}
