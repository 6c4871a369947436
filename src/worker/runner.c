/* A runner: connected as one queue owner, it calls that owner's SQL functions. */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/timestamp.h"

#include "call/guard.h"
#include "call/handler.h"
#include "call/watchdog.h"
#include "engine/claim.h"
#include "engine/intent.h"
#include "engine/settle.h"
#include "shmem/casualty.h"
#include "shmem/locks.h"
#include "store/config.h"
#include "store/outbox.h"
#include "worker/batch.h"
#include "worker/worker.h"

/* Beyond its timeout, for the watchdog and the commit. */
#define LEASE_MARGIN (10 * USECS_PER_SEC)

/* One turn on one track. */
typedef struct Turn
{
    int32 track;
    Oid owner;
    pg_uuid_t leased; /* the job of an external step, whose intent has committed */
    int64 fence;
} Turn;

static volatile bool in_external_step;

static void
on_kill(void)
{
    if (in_external_step || batch_is_overdue())
        casualty_blame(BLAME_TIMEOUT);
}

static void
blame_job(Job *job, const Casualty *casualty)
{
    const Step *step = config_step(track_step(job->track));
    bool leased = track_holder(job->track) == HOLDER_LEASE;
    TimestampTz now = GetCurrentTimestamp();
    Outcome timeout = {
        .failed = true,
        .failure = {.error_class = CLASS_TIMEOUT,
                    .code = "57014",
                    .message = "the step ran past its timeout, and caught the cancel",
                    .effect_unknown = leased}};

    job->suspect = true;
    if (job->track != casualty->track || casualty->blame == BLAME_SUSPICION)
    {
        outbox_save(job);
        return;
    }
    if (!leased && !settle_start(job, step, now))
        return;
    if (casualty->blame == BLAME_TIMEOUT)
        settle_outcome(job, step, &timeout, now);
    else
        settle_crash(job, step, "the worker or the server died while the step ran", now);
}

static void
settle_casualty(void *unused)
{
    Casualty casualty;
    Job job;

    /* Until this commits, other runners wait here or pass over the locked job. */
    lock_take(LOCK_CASUALTIES, 0);
    if (!casualty_next(&casualty))
        return;

    Found found = outbox_get(&casualty.job_id, ACCESS_LOCK, &job);
    casualty_forget(&casualty);
    if (found == FOUND_ROW)
        blame_job(&job, &casualty);
    worker_commit_durably();
}

static void
lease_external_step(Turn *turn, const Step *step)
{
    TimestampTz now = GetCurrentTimestamp();
    Job job;

    if (claim_due(step, track_action(turn->track), 1, false, now, &job) == 0 ||
        !claim_lease(&job, step, HOLDER_LEASE, step->timeout + LEASE_MARGIN, NULL, now))
        return;
    worker_commit_durably();
    turn->leased = job.job_id;
    turn->fence = job.fence;
}

static void
run_external_step(void *argument)
{
    const Turn *turn = argument;
    Outcome outcome;
    Intent intent;
    Job job;

    if (outbox_get(&turn->leased, ACCESS_LOCK, &job) != FOUND_ROW || job.fence != turn->fence ||
        track_holder(job.track) != HOLDER_LEASE)
        return;

    const Step *step = config_step(track_step(job.track));
    Action action = track_action(job.track);
    TimestampTz now = GetCurrentTimestamp();

    if (step->targets[action].function == NULL || step->queue->owner != turn->owner)
    {
        settle_release(&job, step, now);
        return;
    }
    intent_of_job(&job, step, action, &intent);
    casualty_enter(&job.job_id, job.track, BLAME_CRASH);
    in_external_step = true;
    watchdog_arm(now, now + step->timeout);
    handler_try(&intent, &outcome);
    watchdog_disarm();
    in_external_step = false;
    (void) guard_session_is_dirty();
    settle_outcome(&job, step, &outcome, GetCurrentTimestamp());
    worker_commit_durably();
}

static void
take_turn(void *argument)
{
    Turn *turn = argument;
    Route route = outbox_route(turn->track);

    if (route.executor != EXECUTOR_RUNNER || route.owner != turn->owner)
    {
        tracks_route(turn->track, &route);
        return;
    }

    const Step *step = config_step(track_step(turn->track));
    pgstat_report_activity(STATE_RUNNING,
                           psprintf("dlq: queue %s, step %s", step->queue->name, step->name));
    /* Or else each crash could take back the commit that made its cause due, and go unblamed. */
    if (casualty_crash_is_recent())
        worker_commit_durably();
    if (step_is_transactional(step, track_action(turn->track)))
        batch_run(step, track_action(turn->track));
    else
        lease_external_step(turn, step);
}

static void
clean_session(void *unused)
{
    guard_clean_session();
}

static void
transact(void (*work)(void *), void *argument)
{
    ErrorData *error = worker_transact(work, argument);

    if (error != NULL)
        worker_complain(error);
}

static void
work_on(Turn turn)
{
    ErrorData *error = worker_transact(take_turn, &turn);

    casualty_leave();
    if (error == NULL && turn.fence != 0)
        transact(run_external_step, &turn);
    casualty_leave();
    batch_ended(error);

    /* The next job starts with no lock, table or cursor that this one left behind. */
    LockReleaseSession(USER_LOCKMETHOD);
    if (guard_session_needs_cleaning())
        transact(clean_session, NULL);
}

void
dlq_runner_main(Datum slot)
{
    Worker self = worker_start(DatumGetInt32(slot));
    TimestampTz worked_at = GetCurrentTimestamp();
    Casualty casualty;

    casualty_attach(DatumGetInt32(slot), self.owner);
    watchdog_install(on_kill);
    while (!worker_check_in())
    {
        if (casualty_next(&casualty))
        {
            transact(settle_casualty, NULL);
            continue;
        }

        TimestampTz now = GetCurrentTimestamp();
        TimestampTz wake_at;
        int32 track = registry_next_track(now, &wake_at);

        if (track != 0)
        {
            work_on((Turn){.track = track, .owner = self.owner});
            worked_at = GetCurrentTimestamp();
        }
        else if (now >= worked_at + LINGER_TIME)
            break;
        else
            (void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                             worker_prepare_to_sleep(now, Min(wake_at, worked_at + LINGER_TIME)),
                             PG_WAIT_EXTENSION);
    }
    proc_exit(0);
}
