/* What a replay should do with one case. */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/string_list.h"
#include "engine/quarantine.h"
#include "engine/replay_decision.h"
#include "policy/progress.h"
#include "store/lanes.h"

static Ruling
investigate(const char *why)
{
    return (Ruling){REMEDY_INVESTIGATE, why};
}

bool
replay_would_undo(const Effect *effect, List *steps)
{
    return effect->state == EFFECT_DONE &&
           (steps == NIL || string_list_has(steps, effect->step, strcmp));
}

bool
replay_predecessor(const Job *job, int64 *seq)
{
    if (job->lane_seq == 0)
        return false;

    pg_uuid_t lane = lanes_lane_of(job);
    LaneEntry entry;
    if (!lanes_before(&lane, job->lane_seq, &entry))
        return false;
    if (seq != NULL)
        *seq = entry.seq;
    return true;
}

static Ruling
decide_undo(Job *job, const Queue *queue, List *steps, const char *why)
{
    ListCell *cell;
    bool any = false;

    foreach (cell, job_effects(job))
    {
        const Effect *effect = lfirst(cell);
        if (!replay_would_undo(effect, steps))
            continue;

        const Step *step = progress_step_named(queue, effect->step);
        if (step == NULL || !step_has(step, ACTION_UNDO))
            return investigate(psprintf("%s, but step \"%s\" is done and has no compensation: "
                                        "define one, choose steps, or use dlq_resolve",
                                        why, effect->step));

        /* One undoing would refund a charge that is not there, or close a case with one left. */
        if (progress_is_divergent(effect) && effect->finding != FINDING_DIFFERENT)
            return investigate(psprintf("the record of step \"%s\" is %s: put that right and use "
                                        "dlq_reconcile, or use dlq_set_effect",
                                        effect->step, finding_name(effect->finding)));
        any = true;
    }
    if (any)
        return (Ruling){REMEDY_COMPENSATE, psprintf("%s, with effects done", why)};
    if (steps != NIL)
        return investigate("none of the chosen steps is done");
    return (Ruling){REMEDY_CLOSE, psprintf("%s, with no effects", why)};
}

/* A fix counts for the failures before it, and for all until the cause has come back. */
static bool
is_marked_fixed(const Case *kase)
{
    Datum key = PointerGetDatum(cstring_to_text(kase->signature));
    Cause cause;

    return table_get(&cause_table, &key, ACCESS_READ, &cause) == FOUND_ROW && cause.fixed_at != 0 &&
           (cause.recurred_at == 0 || kase->failed_at <= cause.fixed_at);
}

/* No dry run can try an external step, and the same message would be refused again. */
static bool
needs_new_message(const Case *kase, const Queue *queue)
{
    if (strcmp(kase->error_class, "format") != 0 && strcmp(kase->error_class, "schema") != 0)
        return false;

    const Step *step = progress_step_named(queue, kase->step);
    return step != NULL && !step_is_transactional(step, ACTION_RUN) &&
           progress_is_missing((Job *) &kase->job, step) && kase->job.payload_version == 0 &&
           !is_marked_fixed(kase);
}

static bool
was_cancelled(const Case *kase)
{
    return kase->error_code != NULL && strcmp(kase->error_code, CODE_CANCELLED) == 0 &&
           strcmp(kase->error_class, "precondition") == 0;
}

/* Did its last replay set out to undo everything? Going forwards would charge a refunded order. */
static bool
is_being_undone(Job *job)
{
    ReplayItem item;
    Replay replay;

    return job->replay_id != 0 && replays_get_item(job->replay_id, &job->job_id, &item) &&
           item.decision == REMEDY_COMPENSATE &&
           (item.failed || job_count_effects(job, EFFECT_COMPENSATED) > 0) &&
           replays_get(job->replay_id, ACCESS_READ, &replay) == FOUND_ROW &&
           replays_options(&replay).steps == NIL;
}

Ruling
replay_decide(Case *kase, const Queue *queue, const Order *order)
{
    Job *job = &kase->job;

    if (kase->state == CASE_HELD)
        return investigate("it is held: use dlq_release");
    if (kase->unknown_effects > 0)
        return investigate("an effect is unknown: use dlq_reconcile or dlq_set_effect");
    if (order->action == REMEDY_COMPENSATE)
        return decide_undo(job, queue, order->steps, "it is to be undone");
    if (kase->state == CASE_DIVERGENT)
        return investigate("the destination's records differ: see dlq_reconcile's evidence");

    bool undoing = is_being_undone(job);
    if (!undoing && progress_first_missing(job, queue) == NULL)
        return (Ruling){REMEDY_CLOSE, "every effect exists"};

    const char *stale = quarantine_stale(job, queue);
    if (stale != NULL)
        return decide_undo(job, queue, NIL,
                           strcmp(stale, CODE_EXPIRED) == 0 ? "it expired" : "it was superseded");
    if (undoing)
        return investigate("its compensation is unfinished: use action => 'compensate'");
    if (was_cancelled(kase) && !order->by_name)
        return investigate("it was cancelled: compensate it, or replay it alone by its job_id");
    if (needs_new_message(kase, queue))
        return investigate("the message could not be delivered: use dlq_correct or "
                           "dlq_mark_fixed");
    return (Ruling){REMEDY_REPLAY, "the missing steps can run"};
}
