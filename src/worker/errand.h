/*
 * Running a queue owner's code on request, in a worker connected as that owner, and never in the
 * caller's backend. The worker sees only what is committed, and commits nothing. After dlq_run,
 * whose jobs no other process could see, the same work is done inline and without the network.
 */
#ifndef DLQ_WORKER_ERRAND_H
#define DLQ_WORKER_ERRAND_H

#include "base/outcome.h"

/* Ask a step's probe. Whatever goes wrong with it is a failed outcome. */
extern void errand_probe(const Intent *intent, Outcome *outcome);

/* Call script, then roll back all that it did through errand_try. */
extern void errand_rehearse(void (*script)(void *), void *arg);

/*
 * Inside a script: run a transactional step and give the rows it wrote, or build an HTTP step's
 * request without sending it. After a crash the earlier writes are gone, so the script must stop.
 */
extern Jsonb *errand_try(const Intent *intent, Outcome *outcome);

#endif
