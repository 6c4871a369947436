/* dlq_run: working jobs in the caller's own transaction, for an application's tests. */
#ifndef DLQ_ENGINE_INLINE_H
#define DLQ_ENGINE_INLINE_H

#include "base/definition.h"

/* Work these queues until nothing more can run. Returns how many jobs were worked on. */
extern int64 inline_run(List *queues, Jsonb *stubs);

/* Has this transaction called inline_run? Then a worker could not see its jobs or handlers. */
extern bool inline_was_used(void);

/* Call fn as the queue's owner, of which the caller must be a member. */
extern void inline_require_member(const Queue *queue);
extern void inline_as_owner(const Queue *queue, void (*fn)(void *), void *arg);

#endif
