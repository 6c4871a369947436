/* What the launcher, dispatchers and runners have in common. */
#ifndef DLQ_WORKER_WORKER_H
#define DLQ_WORKER_WORKER_H

#include "postmaster/bgworker.h"

#include "shmem/registry.h"

/* How long a worker stays after its last piece of work. */
#define LINGER_TIME (10 * USECS_PER_SEC)

extern void launcher_register(void);

extern PGDLLEXPORT void dlq_launcher_main(Datum unused);
extern PGDLLEXPORT void dlq_dispatcher_main(Datum slot);
extern PGDLLEXPORT void dlq_runner_main(Datum slot);

/* Take the slot and connect. Exits if there is nothing that this worker could do. */
extern Worker worker_start(int slot);

/* Once in each turn of the main loop: interrupts and reloads. True if it is time to leave. */
extern bool worker_check_in(void);

/*
 * Run work in a transaction, with a snapshot. An error aborts it and is returned, in memory that
 * lasts until one succeeds. Nothing is run if the extension is gone.
 */
extern ErrorData *worker_transact(void (*work)(void *), void *argument);

/* Have this transaction's commit wait for the disk, and any synchronous standby. */
extern void worker_commit_durably(void);

/* Log an error that was not a job's, and pause, so that it cannot repeat in a tight loop. */
extern void worker_complain(ErrorData *error);

/* Before sleeping until then: report statistics, and give the time in milliseconds. */
extern long worker_prepare_to_sleep(TimestampTz now, TimestampTz until);

#endif
