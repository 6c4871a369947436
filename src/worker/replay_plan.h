/* Planning a replay in memory: a decision for each case, backed by dry runs of a sample. */
#ifndef DLQ_WORKER_REPLAY_PLAN_H
#define DLQ_WORKER_REPLAY_PLAN_H

#include "utils/hsearch.h"

#include "engine/replay_decision.h"

/* What a replay would do with a step. A PlanGroup has one of these letters for each. */
#define STEP_RUN 'r'
#define STEP_SKIP 's'
#define STEP_UNDO 'u'
#define STEP_UNTOUCHED '-'

/* A selected case, in the big-endian form of its columns' send functions, so that memcmp sorts. */
typedef struct Pick
{
    uint8 lane_seq[8]; /* zero for none */
    pg_uuid_t job_id;
    uint16 block_high, block_low, offset; /* its ctid, which saves a lookup */
} Pick;

/* Cases that are alike in signature, progress, correction and decision. */
typedef struct PlanGroup
{
    pg_uuid_t digest;
    const char *signature;
    const char *steps;
    Ruling ruling;
    bool corrected;
    int32 jobs;
    int32 passed; /* dry runs */
    int32 failed;
    int32 seen;              /* members walked so far in a pass */
    Jsonb *dry_run;          /* a member's */
    struct PlanGroup *fails; /* where the latest member that failed its dry run went */
} PlanGroup;

typedef struct PlanEntry
{
    pg_uuid_t job_id;
    int64 lane_seq;
    PlanGroup *group;
    int32 revision;
    bool tried;  /* by a dry run */
    bool behind; /* another open job of its ordering key comes first */
    bool canary;
} PlanEntry;

typedef struct ReplayPlan
{
    const Queue *queue;
    PlanEntry *entries; /* in the order of lane_seq, those without one first */
    int count;
    List *groups;
    HTAB *groups_by_digest;
    PlanGroup *latest; /* the last one looked up */
    MemoryContext memory;
    int64 decided[REMEDY_COUNT];
    int canaries;
    bool dry_run_failed; /* for any job */
} ReplayPlan;

/* picks are in the order of ReplayPlan.entries. Cases that have closed or are replaying are passed
 * over. */
extern ReplayPlan *plan_make(const Queue *queue, const Pick *picks, int count, const Order *order,
                             int canaries_each);

/* replay_report.c. Lists are of step names, in the queue's order. */
extern List *plan_steps_run(const ReplayPlan *plan);
extern List *plan_steps_skipped(const ReplayPlan *plan);
extern List *plan_steps_to_accept(const ReplayPlan *plan);
extern Jsonb *plan_report(const ReplayPlan *plan, const char *next);
extern void plan_store_items(const ReplayPlan *plan, int64 replay_id);

#endif
