/* The selectors of dlq_replay, and the open cases that they match. */
#ifndef DLQ_API_REPLAY_SELECT_H
#define DLQ_API_REPLAY_SELECT_H

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/array.h"
#include "utils/uuid.h"

#include "worker/replay_plan.h"

/* The arguments of dlq_replay, in order. */
typedef enum ReplayArgument
{
    REPLAY_ARG_JOB_ID,
    REPLAY_ARG_REASON,
    REPLAY_ARG_JOB_IDS,
    REPLAY_ARG_QUEUE,
    REPLAY_ARG_SIGNATURE,
    REPLAY_ARG_ERROR_CLASS,
    REPLAY_ARG_SINCE,
    REPLAY_ARG_UNTIL,
    REPLAY_ARG_MAX_JOBS,
    REPLAY_ARG_ACTION,
    REPLAY_ARG_STEPS,
    REPLAY_ARG_RATE,
    REPLAY_ARG_CANARY,
    REPLAY_ARG_MAX_ERROR_RATE
} ReplayArgument;

/* NULL, an infinite time or the largest bigint where none was given. */
typedef struct Selector
{
    const pg_uuid_t *job_id;
    ArrayType *job_ids;
    const Queue *queue;
    const char *signature;
    const char *error_class;
    TimestampTz since;
    TimestampTz until;
    int64 max_jobs;
} Selector;

/* The matching cases of one queue, in the order that plan_make wants. */
typedef struct Cohort
{
    const Queue *queue;
    const Pick *picks;
    int count;
} Cohort;

/* The step that a person means by this name. Refuses an unknown one. */
extern const Step *selector_step(const Queue *queue, const char *name);

extern Selector selector_read(FunctionCallInfo fcinfo);
extern bool selector_is_empty(const Selector *selector);

/* A list of Cohort, for the queues that the caller may replay. */
extern List *selector_match(const Selector *selector);

/* The arguments that select this cohort again. */
extern void selector_print(StringInfo out, const Selector *selector, const Cohort *cohort);

#endif
