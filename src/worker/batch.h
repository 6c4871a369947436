/* Running many transactional steps in one transaction, with no harm to any of them. */
#ifndef DLQ_WORKER_BATCH_H
#define DLQ_WORKER_BATCH_H

#include "base/job.h"

/* Run due jobs of the step in the current transaction, for some milliseconds at most. */
extern void batch_run(const Step *step, Action action);

/* After each transaction of a runner. If a batch failed as a whole, the job at fault is sought. */
extern void batch_ended(ErrorData *error);

/* For the watchdog: is the running job past its own timeout, not just the batch's? */
extern bool batch_is_overdue(void);

#endif
