/* Reconciling on request. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/json.h"
#include "engine/intent.h"
#include "engine/quarantine.h"
#include "engine/reconcile.h"
#include "policy/explain.h"
#include "policy/progress.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/outbox.h"

typedef struct Reply
{
    const Step *step;
    TimestampTz asked_at;
    Answer answer;
} Reply;

/* A live job is the workers' business, and a person's decision is not questioned. */
static bool
is_open_to_probes(Place place, const Case *kase)
{
    if (kase->erased)
        return false;
    if (place != PLACE_QUARANTINE)
        return place == PLACE_COMPLETED && !kase->job.cancelled;
    if (kase->state != CASE_CLOSED)
        return kase->state != CASE_REPLAYING;
    return kase->verdict == VERDICT_CONVERGED || kase->verdict == VERDICT_ACKNOWLEDGED;
}

static Jsonb *
copy_json(Jsonb *value)
{
    return value != NULL ? DatumGetJsonbPCopy(JsonbPGetDatum(value)) : NULL;
}

static void
ask_step(Inquiry *inquiry, Case *kase, const Step *step, Prober prober, void *arg,
         MemoryContext keep)
{
    TimestampTz asked_at = GetCurrentTimestamp();
    bool needs_result = job_effect(&kase->job, step->name)->state == EFFECT_UNKNOWN;
    Intent intent;
    Outcome outcome;

    intent_of_case(kase, step, ACTION_PROBE, &intent);
    prober(&intent, &outcome, arg);

    Answer answer = progress_read_answer(step, intent.payload, &outcome);

    if (answer.failure != NULL)
        answer.evidence = json_pair("error", explain_failure(&intent, answer.failure));

    MemoryContext scratch = MemoryContextSwitchTo(keep);
    Reply *reply = palloc(sizeof(Reply));

    *reply = (Reply){step, asked_at, {answer.finding, copy_json(answer.evidence)}};
    reply->answer.record = needs_result ? copy_json(answer.record) : NULL;
    inquiry->replies = lappend(inquiry->replies, reply);
    MemoryContextSwitchTo(scratch);
}

void
reconcile_ask(Inquiry *inquiry, Prober prober, void *arg, MemoryContext keep)
{
    Case kase;
    ListCell *cell;

    inquiry->place = locate_job(&inquiry->job_id, ACCESS_READ, &kase);
    inquiry->revision = kase.revision;
    inquiry->replies = NIL;

    const Queue *queue = config_queue_by_id(kase.job.queue_id);

    if (queue == NULL || !is_open_to_probes(inquiry->place, &kase))
        return;
    foreach (cell, job_effects(&kase.job))
    {
        const Effect *effect = lfirst(cell);
        const Step *step = progress_step_named(queue, effect->step);

        if (step != NULL && progress_can_probe(effect, step))
            ask_step(inquiry, &kase, step, prober, arg, keep);
    }
}

Judgement
reconcile_postponed(const char *why)
{
    return (Judgement){.verdict = VERDICT_INCOMPLETE, .evidence = json_pair("why", why)};
}

static Judgement
judge_without_probes(Place place, Case *kase, const Queue *queue)
{
    if (place == PLACE_OUTBOX)
        return reconcile_postponed("the job is live");
    if (kase->state == CASE_REPLAYING)
        return reconcile_postponed("the job is being replayed");
    if (place == PLACE_COMPLETED && kase->erased)
        return (Judgement){VERDICT_RESOLVED, true, json_pair("why", "the job was erased")};
    if (place == PLACE_COMPLETED)
        return (Judgement){VERDICT_NO_EFFECT, true, verdict_judge(&kase->job, queue).evidence};
    return (Judgement){kase->verdict, true, kase->evidence};
}

/* Returns whether a doubt was settled. */
static bool
apply_replies(const Inquiry *inquiry, Job *job)
{
    bool settled = false;
    ListCell *cell;

    foreach (cell, inquiry->replies)
    {
        const Reply *reply = lfirst(cell);
        Effect *effect = job_effect(job, reply->step->name);
        EffectState before = effect->state;

        progress_apply_answer(effect, reply->step, &reply->answer, reply->asked_at);
        settled |= effect->state != before;
    }
    return settled;
}

static void
audit_verdict(const Case *kase, const Queue *queue, Verdict verdict)
{
    audit_write("reconcile", queue, &kase->job.job_id, 0, NULL,
                json_pair("verdict", verdict_names[verdict]));
}

/* A job that was thought finished turns out divergent. */
static void
reopen(Place place, Case *kase, const Queue *queue)
{
    RowId completed = kase->job.row;
    const Step *step = NULL;
    ListCell *cell;

    foreach (cell, job_effects(&kase->job))
        if (step == NULL && progress_is_divergent(lfirst(cell)))
            step = progress_step_named(queue, ((Effect *) lfirst(cell))->step);
    if (step == NULL)
        return;
    quarantine_reopen(kase, step, place == PLACE_COMPLETED);
    if (place == PLACE_COMPLETED)
        table_delete(&completed_table, &completed);
    audit_verdict(kase, queue, VERDICT_DIVERGENT);
}

static void
conclude(Case *kase, const Queue *queue, const Judgement *judgement, bool settled)
{
    Verdict before = kase->verdict != VERDICT_NONE ? kase->verdict : VERDICT_INCOMPLETE;

    if (settled || judgement->closes || judgement->verdict != before)
        audit_verdict(kase, queue, judgement->verdict);
    else
        kase->revision--; /* saving raises it, and a mere look must not spoil a replay's plan */
    quarantine_conclude(kase, queue);
}

static bool
read_unchanged(const Inquiry *inquiry, Access access, Case *kase)
{
    return locate_job(&inquiry->job_id, access, kase) == inquiry->place &&
           kase->revision == inquiry->revision;
}

bool
reconcile_apply(const Inquiry *inquiry, Judgement *judgement)
{
    Case kase;

    if (!read_unchanged(inquiry, ACCESS_READ, &kase))
        return false;

    const Queue *queue = config_queue_by_id(kase.job.queue_id);

    if (inquiry->place == PLACE_NOWHERE || queue == NULL)
    {
        *judgement = (Judgement){VERDICT_NONE};
        return true;
    }
    if (!is_open_to_probes(inquiry->place, &kase))
    {
        *judgement = judge_without_probes(inquiry->place, &kase, queue);
        return true;
    }

    /* Most checks find nothing new, and then need no lock and write nothing. */
    bool settled = apply_replies(inquiry, &kase.job);

    *judgement = verdict_judge(&kase.job, queue);
    judgement->closes &= kase.state != CASE_HELD;
    if (kase.state == CASE_CLOSED
            ? judgement->verdict != VERDICT_DIVERGENT
            : !settled && !judgement->closes && judgement->verdict == kase.verdict &&
                  json_equal(judgement->evidence, kase.evidence))
        return true;

    if (!read_unchanged(inquiry, ACCESS_LOCK, &kase))
        return false;
    apply_replies(inquiry, &kase.job);
    if (kase.state == CASE_CLOSED)
        reopen(inquiry->place, &kase, queue);
    else
        conclude(&kase, queue, judgement, settled);
    return true;
}
