/* Ordering keys. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/uuid.h"
#include "engine/order.h"
#include "store/lanes.h"
#include "store/outbox.h"

#define BELLS_AT_ONCE 1000
#define FIRST_BELL_DELAY 2000
#define MAX_BELL_DELAY (USECS_PER_SEC / 2)

void
order_enter(Job *job)
{
    pg_uuid_t lane = lanes_lane_of(job);
    bool returning = job->lane_seq != 0;
    LaneEntry ahead;

    if (unlikely(job->sound_in != 0))
        lanes_catch_up(&lane);
    /* Written first: then the job ahead sees this entry when it leaves, or we see it leaving. */
    if (!returning)
        job->lane_seq = lanes_append(&lane, &job->job_id);
    if (!lanes_before(&lane, job->lane_seq, &ahead))
        return;
    job->track = track_of(track_step(job->track), HOLDER_LANE, track_action(job->track));
    job->run_at = job->due_at;
    job->due_at = 0;
    if (returning || TransactionIdIsValid(ahead.row.writer))
        lanes_ring(&lane);
}

/* The entry keeps the old job's id, which is needed only to unblock a job that is not first. */
void
order_hand_over(Job *from, Job *to)
{
    if (from->lane_seq == 0)
        return;

    pg_uuid_t lane = lanes_lane_of(from);
    if (lanes_before(&lane, from->lane_seq, &(LaneEntry){0}))
        return;
    to->lane_seq = from->lane_seq;
    from->lane_seq = 0;
}

/* FOUND_BUSY if an open transaction leaves it in doubt which job is first. */
static Found
unblock(const LaneEntry *first, Heir *heir)
{
    TimestampTz now = GetCurrentTimestamp();
    Job job;

    if (TransactionIdIsValid(first->row.writer))
        return FOUND_BUSY;
    if (outbox_get(&first->job_id, ACCESS_READ, &job) != FOUND_ROW)
        return FOUND_NOTHING;
    if (track_holder(job.track) != HOLDER_LANE)
        return FOUND_ROW;
    job.track = track_of(track_step(job.track), HOLDER_NONE, track_action(job.track));
    job.due_at = Max(job.run_at, now);
    job.run_at = 0;
    if (heir == NULL || heir->track != job.track || heir->priority != job.priority ||
        job.due_at > now || job.suspect)
        return outbox_try_save(&job) ? FOUND_ROW : FOUND_BUSY;
    if (!outbox_take(&job, true))
        return FOUND_BUSY;
    heir->job = memcpy(palloc(sizeof(Job)), &job, sizeof(Job));
    return FOUND_ROW;
}

/* False if the lane needs another look. */
static bool
advance(const pg_uuid_t *lane)
{
    Found found = FOUND_NOTHING;
    int64 missed = 0;
    LaneEntry first;

    /* A job that is not in the outbox has just been cancelled, or else is a case and stays. */
    while (found == FOUND_NOTHING && lanes_first(lane, &first) && first.seq != missed)
    {
        found = unblock(&first, NULL);
        missed = first.seq;
    }
    return found != FOUND_BUSY;
}

void
order_leave(Job *job, const Queue *queue)
{
    if (job->lane_seq == 0)
        return;

    pg_uuid_t lane = lanes_lane_of(job);
    bool ran = job->finished_at != 0 && !job->cancelled;
    LaneEntry next;
    bool has_next = lanes_remove(&lane, job->lane_seq, &next);

    job->lane_seq = 0;
    /* Whoever was to unblock this job finds the next one instead. */
    if (track_holder(job->track) == HOLDER_LANE)
        return;
    if (ran && job->version != NO_VERSION)
        lanes_apply_version(&lane, queue, job->version);
    if (!has_next)
        return;

    /* A job with a due time was first, so the dead entries before it need no second look. */
    Found found = job->due_at != 0 ? unblock(&next, ran ? job->heir : NULL) : FOUND_NOTHING;
    if (found == FOUND_BUSY || (found == FOUND_NOTHING && !advance(&lane)))
        lanes_ring(&lane);
}

int64
order_applied_version(const Job *job)
{
    if (job->version == NO_VERSION || job->ordering_key == NULL)
        return NO_VERSION;

    pg_uuid_t lane = lanes_lane_of(job);
    return lanes_applied_version(&lane);
}

/* Returns how many were answered. It resumes after *last, and stops at the limit. */
static int
answer_bells(pg_uuid_t *last, int limit, int *met)
{
    RowScan *scan = lanes_scan_bells(last);
    int answered = 0;
    Bell bell;

    for (*met = 0; *met < limit && scan_next(scan, &bell); (*met)++)
    {
        answered += advance(&bell.lane) && table_try_delete(&bell_table, &bell.row);
        *last = bell.bell_id;
    }
    scan_end(scan);
    return answered;
}

bool
order_answer_all(void)
{
    return answer_bells(&(pg_uuid_t){0}, PG_INT32_MAX, &(int){0}) > 0;
}

TimestampTz
order_chore(TimestampTz now)
{
    static pg_uuid_t last;
    static int64 delay;
    bool from_start = !uuid_is_set(&last);
    int met;
    int answered = answer_bells(&last, BELLS_AT_ONCE, &met);

    if (met == BELLS_AT_ONCE)
        return now;
    last = (pg_uuid_t){0};
    /* Only a pass from the start that leaves no bell shows that none is left. */
    if (from_start && answered == met)
    {
        delay = 0;
        return DT_NOEND;
    }
    delay = Min(Max(2 * delay, FIRST_BELL_DELAY), MAX_BELL_DELAY);
    return now + delay;
}
