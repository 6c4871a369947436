/* What came of a replay's jobs. Each job writes its own item, and the replay adds them up. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/uuid.h"
#include "engine/replay_progress.h"
#include "engine/replay_round.h"
#include "shmem/wakeup.h"
#include "store/cases.h"
#include "store/lanes.h"
#include "store/outbox.h"

/* Successes are counted a few batches at a time. */
#define TALLY_DELAY INT64CONST(3000)

/* A lookup costs about as much as this many steps of a scan. */
#define STEPS_PER_LOOKUP 5

/* The error rate is taken over no fewer jobs than the first, and about the latest of the second. */
#define FEWEST_JUDGED 20
#define MOST_JUDGED 1000

void
replay_end_item(ReplayItem *item, const char *outcome, bool failed)
{
    item->outcome = outcome;
    item->failed = failed;
    item->ended_at = GetCurrentTimestamp();
    table_try_update(&replay_item_table, item);
}

void
replay_job_ended(const Case *kase, bool failed)
{
    ReplayItem item;
    if (!replays_get_item(kase->job.replay_id, &kase->job.job_id, &item))
        return;

    if (failed)
    {
        bool conflict = strcmp(kase->error_class, "conflict") == 0;
        replay_end_item(&item, conflict ? OUTCOME_CONFLICT : OUTCOME_FAILED, true);
    }
    else if (item.decision == REMEDY_COMPENSATE)
        replay_end_item(&item, verdict_names[VERDICT_COMPENSATED], false);
    else
        replay_end_item(&item, verdict_names[kase->verdict],
                        kase->verdict == VERDICT_DIVERGENT || kase->verdict == VERDICT_INCOMPLETE);
    wakeup_chore(CHORE_REPLAYS, item.ended_at + (item.failed ? 0 : TALLY_DELAY));
}

typedef enum Whereabouts
{
    JOB_UNDER_WAY,
    JOB_STRANDED, /* it joined its ordering key anew, behind a case that is going nowhere */
    JOB_GONE
} Whereabouts;

static bool
is_stranded(const pg_uuid_t *job_id)
{
    LaneEntry head;
    Case blocker;
    Job job;

    if (outbox_get(job_id, ACCESS_READ, &job) != FOUND_ROW ||
        track_holder(job.track) != HOLDER_LANE)
        return false;

    pg_uuid_t lane = lanes_lane_of(&job);
    return lanes_first(&lane, &head) &&
           cases_get(&head.job_id, ACCESS_READ, &blocker) == FOUND_ROW &&
           blocker.state != CASE_REPLAYING && blocker.state != CASE_CLOSED;
}

static Whereabouts
find_job(int64 replay_id, const pg_uuid_t *job_id)
{
    bool ordered;

    if (!replays_has_case(replay_id, job_id, &ordered))
        return JOB_GONE;
    return ordered && is_stranded(job_id) ? JOB_STRANDED : JOB_UNDER_WAY;
}

bool
replay_has_news(const Replay *replay)
{
    for (int i = 0; i < replay_in_flight(replay); i++)
        if (find_job(replay->replay_id, (pg_uuid_t *) VARDATA_ANY(replay->in_flight) + i) !=
            JOB_UNDER_WAY)
            return true;
    return false;
}

/* The time that a job's calls took in this replay. */
static int64
latency_of(const ReplayItem *item)
{
    RowScan *scan = table_scan_prefix(&attempt_table, UUIDPGetDatum(&item->job_id), ACCESS_READ);
    Attempt attempt;
    int64 latency = 0;

    while (scan_next(scan, &attempt))
        if (attempt.replay_id == item->replay_id)
            latency += attempt.ended_at - attempt.started_at;
    scan_end(scan);
    return Max(latency, 1);
}

/* Why this one failure is enough to stop, or NULL. */
static const char *
grave_failure(const ReplayItem *item)
{
    const char *job = uuid_print(&item->job_id);

    if (strcmp(item->outcome, verdict_names[VERDICT_DIVERGENT]) == 0)
        return psprintf("divergence: the destination's records do not match job %s", job);
    if (strcmp(item->outcome, OUTCOME_CONFLICT) == 0)
        return psprintf("key conflict: job %s", job);
    if (item->canary)
        return psprintf("failed canary: job %s of signature %s", job, item->signature);
    return NULL;
}

static void
count_item(Round *round, const ReplayItem *item)
{
    Replay *replay = round->replay;

    if (replay->recent_ended >= MOST_JUDGED)
    {
        replay->recent_ended /= 2;
        replay->recent_failed /= 2;
    }
    replay->recent_ended++;
    round->ended++;
    if (item->failed)
    {
        replay->failed++;
        replay->recent_failed++;
        return;
    }
    replay->succeeded++;
    if (round->succeeded++ == 0)
        round->latency = latency_of(item);
}

static const char *
excess_errors(const Round *round)
{
    const Replay *replay = round->replay;
    int64 judged = Max(replay->recent_ended, Min(replay_to_send(replay), FEWEST_JUDGED));

    if (replay->recent_failed == 0 ||
        replay->recent_failed / (double) judged <= round->options.max_error_rate)
        return NULL;
    return psprintf("error rate: %d of the latest %d jobs failed", replay->recent_failed,
                    replay->recent_ended);
}

/* True for a job that will never report, such as one that dlq_erase took from the outbox. */
static bool
write_off(Round *round, const pg_uuid_t *job_id)
{
    Whereabouts whereabouts = find_job(round->replay->replay_id, job_id);
    ReplayItem item;

    if (whereabouts != JOB_GONE)
        return whereabouts == JOB_STRANDED && replay_take_back_one(round, job_id, OUTCOME_BLOCKED);

    /* The item is read second, as the job may end between the two reads. */
    if (!replays_get_item(round->replay->replay_id, job_id, &item))
        return true;
    if (item.outcome != NULL)
        return false;
    replay_end_item(&item, OUTCOME_CHANGED, false);
    return true;
}

static void
forget_departed(Round *round)
{
    int kept = 0;

    for (int i = 0; i < round->flying_count; i++)
    {
        if (write_off(round, &round->flying[i]))
        {
            round->replay->left_out++;
            round->moved = true;
        }
        else
            round->flying[kept++] = round->flying[i];
    }
    round->flying_count = kept;
}

/* Jobs in flight are in the order of their items, and mostly neighbours, so a scan is resumed. */
static bool
read_flying_item(const Round *round, int index, RowScan **scan, ReplayItem *item)
{
    int64 replay_id = round->replay->replay_id;

    if (*scan != NULL)
    {
        for (int step = 0; step < STEPS_PER_LOOKUP && scan_next(*scan, item); step++)
            if (uuid_same(&item->job_id, &round->flying[index]))
                return true;
        scan_end(*scan);
        *scan = NULL;
    }
    if (!replays_get_item(replay_id, &round->flying[index], item))
        return false;
    if (index + 1 < round->flying_count)
        *scan = replays_scan_items(replay_id, item->position);
    return true;
}

const char *
replay_tally(Round *round)
{
    const char *trouble = NULL;
    RowScan *scan = NULL;
    int kept = 0;

    for (int i = 0; i < round->flying_count; i++)
    {
        ReplayItem item;
        bool found = read_flying_item(round, i, &scan, &item);
        if (!found || item.outcome == NULL)
        {
            round->flying[kept++] = round->flying[i];
            round->canaries_flying += found && item.canary;
            continue;
        }
        count_item(round, &item);
        if (item.failed && trouble == NULL)
            trouble = grave_failure(&item);
    }
    if (scan != NULL)
        scan_end(scan);
    round->flying_count = kept;
    if (round->ended == 0)
    {
        forget_departed(round);
        return NULL;
    }
    round->moved = true;
    return trouble != NULL ? trouble : excess_errors(round);
}
