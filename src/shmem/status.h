/* What shared memory knows about this database's workers, for health checks and pacing. */
#ifndef DLQ_SHMEM_STATUS_H
#define DLQ_SHMEM_STATUS_H

#include "datatype/timestamp.h"

/* Settings, defined in dlq.c. */
extern bool dlq_enabled;
extern int dlq_max_workers;

typedef struct WorkerStatus
{
    int launcher_pid;   /* 0 if it is not running */
    int dispatcher_pid; /* 0 while the database is idle */
    int runners;
    TimestampTz starved_since; /* when the launcher first found no free worker slot; else 0 */
} WorkerStatus;

extern WorkerStatus status_of_workers(void);

/* How long the oldest due job that a worker could take has waited, replays aside. Microseconds. */
extern int64 status_live_lag(TimestampTz now);

#endif
