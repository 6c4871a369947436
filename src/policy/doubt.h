/* What another server may have sent for a job, unknown to this database. */
#ifndef DLQ_POLICY_DOUBT_H
#define DLQ_POLICY_DOUBT_H

#include "base/job.h"

/* The time in which that server may have worked on the job. */
typedef struct Gap
{
    TimestampTz from;
    TimestampTz until;
} Gap;

/* The gap of a job in the outbox. False if it is not due by now, so nobody can have touched it. */
extern bool doubt_gap(const Job *job, TimestampTz now, Gap *gap);

/* Each makes unknown whatever would be unsafe to send again, and says if there was any. */
extern bool doubt_missing_steps(Job *job, const Queue *queue, Gap gap);
extern bool doubt_compensation(Effect *effect, const Queue *queue, Gap gap);

#endif
