/* Time limits for user code in a worker. */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/timeout.h"

#include "call/watchdog.h"

#define CANCEL_EVERY_MS 100
#define CANCELS_BEFORE_KILL 20

static TimeoutId timer;
static bool armed;
static void (*before_kill)(void);
static volatile sig_atomic_t cancels;

static void
on_timer(void)
{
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
    armed = true;
    enable_timeout_every(timer, Max(deadline, now), CANCEL_EVERY_MS);
}

bool
watchdog_has_fired(void)
{
    return cancels > 0;
}

void
watchdog_stop(void)
{
    if (!armed)
        return;
    disable_timeout(timer, false);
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
