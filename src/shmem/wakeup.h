/* Telling the workers about this transaction's changes, when it ends. */
#ifndef DLQ_SHMEM_WAKEUP_H
#define DLQ_SHMEM_WAKEUP_H

#include "base/job.h"

/* The dispatcher's timed work. All of it is due when the server starts. */
typedef enum Chore
{
    CHORE_SWEEP, /* find jobs that the cursors have missed */
    CHORE_COPIES,
    CHORE_BELLS,
    CHORE_REPLAYS,
    CHORE_SCHEDULES,
    CHORE_ALERTS,
    CHORE_RETENTION
} Chore;

#define CHORE_COUNT 7

extern void wakeup_install(void);

/* If this transaction commits, the chore runs at this time or sooner. Cheap to repeat. */
extern void wakeup_chore(Chore chore, TimestampTz at);

/* If it commits, every process drops its cached definitions, and tracks are routed again. */
extern void wakeup_config_changed(void);

/* Grows after each such commit in this database. One atomic read. */
extern uint32 wakeup_config_generation(void);

/* A clock that never gives the same microsecond twice. */
extern TimestampTz wakeup_tick(TimestampTz now);

#endif
