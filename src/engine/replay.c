/* A replay's rounds, from its start to its end. */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "engine/alert.h"
#include "engine/replay.h"
#include "engine/replay_round.h"
#include "shmem/wakeup.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/query.h"

#define CHORE_SLICE INT64CONST(10000)
#define BUSY_RETRY INT64CONST(50000)

/* Jobs wake their replay as they end. This look catches the rest, such as a resumed queue. */
#define WATCH_INTERVAL USECS_PER_SEC

static Round *
begin_round(Replay *replay, const Queue *queue, bool at_once)
{
    Round *round = palloc0(sizeof(Round));
    round->replay = replay;
    round->queue = queue;
    round->options = replays_options(replay);
    round->now = GetCurrentTimestamp();
    round->at_once = at_once;
    round->flying_count = replay_in_flight(replay);
    if (round->flying_count > 0)
        memcpy(round->flying, VARDATA_ANY(replay->in_flight), VARSIZE_ANY_EXHDR(replay->in_flight));
    return round;
}

static void
end_round(Round *round)
{
    Replay *replay = round->replay;
    Size bytes = (Size) round->flying_count * UUID_LEN;

    replay->in_flight = palloc(VARHDRSZ + bytes);
    SET_VARSIZE(replay->in_flight, VARHDRSZ + bytes);
    memcpy(VARDATA(replay->in_flight), round->flying, bytes);
    table_update(&replay_table, replay);
    if (!replay->active && round->queue != NULL)
        wakeup_chore(CHORE_OLD_REPLAYS, replay->finished_at + round->queue->keep_cases);
}

static void
mark_stopped(Round *round, const char *reason)
{
    round->replay->state = REPLAY_STOPPED;
    round->replay->stop_reason = reason;
    round->replay->waiting_for = DELAY_NONE;
    round->moved = true;
}

static void
stop_by_itself(Round *round, const char *reason)
{
    mark_stopped(round, reason);
    audit_write("stop_replay", round->queue, NULL, round->replay->replay_id, reason, NULL);
}

/* A stopped replay stays active until the dispatcher has raised its alert. */
static void
finish_if_over(Round *round)
{
    Replay *replay = round->replay;

    if (round->flying_count > 0 || replay->finished_at != 0)
        return;
    if (replay->state == REPLAY_RUNNING && replay->fed == replay_to_send(replay))
    {
        replay->state = REPLAY_FINISHED;
        replay->active = false;
    }
    if (replay->state == REPLAY_FINISHED || replay->state == REPLAY_STOPPED)
    {
        replay->finished_at = GetCurrentTimestamp();
        replay->waiting_for = DELAY_NONE;
        round->moved = true;
    }
}

static TimestampTz
play_round(Round *round)
{
    Replay *replay = round->replay;
    TimestampTz next = round->now + WATCH_INTERVAL;

    if (replay->state == REPLAY_SCHEDULED)
    {
        replay->state = REPLAY_RUNNING;
        replay->started_at = round->now;
        round->moved = true;
    }

    const char *trouble = replay_tally(round);
    bool more = replay->fed < replay_to_send(replay);
    if (trouble == NULL && more &&
        strcmp(replay->step_revisions, replays_step_revisions(round->queue)) != 0)
        trouble = "the queue's steps changed after it was planned";

    if (replay->state == REPLAY_RUNNING && trouble != NULL)
        stop_by_itself(round, trouble);
    if (replay->state == REPLAY_STOPPED)
        replay_take_back(round);
    else if (round->queue->paused && !round->at_once)
        replay->waiting_for = DELAY_PAUSE;
    else if (!more)
        replay->waiting_for = DELAY_NONE;
    else
    {
        TimestampTz paced = replay_pace(round);
        next = Min(next, paced);
    }
    finish_if_over(round);
    return next;
}

static void
alert_stopped(const Replay *replay, const Queue *queue)
{
    JsonBuilder fields = {0};
    json_open_object(&fields, NULL);
    json_put_int(&fields, "replay_id", replay->replay_id);
    json_put_text(&fields, "stop_reason", replay->stop_reason);
    json_close_object(&fields);

    alert_raise(queue, "replay_stopped",
                psprintf("replay " INT64_FORMAT " of queue \"%s\" stopped: %s", replay->replay_id,
                         queue->name, replay->stop_reason),
                json_finish(&fields));
}

/* Gives when the replay next needs a round. */
static TimestampTz
attend(int64 replay_id, bool at_once, bool *moved)
{
    Replay replay;
    Found found = replays_get(replay_id, ACCESS_TRY_LOCK, &replay);
    if (found == FOUND_BUSY)
        return GetCurrentTimestamp() + BUSY_RETRY;
    if (found == FOUND_NOTHING || !replay.active)
        return DT_NOEND;

    Round *round = begin_round(&replay, config_queue_by_id(replay.queue_id), at_once);
    if (round->queue == NULL)
    {
        mark_stopped(round, "its queue was dropped");
        replay.finished_at = round->now;
        replay.active = false;
        end_round(round);
        return DT_NOEND;
    }

    Delay delay = replay.waiting_for;
    TimestampTz next = play_round(round);
    if (replay.state == REPLAY_STOPPED && !at_once && !replay.alerted)
    {
        alert_stopped(&replay, round->queue);
        replay.alerted = round->moved = true;
    }
    if (replay.alerted && replay.finished_at != 0)
        replay.active = false;
    if (round->moved || replay.waiting_for != delay)
        end_round(round);
    *moved |= round->moved;
    return replay.active ? next : DT_NOEND;
}

static bool
next_active(int64 after, Replay *replay)
{
    RowScan *scan = replays_scan_active(after);
    bool found = scan_next(scan, replay);
    scan_end(scan);
    return found;
}

/* Looking comes before locking, which writes: a replay that only waits should cost nothing. */
static TimestampTz
idle_until(const Replay *replay, TimestampTz now)
{
    if (replay->state == REPLAY_SCHEDULED && replay->start_at > now)
        return replay->start_at;

    const Queue *queue = config_queue_by_id(replay->queue_id);
    /* In a restore, the queue may arrive after its replay. */
    if (queue == NULL || queue_is_away(queue))
        return DT_NOEND;
    if (replay->state != REPLAY_RUNNING)
        return 0;

    int flying = replay_in_flight(replay);
    bool waits = replay->waiting_for == DELAY_PAUSE && queue->paused;
    if (!queue->paused && replay->waiting_for != DELAY_PAUSE && flying > 0)
        waits = flying >= replay->wave || replay->fed == replay_to_send(replay);
    return waits && !replay_has_news(replay) ? now + WATCH_INTERVAL : 0;
}

static TimestampTz
lapse_plans(TimestampTz now)
{
    Rows oldest = query("SELECT min(created_at) FROM dlq.replay WHERE state = 'planned'", "");
    TimestampTz created_at = rows_int64(&oldest, 0, 0);
    if (created_at == 0)
        return DT_NOEND;
    if (created_at + PLAN_LIFETIME > now)
        return created_at + PLAN_LIFETIME;

    query("UPDATE dlq.replay SET state = 'stopped', stop_reason = 'the plan lapsed', "
          "finished_at = $1 WHERE replay_id = ANY (ARRAY(SELECT replay_id FROM dlq.replay "
          "WHERE state = 'planned' AND created_at <= $2 LIMIT 200 FOR UPDATE SKIP LOCKED))",
          "TT", now, now - PLAN_LIFETIME);
    wakeup_chore(CHORE_OLD_REPLAYS, now);
    return now + WATCH_INTERVAL;
}

TimestampTz
replay_chore(TimestampTz now)
{
    /* With many replays, a pass takes several slices. */
    static int64 resume_after;
    TimestampTz next = resume_after == 0 ? DT_NOEND : now + BUSY_RETRY;
    Replay replay;
    bool moved = false;

    while (next_active(resume_after, &replay))
    {
        if (GetCurrentTimestamp() > now + CHORE_SLICE && resume_after != 0)
            return now;
        resume_after = replay.replay_id;

        TimestampTz wanted = idle_until(&replay, now);
        if (wanted == 0)
            wanted = attend(replay.replay_id, false, &moved);
        next = Min(next, wanted);
    }
    resume_after = 0;

    TimestampTz lapse = lapse_plans(now);
    return Min(next, lapse);
}

bool
replay_run_inline(const Queue *queue)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "dlq replay round", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    Replay replay;
    bool moved = false;

    for (int64 after = 0; next_active(after, &replay); after = replay.replay_id)
    {
        if (replay.finished_at == 0 && (queue == NULL || replay.queue_id == queue->id))
            attend(replay.replay_id, true, &moved);
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
    if (moved)
        wakeup_chore(CHORE_REPLAYS, GetCurrentTimestamp());
    return moved;
}

void
replay_start_now(Replay *replay, const Queue *queue)
{
    Round *round = begin_round(replay, queue, true);

    replay->state = REPLAY_SCHEDULED;
    replay->start_at = round->now;
    replay->active = true;
    wakeup_chore(CHORE_REPLAYS, play_round(round));

    /* With nothing to run or to ask, a job to close is over already. */
    if (replay->active && replay->decided[REMEDY_CLOSE] > 0)
        play_round(round);
    end_round(round);
}

void
replay_stop(Replay *replay, const Queue *queue, const char *reason)
{
    Round *round = begin_round(replay, queue, true);

    mark_stopped(round, reason);
    wakeup_chore(CHORE_REPLAYS, round->now);
    play_round(round);
    end_round(round);
}
