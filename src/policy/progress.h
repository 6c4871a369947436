/* Reading and recording a job's progress against its queue's steps. */
#ifndef DLQ_POLICY_PROGRESS_H
#define DLQ_POLICY_PROGRESS_H

#include "base/job.h"

/* What a probe said about one step. */
typedef struct Answer
{
    Finding finding;
    Jsonb *evidence;
    Jsonb *record;    /* when proved */
    Failure *failure; /* when unanswered */
} Answer;

extern const Step *progress_step_named(const Queue *queue, const char *name); /* NULL if dropped */

/* Has the step still to run? One added behind the job's position has not. */
extern bool progress_is_missing(Job *job, const Step *step);
extern const Step *progress_first_missing(Job *job, const Queue *queue);

/* May an unknown effect be sent again at this time, with no probe and no person? */
extern bool progress_may_resend(const Effect *effect, const Step *step, TimestampTz at);

/* Can the step's probe say anything about this effect? */
extern bool progress_can_probe(const Effect *effect, const Step *step);

/* Read a probe's outcome. sent is the payload version that was sent. */
extern Answer progress_read_answer(const Step *step, Jsonb *sent, Outcome *outcome);

/* Note the answer on a done or unknown effect, and settle the doubt if it can. */
extern void progress_apply_answer(Effect *effect, const Step *step, const Answer *answer,
                                  TimestampTz asked_at);

/* The effect is undone, so its step gets a new effect key. */
extern void progress_compensated(Effect *effect);

/* Did the latest answer contradict the record? */
extern bool progress_is_divergent(const Effect *effect);

/* All of an intent but its payload and fence. */
extern void progress_describe(Job *job, const Step *step, Action action, Intent *intent);

#endif
