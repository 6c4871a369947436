/* Time limits for user code in a worker. */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "call/watchdog.h"

#define LOOK_EVERY_MS 10
#define CANCEL_EVERY 100000
#define CANCELS_BEFORE_KILL 20

static TimeoutId timer;
static bool ticking;
static volatile sig_atomic_t armed;
static volatile TimestampTz cancel_at;
static void (*before_kill)(void);
static volatile sig_atomic_t cancels;

static void
on_timer(void)
{
    if (!armed || GetCurrentTimestamp() < cancel_at)
        return;
    cancel_at += CANCEL_EVERY;
    if (++cancels <= CANCELS_BEFORE_KILL)
    {
        QueryCancelPending = true;
        InterruptPending = true;
        SetLatch(MyLatch);
        return;
    }
    if (before_kill != NULL)
        before_kill();
    die(SIGTERM);
}

void
watchdog_install(void (*on_kill)(void))
{
    before_kill = on_kill;
    timer = RegisterTimeout(USER_TIMEOUT, on_timer);
}

void
watchdog_arm(TimestampTz now, TimestampTz deadline)
{
    cancels = 0;
    cancel_at = Max(deadline, now);
    armed = true;
    if (!ticking)
        enable_timeout_every(timer, cancel_at, LOOK_EVERY_MS);
    ticking = true;
}

void
watchdog_rest(void)
{
    armed = false;
    QueryCancelPending = false;
    cancels = 0;
}

bool
watchdog_has_fired(void)
{
    return cancels > 0;
}

void
watchdog_stop(void)
{
    if (!ticking)
        return;
    disable_timeout(timer, false);
    ticking = false;
    armed = false;
    QueryCancelPending = false;
}

bool
watchdog_disarm(void)
{
    watchdog_stop();

    bool fired = cancels > 0;
    cancels = 0;
    return fired;
}
