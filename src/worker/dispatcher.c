/* A database's dispatcher: chores, leases that run out, and HTTP. It runs no user code. */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "replication/syncrep.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "engine/claim.h"
#include "engine/settle.h"
#include "store/config.h"
#include "store/due.h"
#include "store/outbox.h"
#include "worker/chores.h"
#include "worker/dispatcher_http.h"
#include "worker/worker.h"

/* After SIGTERM, calls in flight get this long to end; a wait for a standby gets less. */
#define SECONDS_FOR_CALLS 10
#define SECONDS_FOR_STANDBY 2

#define TRACKS_AT_ONCE 32
#define STRAYS_AT_ONCE 200

static volatile sig_atomic_t terminating;
static volatile sig_atomic_t seconds_terminating;

static void
on_terminate(SIGNAL_ARGS)
{
    int saved_errno = errno;

    terminating = true;
    if (registry_self().urgent)
        die(SIGTERM);
    SetLatch(MyLatch);
    errno = saved_errno;
}

static void
every_second(void)
{
    seconds_terminating += terminating;
    if (seconds_terminating >
        (MyProc->syncRepState == SYNC_REP_WAITING ? SECONDS_FOR_STANDBY : SECONDS_FOR_CALLS))
        die(SIGTERM);
}

/* The step is gone, or has lost the probe or compensation that these jobs wait for. */
static void
move_strays(const Step *step, int32 track, TimestampTz now)
{
    Job *jobs = palloc(STRAYS_AT_ONCE * sizeof(Job));
    int count = due_take(track, now, STRAYS_AT_ONCE, jobs);

    for (int i = 0; i < count; i++)
        if (outbox_take(&jobs[i], false) && settle_start(&jobs[i], step, now))
            outbox_give_back(&jobs[i]);
}

static void
serve_track(int32 track, TimestampTz now)
{
    Route route = outbox_route(track);

    tracks_route(track, &route);
    if (route.executor != EXECUTOR_DISPATCHER)
        return;

    const Step *step = config_step(track_step(track));
    if (track_holder(track) != HOLDER_NONE)
        claim_reap(track, now);
    else if (!step->dropped && step->targets[track_action(track)].url != NULL)
        calls_lease(step, track_action(track), now);
    else
        move_strays(step, track, now);
}

/* One commit records the outcomes of the last calls and the intents of the next. */
static void
take_turn(void *first_track)
{
    int32 first = *(int32 *) first_track;
    int32 track = first;
    TimestampTz now = GetCurrentTimestamp();
    TimestampTz unused;

    calls_settle();
    for (int i = 0; i < TRACKS_AT_ONCE && track != 0 && (i == 0 || track != first); i++)
    {
        serve_track(track, now);
        track = registry_next_track(now, &unused);
    }
}

void
dlq_dispatcher_main(Datum slot)
{
    worker_start(DatumGetInt32(slot));
    pqsignal(SIGTERM, on_terminate);
    enable_timeout_every(RegisterTimeout(USER_TIMEOUT, every_second), GetCurrentTimestamp(), 1000);

    TimestampTz worked_at = GetCurrentTimestamp();
    bool calls_ended = false;
    for (;;)
    {
        bool leaving = worker_check_in() || terminating;
        TimestampTz now = GetCurrentTimestamp();
        TimestampTz wake_at = now + LINGER_TIME;

        if (leaving && !calls_are_pending())
            break;

        bool worked = !leaving && chores_run_due(now);
        int32 track = leaving ? 0 : registry_next_track(now, &wake_at);
        if (track != 0 || calls_ended)
        {
            pgstat_report_activity(STATE_RUNNING, "dlq: dispatching");
            ErrorData *error = worker_transact(take_turn, &track);

            calls_transaction_ended(error == NULL);
            if (error != NULL)
                worker_complain(error);
        }
        registry_set_in_calls(calls_are_pending());

        if (worked || track != 0 || calls_are_pending())
            worked_at = now;
        else if (now >= worked_at + LINGER_TIME)
            break;
        wake_at = Min(wake_at, worked_at + LINGER_TIME);
        calls_ended = calls_wait(worked || track != 0 || (calls_ended && !calls_are_pending())
                                     ? 0
                                     : worker_prepare_to_sleep(now, wake_at));
    }
    proc_exit(0);
}
