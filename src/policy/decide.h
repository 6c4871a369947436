/* The state machine: what a job does next. It changes only the job in memory. */
#ifndef DLQ_POLICY_DECIDE_H
#define DLQ_POLICY_DECIDE_H

#include "policy/progress.h"

typedef enum Verb
{
    VERB_GO,         /* carry out the action now */
    VERB_WAIT,       /* stay in the outbox, with the track and due time now set */
    VERB_QUARANTINE, /* for the failure given, or else the last one on record */
    VERB_FINISH      /* nothing is left to do in this mode */
} Verb;

typedef struct Decision
{
    Verb verb;
    Failure *failure;
} Decision;

/* What the policy cannot find out for itself. */
typedef struct Facts
{
    TimestampTz now;
    double random;         /* in [0, 1) */
    int64 applied_version; /* the newest in the job's lane, or NO_VERSION */
} Facts;

/* Before each action. This is where a done or doubtful effect is kept from being sent again. */
extern Decision decide_start(Job *job, const Step *step, const Facts *facts);

/* After a run or a compensation. Error rules may reclassify the failure. */
extern Decision decide_outcome(Job *job, const Step *step, Outcome *outcome, const Facts *facts);

/* After a probe. failure says why there was no answer. */
extern Decision decide_probe(Job *job, const Step *step, const Answer *answer, const Facts *facts);

/* Point the job at the first thing that its mode still has to do. */
extern Decision decide_next(Job *job, const Queue *queue, const Facts *facts);

/* CODE_EXPIRED, CODE_SUPERSEDED, or NULL if the intent still stands. */
extern const char *decide_stale(const Job *job, const Queue *queue, const Facts *facts);

#endif
