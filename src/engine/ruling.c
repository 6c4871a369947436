/* A person's decisions about an open case. */
#include "postgres.h"

#include "base/json.h"
#include "base/uuid.h"
#include "engine/quarantine.h"
#include "engine/ruling.h"
#include "policy/progress.h"
#include "shmem/wakeup.h"
#include "store/audit.h"

void
ruling_hold(Case *kase, TimestampTz until, const char *contact)
{
    kase->state = CASE_HELD;
    kase->held_until = until;
    kase->contact = contact;
    cases_save(kase);
    if (until != 0)
        wakeup_chore(CHORE_ALERTS, until);
}

bool
ruling_release(Case *kase)
{
    if (kase->state != CASE_HELD)
        return false;
    cases_end_hold(kase);
    cases_save(kase);
    wakeup_chore(CHORE_ALERTS, kase->quarantined_at); /* it may be overdue by now */
    return true;
}

void
ruling_close(Case *kase, const Queue *queue, Verdict verdict, const char *reason)
{
    JsonBuilder evidence = {0};

    json_open_object(&evidence, NULL);
    json_put_json(&evidence, "steps",
                  json_get_json(verdict_judge(&kase->job, queue).evidence, "steps"));
    json_put_text(&evidence, "decided_by", audit_actor());
    json_put_text(&evidence, "reason", reason);
    json_close_object(&evidence);
    quarantine_close(kase, queue, verdict, json_finish(&evidence));
}

static Effect *
reached_effect(Case *kase, const Queue *queue, const char *name)
{
    Effect *effect = job_effect(&kase->job, name);
    const Step *step = progress_step_named(queue, name);

    /* Even a SQL step can be in doubt: through its compensation, or from when it was external. */
    if (effect != NULL && effect->state == EFFECT_UNKNOWN)
        return effect;
    if ((step != NULL && step_is_transactional(step, ACTION_RUN)) ||
        (effect != NULL && effect->proof == PROOF_TRANSACTION))
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "Run it with dlq_replay, or close the case as it is with dlq_resolve.",
               "\"%s\" is a SQL step, whose record commits with its writes", name);
    if (effect == NULL && step != progress_first_missing(&kase->job, queue))
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "If the rest was done by hand, close the case with dlq_resolve.",
               "job %s has not reached step \"%s\"", uuid_print(&kase->job.job_id), name);
    return effect != NULL ? effect : job_add_effect(&kase->job, name);
}

static void
rule_done(Case *kase, Effect *effect, Jsonb *result)
{
    if (result != NULL)
        effect->result = result;
    if (progress_is_divergent(effect))
        effect->proof = PROOF_RULING;
    else if (effect->state != EFFECT_DONE)
    {
        effect->proof = PROOF_ACK;
        effect->finding = FINDING_NONE;
        effect->evidence = NULL;
    }
    if (effect->state == EFFECT_ABSENT)
        effect->payload_version = kase->job.payload_version;
    effect->state = EFFECT_DONE;
    effect->sent_at = 0;
}

static void
rule_absent(Effect *effect)
{
    if (effect->state == EFFECT_DONE && !progress_is_divergent(effect))
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "If its record is missing, dlq_reconcile will say so through the step's probe. To "
               "undo it, use dlq_replay with action => 'compensate'.",
               "step \"%s\" is recorded as done, and no probe disputes that", effect->step);
    *effect = (Effect){.step = effect->step, .generation = effect->generation};
}

static void
rule_compensation(Effect *effect, bool happened)
{
    if (happened)
    {
        progress_compensated(effect);
        return;
    }
    effect->state = EFFECT_DONE;
    effect->undoing = false;
    effect->sent_at = 0;
}

void
ruling_set_effect(Case *kase, const Queue *queue, const char *step, bool happened, Jsonb *result)
{
    Effect *effect = reached_effect(kase, queue, step);

    if (effect->state == EFFECT_UNKNOWN && effect->undoing)
        rule_compensation(effect, happened);
    else if (effect->state == EFFECT_COMPENSATED)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "Run it again with dlq_replay, or close the case with dlq_resolve.",
               "step \"%s\" was compensated", step);
    else if (happened)
        rule_done(kase, effect, result);
    else
        rule_absent(effect);

    /* The fence stays: a late success corrects "absent", or a replay would repeat the effect. */
    if (kase->verdict != VERDICT_NONE)
        quarantine_conclude(kase, queue);
    else
        cases_save(kase);
}
