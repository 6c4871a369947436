/* Time limits for user code in a worker, where statement_timeout is not armed. */
#ifndef DLQ_CALL_WATCHDOG_H
#define DLQ_CALL_WATCHDOG_H

#include "datatype/timestamp.h"

/* Once in each worker. on_kill, if given, runs in the signal handler before termination. */
extern void watchdog_install(void (*on_kill)(void));

/* Cancel at the deadline. Code that goes on catching cancels ends the process. */
extern void watchdog_arm(TimestampTz now, TimestampTz deadline);

/* After arming: also cancel as soon as it is found waiting for a lock. */
extern void watchdog_cancel_lock_waits(TimestampTz now);

extern bool watchdog_has_fired(void);

/* Between two calls in a row: as watchdog_disarm, but the timer is left running. */
extern void watchdog_rest(void);

/* No more cancels, but it is still known whether it fired. */
extern void watchdog_stop(void);

/* Clears a late cancel. True if the deadline had passed. */
extern bool watchdog_disarm(void);

#endif
