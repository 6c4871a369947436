/* Moving a replay's cases into the outbox, and back again when it stops. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/json.h"
#include "engine/order.h"
#include "engine/quarantine.h"
#include "engine/replay_decision.h"
#include "engine/replay_round.h"
#include "store/outbox.h"

/* Large jobs are slow to copy, and the dispatcher has calls to attend to. */
#define LONGEST_ROUND INT64CONST(20000)

/* The done steps that a replay of this case does not run again. */
static int
effects_avoided(Job *job, const ReplayItem *item)
{
    return item->decision == REMEDY_COMPENSATE ? 0 : job_count_effects(job, EFFECT_DONE);
}

static void
set_untried(Replay *replay, const char *signature, bool untried)
{
    JsonBuilder builder = {0};
    ListCell *cell;

    json_open_object(&builder, NULL);
    foreach (cell, json_keys(replay->untried))
        if (strcmp(lfirst(cell), signature) != 0)
            json_put_bool(&builder, lfirst(cell), true);
    if (untried)
        json_put_bool(&builder, signature, true);
    json_close_object(&builder);
    replay->untried = json_finish(&builder);
}

static bool
is_untried(const Replay *replay, const char *signature)
{
    return json_get(replay->untried, signature) != NULL;
}

static void
leave_out(Round *round, ReplayItem *item, const char *outcome)
{
    replay_end_item(item, outcome, false);
    round->replay->left_out++;
    if (item->canary && !is_untried(round->replay, item->signature))
        set_untried(round->replay, item->signature, true);
}

static JobMode
mark_undoing(Job *job, List *steps)
{
    ListCell *cell;
    foreach (cell, job_effects(job))
    {
        Effect *effect = lfirst(cell);
        effect->undoing = replay_would_undo(effect, steps);
    }
    return steps == NIL ? MODE_COMPENSATE : MODE_COMPENSATE_SOME;
}

static void
send_case(Round *round, ReplayItem *item, Case *kase)
{
    Replay *replay = round->replay;
    JobMode mode = MODE_RUN;

    if (!item->canary && is_untried(replay, item->signature))
    {
        set_untried(replay, item->signature, false);
        item->canary = true;
        table_try_update(&replay_item_table, item);
    }
    if (item->decision == REMEDY_COMPENSATE)
        mode = mark_undoing(&kase->job, round->options.steps);
    replay->effects_avoided += effects_avoided(&kase->job, item);
    quarantine_revive(kase, round->queue, replay->replay_id, mode);
    round->flying[round->flying_count++] = item->job_id;
    round->canaries_flying += item->canary;
}

static void
close_without_effect(Round *round, ReplayItem *item, Case *kase)
{
    Verdict verdict = job_count_effects(&kase->job, EFFECT_COMPENSATED) > 0 ? VERDICT_COMPENSATED
                                                                            : VERDICT_NO_EFFECT;

    kase->job.replay_id = round->replay->replay_id;
    quarantine_close(kase, round->queue, verdict, verdict_judge(&kase->job, round->queue).evidence);
    replay_end_item(item, verdict_names[verdict], false);
    round->replay->succeeded++;
}

/* An intent can go stale with no change to its case. */
static bool
has_changed(const Round *round, const ReplayItem *item, Case *kase)
{
    return kase->revision != item->revision ||
           (item->decision == REMEDY_REPLAY && quarantine_stale(&kase->job, round->queue) != NULL);
}

static Delay
feed_item(Round *round, ReplayItem *item)
{
    if (round->canaries_flying > 0 && !item->canary)
        return DELAY_CANARIES;

    Case kase;
    Found found = cases_get(&item->job_id, ACCESS_TRY_LOCK, &kase);
    if (found == FOUND_BUSY)
        return DELAY_LOCKED_CASE;

    if (found == FOUND_NOTHING || has_changed(round, item, &kase))
        leave_out(round, item, OUTCOME_CHANGED);
    else if (item->decision == REMEDY_CLOSE && job_count_effects(&kase.job, EFFECT_DONE) == 0)
        close_without_effect(round, item, &kase);
    else if (!replay_predecessor(&kase.job, NULL))
        send_case(round, item, &kase);
    /* A job is never left to wait in the outbox, as the one ahead of it may fail again. */
    else if (round->flying_count > 0)
        return DELAY_ORDERING_KEY;
    else
        leave_out(round, item, OUTCOME_BLOCKED);
    return DELAY_NONE;
}

int
replay_feed(Round *round, int limit)
{
    Replay *replay = round->replay;
    RowScan *scan = replays_scan_items(replay->replay_id, replay->fed);
    ReplayItem item;
    int count = 0;

    while (count < limit && !round->out_of_time && scan_next(scan, &item))
    {
        /* The scan also meets the new version of an item that this loop has updated. */
        if (item.position <= replay->fed)
            continue;

        Delay delay = feed_item(round, &item);
        if (delay != DELAY_NONE)
        {
            replay->waiting_for = delay;
            break;
        }
        replay->fed = item.position;
        replay->fed_at = round->now;
        round->moved = true;
        count++;
        round->out_of_time = !round->at_once && GetCurrentTimestamp() > round->now + LONGEST_ROUND;
    }
    scan_end(scan);
    return count;
}

/* A job that has had an effect, or may have, goes on to its end: half done is worse. */
static bool
is_untouched(Job *job, Case *kase)
{
    Holder holder = track_holder(job->track);

    return (holder == HOLDER_NONE || holder == HOLDER_LANE) && !job->suspect &&
           job_count_effects(job, EFFECT_UNKNOWN) == 0 &&
           job_count_effects(job, EFFECT_DONE) == job_count_effects(&kase->job, EFFECT_DONE);
}

static void
reopen_case(Case *kase)
{
    ListCell *cell;

    foreach (cell, job_effects(&kase->job))
        ((Effect *) lfirst(cell))->undoing = false;

    if (kase->verdict == VERDICT_DIVERGENT)
        kase->state = CASE_DIVERGENT;
    else
        kase->state = kase->verdict == VERDICT_ACKNOWLEDGED ? CASE_UNVERIFIED : CASE_OPEN;
    cases_save(kase);
}

bool
replay_take_back_one(Round *round, const pg_uuid_t *job_id, const char *outcome)
{
    Replay *replay = round->replay;
    ReplayItem item;
    Case kase;
    Job job;

    if (outbox_get(job_id, ACCESS_READ, &job) != FOUND_ROW || job.replay_id != replay->replay_id ||
        cases_get(job_id, ACCESS_READ, &kase) != FOUND_ROW || !is_untouched(&job, &kase) ||
        !replays_get_item(replay->replay_id, job_id, &item))
        return false;
    if (!outbox_take(&job, false) || cases_get(job_id, ACCESS_TRY_LOCK, &kase) != FOUND_ROW)
        return false;

    outbox_remove(&job);
    if (kase.job.lane_seq == 0)
        order_leave(&job, round->queue);
    reopen_case(&kase);
    replay_end_item(&item, outcome, false);
    replay->effects_avoided -= effects_avoided(&kase.job, &item);
    return true;
}

void
replay_take_back(Round *round)
{
    int kept = 0;

    for (int i = 0; i < round->flying_count; i++)
        if (!replay_take_back_one(round, &round->flying[i], OUTCOME_TAKEN_BACK))
            round->flying[kept++] = round->flying[i];
    round->moved |= kept < round->flying_count;
    round->flying_count = kept;
}
