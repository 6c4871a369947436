/* The dispatcher's HTTP calls, from lease to outcome. */
#ifndef DLQ_WORKER_DISPATCHER_HTTP_H
#define DLQ_WORKER_DISPATCHER_HTTP_H

#include "base/job.h"

/* In a transaction: lease due jobs and prepare their calls; settle the calls that have ended. */
extern void calls_lease(const Step *step, Action action, TimestampTz now);
extern void calls_settle(void);

/* After it: send what was leased and forget what was settled, or if it failed, the reverse. */
extern void calls_transaction_ended(bool committed);

/* Drive the calls for that long at most. True if any is waiting to be settled. */
extern bool calls_wait(long timeout_ms);

/* Is any call in flight, or waiting to be settled? */
extern bool calls_are_pending(void);

#endif
