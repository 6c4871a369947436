/* Time limits for user code in a worker. */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "call/watchdog.h"

#define LOOK_EVERY_MS 4
#define CANCEL_EVERY 100000
#define CANCELS_BEFORE_KILL 20
#define WAIT_CLASS_BITS 0xFF000000U

static TimeoutId timer;
static TimestampTz ticks_from; /* 0 while the timer is off */
static volatile sig_atomic_t impatient;
static volatile sig_atomic_t armed;
static volatile TimestampTz cancel_at;
static void (*before_kill)(void);
static volatile sig_atomic_t cancels;

static bool
waits_for_lock(void)
{
    uint32 event = MyProc->wait_event_info;

    return (event & WAIT_CLASS_BITS) == PG_WAIT_LOCK &&
           event != (PG_WAIT_LOCK | LOCKTAG_RELATION_EXTEND);
}

static void
on_timer(void)
{
    TimestampTz now = GetCurrentTimestamp();

    if (armed && impatient && cancels == 0 && waits_for_lock())
        cancel_at = now;
    if (!armed || now < cancel_at)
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

static void
tick_from(TimestampTz start)
{
    if (ticks_from != 0 && ticks_from <= start)
        return;
    ticks_from = start;
    enable_timeout_every(timer, start, LOOK_EVERY_MS);
}

void
watchdog_arm(TimestampTz now, TimestampTz deadline)
{
    cancels = 0;
    impatient = false;
    cancel_at = Max(deadline, now);
    armed = true;
    tick_from(cancel_at);
}

void
watchdog_cancel_lock_waits(TimestampTz now)
{
    impatient = true;
    tick_from(TimestampTzPlusMilliseconds(now, LOOK_EVERY_MS));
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
    if (ticks_from == 0)
        return;
    disable_timeout(timer, false);
    ticks_from = 0;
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
