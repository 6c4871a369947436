/*
 * Bringing a queue home. It stays paused until the one transaction that records its new home and
 * puts its jobs in doubt has committed, so nothing can be sent in between.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "nodes/bitmapset.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "engine/copies.h"
#include "engine/replay_decision.h"
#include "engine/schedule.h"
#include "engine/settle.h"
#include "policy/doubt.h"
#include "store/audit.h"
#include "store/cases.h"
#include "store/config.h"
#include "store/home.h"
#include "store/lanes.h"
#include "store/outbox.h"
#include "store/query.h"
#include "store/replays.h"

#define ROWS_AT_ONCE 32

static bool lossless_failover;

typedef struct Arrival
{
    Bitmapset *queues;
    bool lossless;
    int64 stamp;
    TimestampTz now;
    int64 *doubted; /* jobs, by queue id */
    MemoryContext scratch;
} Arrival;

static const Field listed_fields[] = {FIELD(Job, job_id, FIELD_UUID),
                                      FIELD(Job, queue_id, FIELD_INT32),
                                      FIELD(Job, track, FIELD_INT32),
                                      FIELD(Job, sound_in, FIELD_INT64),
                                      {0}};
static Table listed_jobs = {"outbox", listed_fields, sizeof(Job), .partial = true};

void
copies_define_settings(void)
{
    DefineCustomBoolVariable(
        "dlq.lossless_failover", "Trusts a promoted or recovered server to have every commit.",
        "When off, the external steps that the old primary may have sent become unknown.",
        &lossless_failover, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
}

/* Meets each job that came from elsewhere once, in batches that keep memory level. */
static void
visit_jobs(Arrival *arrival, Access access, void (*visit)(Arrival *arrival, const Job *listed))
{
    MemoryContext caller = MemoryContextSwitchTo(arrival->scratch);
    pg_uuid_t last = {0};

    for (int met = ROWS_AT_ONCE; met == ROWS_AT_ONCE; MemoryContextReset(arrival->scratch))
    {
        pg_uuid_t after = last;
        ScanKeyData key;
        Job job;

        ScanKeyInit(&key, 1, BTGreaterStrategyNumber, F_UUID_GT, UUIDPGetDatum(&after));

        RowScan *scan = table_scan(&listed_jobs, &key, 1, access);
        for (met = 0; met < ROWS_AT_ONCE && scan_next(scan, &job); met++)
        {
            last = job.job_id;
            if (bms_is_member(job.queue_id, arrival->queues) && job.sound_in != arrival->stamp)
                visit(arrival, &job);
        }
        scan_end(scan);
    }
    MemoryContextSwitchTo(caller);
}

/* The old primary may have committed a transaction that is only prepared here, and run its jobs. */
static void
await_writer(Arrival *arrival, const Job *listed)
{
    if (TransactionIdIsValid(listed->row.writer))
        XactLockTableWait(listed->row.writer, NULL, NULL, XLTW_None);
}

static bool
doubt_live_job(Job *job, const Queue *queue, TimestampTz since, TimestampTz now)
{
    bool doubted = false;
    ListCell *cell;
    Gap gap;

    if (!doubt_gap(job, now, &gap))
        return false;
    gap.from = Min(gap.from, since);
    if (job->mode == MODE_RUN)
        return doubt_missing_steps(job, queue, gap);
    foreach (cell, job_effects(job))
        if (((Effect *) lfirst(cell))->undoing)
            doubted |= doubt_compensation(lfirst(cell), queue, gap);
    return doubted;
}

/* Is it waiting to send what it now may not? Then it need not wait for a worker to learn so. */
static bool
is_held_up(Job *job, const Step *step, TimestampTz now)
{
    const Effect *effect = job_effect(job, step->name);

    return track_holder(job->track) == HOLDER_NONE && track_action(job->track) != ACTION_PROBE &&
           effect != NULL && effect->state == EFFECT_UNKNOWN &&
           !progress_may_resend(effect, step, now);
}

/* The bell of a blocked job may have been answered while only part of a copy was there. */
static void
ring_if_first(const Job *job)
{
    pg_uuid_t lane = lanes_lane_of(job);

    if (!lanes_before(&lane, job->lane_seq, &(LaneEntry){0}))
        lanes_ring(&lane);
}

/* since is when the other server may have made the job, if that was before this one did. */
static void
doubt_job(Arrival *arrival, const pg_uuid_t *job_id, TimestampTz since)
{
    Job job;

    if (outbox_get(job_id, ACCESS_LOCK, &job) != FOUND_ROW)
        return;

    const Step *step = config_step(track_step(job.track));
    if (step == NULL || !doubt_live_job(&job, step->queue, since, arrival->now))
        return;
    arrival->doubted[job.queue_id]++;
    if (!is_held_up(&job, step, arrival->now) || settle_start(&job, step, arrival->now))
        outbox_save(&job);
}

static void
doubt_schedules(Arrival *arrival)
{
    ListCell *cell;

    for (int id = -1; (id = bms_next_member(arrival->queues, id)) >= 0;)
    {
        List *runs = schedule_run_due(id);

        arrival->now = GetCurrentTimestamp();
        foreach (cell, runs)
        {
            const ScheduleRun *run = lfirst(cell);

            doubt_job(arrival, &run->job_id, run->slot);
        }
    }
}

static void
receive_job(Arrival *arrival, const Job *listed)
{
    Job job;

    if (track_holder(listed->track) == HOLDER_LANE &&
        outbox_get(&listed->job_id, ACCESS_READ, &job) == FOUND_ROW)
        ring_if_first(&job);
    if (!arrival->lossless)
        doubt_job(arrival, &listed->job_id, DT_NOEND);
}

/* Saving gives the case a new revision, so its replay leaves it out. */
static bool
doubt_item(const ReplayItem *item, const Queue *queue, List *steps, Gap gap)
{
    bool doubted = false;
    ListCell *cell;
    Case kase;

    if (cases_get(&item->job_id, ACCESS_LOCK, &kase) != FOUND_ROW ||
        kase.revision != item->revision)
        return false;
    if (item->decision == REMEDY_REPLAY)
        doubted = doubt_missing_steps(&kase.job, queue, gap);
    foreach (cell, job_effects(&kase.job))
        if (item->decision == REMEDY_COMPENSATE && replay_would_undo(lfirst(cell), steps))
            doubted |= doubt_compensation(lfirst(cell), queue, gap);
    if (doubted)
        cases_save(&kase);
    return doubted;
}

/* The cases that an approved replay has still to send are as good as due. */
static void
doubt_replay(Arrival *arrival, const Replay *replay)
{
    const Queue *queue = config_queue_by_id(replay->queue_id);
    List *steps = replays_options(replay).steps;
    MemoryContext caller = MemoryContextSwitchTo(arrival->scratch);
    int64 position = replay->fed;

    for (int met = ROWS_AT_ONCE; met == ROWS_AT_ONCE; MemoryContextReset(arrival->scratch))
    {
        RowScan *scan = replays_scan_items(replay->replay_id, position);
        ReplayItem item;

        for (met = 0; met < ROWS_AT_ONCE && scan_next(scan, &item); met++)
        {
            position = item.position;
            arrival->doubted[queue->id] +=
                doubt_item(&item, queue, steps, (Gap){replay->start_at, arrival->now});
        }
        scan_end(scan);
    }
    MemoryContextSwitchTo(caller);
}

static void
doubt_replays(Arrival *arrival)
{
    RowScan *scan = replays_scan_active(0);
    Replay replay;

    while (scan_next(scan, &replay))
        if (bms_is_member(replay.queue_id, arrival->queues) && replay.start_at <= arrival->now &&
            (replay.state == REPLAY_SCHEDULED || replay.state == REPLAY_RUNNING))
            doubt_replay(arrival, &replay);
    scan_end(scan);
}

/* Locks and rehomes those of the queues that are away. Another may have got there first. */
static Bitmapset *
take_in(List *queues)
{
    Bitmapset *taken = NULL;
    ListCell *cell;

    foreach (cell, queues)
    {
        int32 id = ((const Queue *) lfirst(cell))->id;
        Rows row = query("SELECT home FROM dlq.queue WHERE queue_id = $1 FOR UPDATE", "i", id);

        if (row.count == 0 || home_compare(rows_json(&row, 0, 0)) == AT_HOME)
            continue;
        query("UPDATE dlq.queue SET home = $2 WHERE queue_id = $1", "ij", id, home_here());
        taken = bms_add_member(taken, id);
    }
    return taken;
}

static void
report(const Arrival *arrival, const char *action)
{
    for (int id = -1; (id = bms_next_member(arrival->queues, id)) >= 0;)
    {
        const Queue *queue = config_queue_by_id(id);
        JsonBuilder detail = {0};

        json_open_object(&detail, NULL);
        json_put_bool(&detail, "lossless", arrival->lossless);
        json_put_int(&detail, "jobs_in_doubt", arrival->doubted[id]);
        json_close_object(&detail);
        audit_write(action, queue, NULL, 0, NULL, json_finish(&detail));
        if (arrival->doubted[id] > 0)
            ereport(WARNING,
                    errmsg("another server may have sent steps of queue \"%s\"", queue->name),
                    errdetail("Jobs that now have an unknown effect: " INT64_FORMAT ".",
                              arrival->doubted[id]),
                    errhint("Probes settle what they can. Find the rest in dlq.dead_letters."));
    }
}

static void
bring_home(List *queues, bool lossless, const char *action)
{
    Arrival arrival = {.queues = take_in(queues), .lossless = lossless};

    if (arrival.queues == NULL)
        return;
    config_changed();
    arrival.stamp = home_stamp();
    arrival.doubted = palloc0((bms_prev_member(arrival.queues, -1) + 1) * sizeof(int64));
    arrival.scratch =
        AllocSetContextCreate(CurrentMemoryContext, "dlq job", ALLOCSET_DEFAULT_SIZES);
    if (!lossless && max_prepared_xacts > 0)
        visit_jobs(&arrival, ACCESS_DIRTY, await_writer);
    arrival.now = GetCurrentTimestamp();
    visit_jobs(&arrival, ACCESS_SNAPSHOT, receive_job);
    if (!lossless)
    {
        doubt_replays(&arrival);
        doubt_schedules(&arrival);
    }
    MemoryContextDelete(arrival.scratch);
    report(&arrival, action);
}

void
copies_resume(const Queue *queue, bool lossless)
{
    if (queue->copied)
        home_advance_sequences();
    bring_home(list_make1((void *) queue), lossless || (queue->failed_over && lossless_failover),
               queue->copied ? "adopt_copy" : "failover");
}

static void
explain_wait(void *unused)
{
    errcontext("checking dlq's jobs after a failover, which waits for prepared transactions");
}

TimestampTz
copies_chore(TimestampTz now)
{
    ErrorContextCallback context = {error_context_stack, explain_wait};
    List *queues = config_all_queues();
    ListCell *cell;

    foreach (cell, queues)
        if (!((const Queue *) lfirst(cell))->failed_over)
            queues = foreach_delete_current(queues, cell);

    error_context_stack = &context;
    bring_home(queues, lossless_failover, "failover");
    error_context_stack = context.previous;
    return DT_NOEND;
}
