/* Applying the state machine's decisions to a job that this transaction has locked or taken. */
#ifndef DLQ_ENGINE_SETTLE_H
#define DLQ_ENGINE_SETTLE_H

#include "policy/decide.h"

extern Facts settle_facts(const Job *job, TimestampTz now);

/* Would a success take the job out of the outbox? Only a hint, for outbox_take. */
extern bool settle_will_finish(const Job *job, const Step *step);

/* Write any decision but VERB_GO to the tables. */
extern void settle_apply(Job *job, const Step *step, Decision decision);

/* May the job's action be carried out now? If not, it has been sent where it belongs. */
extern bool settle_start(Job *job, const Step *step, TimestampTz now);

/* The action of the job's track has ended. */
extern void settle_outcome(Job *job, const Step *step, Outcome *outcome, TimestampTz now);

/*
 * The same, but if the job is then due at the step "next", it is not written and true is returned.
 * The caller goes on with settle_start.
 */
extern bool settle_outcome_before(Job *job, const Step *step, Outcome *outcome, const Step *next,
                                  TimestampTz now);

/* Whoever had the job is gone, and it is not known how far they got. */
extern void settle_crash(Job *job, const Step *step, const char *message, TimestampTz now);

/* The lease is given up before its action began, so no attempt is spent. */
extern void settle_release(Job *job, const Step *step, TimestampTz now);

/* False, with nothing changed, unless the job is waiting. */
extern bool settle_cancel(Job *job, const Step *step, const char *reason);

#endif
