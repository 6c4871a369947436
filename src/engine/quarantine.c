/* A job's ways into and out of quarantine. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "engine/order.h"
#include "engine/quarantine.h"
#include "engine/replay_progress.h"
#include "policy/classify.h"
#include "policy/decide.h"
#include "policy/mask.h"
#include "policy/signature.h"
#include "shmem/wakeup.h"
#include "store/config.h"
#include "store/keys.h"
#include "store/outbox.h"

static void
mask_failure(Attempt *attempt, Job *job, const Queue *queue, const Failure *failure)
{
    Masker *masker = masker_create(queue);
    ListCell *cell;

    masker_learn(masker, job_payload(job));
    masker_learn(masker, job->headers);
    foreach (cell, job_effects(job))
        masker_learn(masker, ((Effect *) lfirst(cell))->result);
    attempt->error_class = class_name(failure->error_class);
    attempt->error_code = masker_text(masker, failure->code);
    attempt->error = masker_text(masker, failure->message);
    attempt->detail = masker_text(masker, failure->detail);
    attempt->context = masker_text(masker, failure->context);
    attempt->destination = failure->destination;
    attempt->handler_version = failure->version;
}

Attempt
quarantine_record(Job *job, const Step *step, const Failure *failure)
{
    TimestampTz now = GetCurrentTimestamp();
    Attempt attempt = {
        .job_id = job->job_id,
        .ended_at = wakeup_tick(now),
        .started_at = job->started_at != 0 ? Min(job->started_at, now) : now,
        .replay_id = job->replay_id,
        .queue_id = job->queue_id,
        .attempt = job->attempt,
        .step = step->name,
        .action = action_name(track_action(job->track)),
        .worker = job->worker,
    };

    if (failure != NULL)
        mask_failure(&attempt, job, step->queue, failure);
    table_insert(&attempt_table, &attempt);
    job->has_history = true;
    return attempt;
}

static bool
awaits_recurrence(const Cause *cause, const Case *kase)
{
    return cause->fixed_at != 0 && cause->fixed_at <= kase->failed_at && cause->recurred_at == 0;
}

/* Many runners may get here at once, so the row is written only when it has news. */
static void
note_cause(const Case *kase)
{
    static ItemPointerData last_place; /* failures come in runs with one cause */
    Datum signature = CStringGetTextDatum(kase->signature);
    Cause cause;

    if (ItemPointerIsValid(&last_place) && table_peek_at(&cause_table, &last_place, &cause) &&
        strcmp(cause.signature, kase->signature) == 0 && !awaits_recurrence(&cause, kase))
        return;
    if (table_get(&cause_table, &signature, ACCESS_DIRTY, &cause) == FOUND_NOTHING)
    {
        cause = (Cause){.signature = kase->signature,
                        .first_seen = kase->failed_at,
                        .queue_id = kase->job.queue_id,
                        .step = kase->step,
                        .error_class = kase->error_class,
                        .error_code = kase->error_code,
                        .error = signature_pattern(kase->error != NULL ? kase->error : "")};
        table_insert_new(&cause_table, &cause);
    }
    else if (awaits_recurrence(&cause, kase) && !TransactionIdIsValid(cause.row.writer))
    {
        cause.recurred_at = kase->failed_at;
        cause.recurrences++;
        table_try_update(&cause_table, &cause);
    }
    else
    {
        last_place = cause.row.tid;
        return;
    }
    wakeup_chore(CHORE_ALERTS, 0);
}

/* Bring a replayed job's progress back to its case. */
static bool
rejoin_case(Job *job, Case *kase)
{
    ListCell *cell;

    if (cases_get(&job->job_id, ACCESS_LOCK, kase) != FOUND_ROW)
        return false;
    foreach (cell, job_effects(job))
        ((Effect *) lfirst(cell))->undoing &= ((Effect *) lfirst(cell))->state == EFFECT_UNKNOWN;
    kase->job.effects = job->effects;
    kase->job.unpacked = true;
    kase->job.finished_at = job->finished_at;
    kase->job.lane_seq = job->lane_seq;
    kase->job.fence = job->fence;
    kase->job.mode = job->mode;
    return true;
}

static bool
is_stale_code(const Attempt *failure)
{
    return failure->error_code != NULL && failure->destination == NULL &&
           (strcmp(failure->error_code, CODE_EXPIRED) == 0 ||
            strcmp(failure->error_code, CODE_SUPERSEDED) == 0);
}

char *
quarantine_signature(const Step *step, const Attempt *failure)
{
    Failure cause = {.error_class = class_parse(failure->error_class),
                     .code = failure->error_code,
                     .version = failure->handler_version};

    return signature_of(step, &cause, failure->error != NULL ? failure->error : "");
}

static void
describe_failure(Case *kase, const Step *step, const Attempt *failure)
{
    ListCell *cell;

    kase->step = step->name;
    kase->signature = quarantine_signature(step, failure);
    kase->error_class = failure->error_class;
    kase->error_code = failure->error_code;
    kase->error = failure->error;
    kase->state = CASE_OPEN;
    kase->verdict = VERDICT_NONE;
    kase->evidence = NULL;
    foreach (cell, job_effects(&kase->job))
        if (progress_is_divergent(lfirst(cell)))
        {
            kase->state = CASE_DIVERGENT;
            kase->verdict = VERDICT_DIVERGENT;
            kase->evidence = verdict_judge(&kase->job, step->queue).evidence;
            break;
        }
}

void
quarantine_enter(Job *job, const Step *step, const Attempt *failure)
{
    TimestampTz now = GetCurrentTimestamp();
    Case kase;

    /* An intent that will never run, and has done nothing, must not hold up its successors. */
    if (is_stale_code(failure) && !job_may_have_acted(job))
        order_leave(job, step->queue);

    bool returning = job->replay_id != 0 && rejoin_case(job, &kase);
    if (!returning)
        kase = (Case){.job = *job, .quarantined_at = now};
    if (job->mode == MODE_RUN)
        kase.job.track = track_of(step->id, HOLDER_NONE, ACTION_RUN);
    kase.job.attempt = job->attempt;
    kase.failed_at = now;
    describe_failure(&kase, step, failure);
    if (returning)
        cases_save(&kase);
    else
        cases_insert(&kase);
    note_cause(&kase);
    wakeup_chore(CHORE_ALERTS, kase.quarantined_at + step->queue->escalate_after);
    if (returning)
        replay_job_ended(&kase, true);
}

void
quarantine_reopen(Case *kase, const Step *step, bool is_new)
{
    Finding finding = job_effect(&kase->job, step->name)->finding;
    Failure failure = {.error_class = CLASS_CONFLICT,
                       .code = verdict_names[VERDICT_DIVERGENT],
                       .message =
                           psprintf("the destination's record is %s", finding_name(finding))};
    Job asked = kase->job;

    asked.track = track_of(step->id, HOLDER_NONE, ACTION_PROBE);
    asked.replay_id = 0;

    Attempt attempt = quarantine_record(&asked, step, &failure);

    describe_failure(kase, step, &attempt);
    kase->failed_at = attempt.ended_at;
    kase->closed_at = 0;
    if (is_new)
        kase->quarantined_at = kase->failed_at;
    (is_new ? cases_insert : cases_save)(kase);
    note_cause(kase);
    wakeup_chore(CHORE_ALERTS, kase->quarantined_at + step->queue->escalate_after);
}

void
quarantine_return(Job *job, const Queue *queue)
{
    Case kase;

    if (!rejoin_case(job, &kase))
        return;
    kase.state = CASE_OPEN;
    quarantine_conclude(&kase, queue);
    replay_job_ended(&kase, false);
}

Judgement
quarantine_conclude(Case *kase, const Queue *queue)
{
    Job *job = &kase->job;
    Judgement judgement = verdict_judge(job, queue);

    if (progress_first_missing(job, queue) == NULL)
    {
        /* Every step is done, so the ordering key moves on, whatever is left to prove. */
        if (job->finished_at == 0)
            job->finished_at = GetCurrentTimestamp();
        order_leave(job, queue);
    }
    /* A hold is a person's word that the case is not to move. */
    judgement.closes &= kase->state != CASE_HELD;
    if (judgement.closes)
    {
        quarantine_close(kase, queue, judgement.verdict, judgement.evidence);
        return judgement;
    }
    if (kase->state != CASE_HELD)
        kase->state = case_state_for(judgement.verdict);
    kase->closed_at = 0;
    kase->verdict = judgement.verdict;
    kase->evidence = judgement.evidence;
    cases_save(kase);
    return judgement;
}

void
quarantine_close(Case *kase, const Queue *queue, Verdict verdict, Jsonb *evidence)
{
    TimestampTz now = GetCurrentTimestamp();

    order_leave(&kase->job, queue);
    if (kase->closed_at == 0)
    {
        keys_job_ended(&kase->job, queue, now);
        kase->closed_at = now;
    }
    kase->state = CASE_CLOSED;
    kase->held_until = 0;
    kase->job.fence = 0;
    kase->verdict = verdict;
    kase->evidence = evidence;
    cases_save(kase);
    wakeup_chore(CHORE_OLD_CASES, kase->closed_at + queue->keep_cases);
}

void
quarantine_revive(Case *kase, const Queue *queue, int64 replay_id, JobMode mode)
{
    Facts facts = {.now = GetCurrentTimestamp()};

    kase->state = CASE_REPLAYING;
    kase->job.replay_id = replay_id;
    kase->job.fence = 0;

    Job job = kase->job;
    job.mode = mode;
    job.priority = REPLAY_PRIORITY;
    job.has_history = true;
    if (job.payload_version != 0)
        job.payload = JsonbPGetDatum(cases_payload(kase, job.payload_version));

    /* Saved first, as the two share their effects and deciding may change them. */
    cases_save(kase);

    Decision decision = decide_next(&job, queue, &facts);
    if (decision.verb == VERB_FINISH)
        quarantine_return(&job, queue);
    else if (decision.verb == VERB_QUARANTINE)
    {
        const Step *step = config_step(track_step(job.track));
        Attempt failure = quarantine_record(&job, step, decision.failure);

        quarantine_enter(&job, step, &failure);
    }
    else
    {
        if (job.ordering_key != NULL && (job.lane_seq != 0 || job.mode == MODE_RUN))
            order_enter(&job);
        outbox_insert(&job);
    }
}

const char *
quarantine_stale(const Job *job, const Queue *queue)
{
    Facts facts = {.now = GetCurrentTimestamp(), .applied_version = order_applied_version(job)};

    return decide_stale(job, queue, &facts);
}
