/*
 * Ordering keys. Only the first job of a lane has a due time. No one waits for a lock here:
 * whoever finds an open transaction in the way rings a bell, and the dispatcher looks again.
 */
#ifndef DLQ_ENGINE_ORDER_H
#define DLQ_ENGINE_ORDER_H

#include "base/job.h"

/* Before a job enters the outbox: give it a place, unless it has one, and block it if need be. */
extern void order_enter(Job *job);

/* Before order_enter: the job gets the place of a case's job, if that has one. */
extern void order_hand_over(Job *from, Job *to);

/* Give up the job's place, if it has one, and let the next job go. */
extern void order_leave(Job *job, const Queue *queue);

/* The newest version that the job's lane has applied, or NO_VERSION. */
extern int64 order_applied_version(const Job *job);

extern TimestampTz order_chore(TimestampTz now);

/* Answer all bells, for dlq_run. True if any lane could be settled. */
extern bool order_answer_all(void);

#endif
