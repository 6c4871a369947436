/* Taking due jobs within their queue's limits, and leasing them. */
#ifndef DLQ_ENGINE_CLAIM_H
#define DLQ_ENGINE_CLAIM_H

#include "base/job.h"

/*
 * Like due_take, within the queue's rate and concurrency. Jobs that will run in turn need one
 * permit between them; others need one each.
 */
extern int claim_due(const Step *step, Action action, int limit, bool in_turn, TimestampTz now,
                     Job *jobs);

/*
 * Record that the job's action is about to start outside this transaction. False if it must not:
 * another has the job, or the state machine has sent it elsewhere.
 */
extern bool claim_lease(Job *job, const Step *step, Holder holder, int64 duration,
                        const char *worker, TimestampTz now);

/* Settle the leases of a track that have run out by now, a bounded number at a time. */
extern void claim_reap(int32 track, TimestampTz now);

/* Settle the calls that an earlier dispatcher left in flight. */
extern void claim_reap_orphans(int32 track, TimestampTz started_before);

#endif
