/* What a replay of one case would do, found by running its missing SQL steps and rolling back. */
#ifndef DLQ_WORKER_DRY_RUN_H
#define DLQ_WORKER_DRY_RUN_H

#include "base/case.h"

typedef enum DryAction
{
    DRY_SKIP,
    DRY_RUN,
    DRY_FAIL,
    DRY_UNKNOWN /* an effect is in doubt, or only the real run can tell */
} DryAction;

typedef struct DryStep
{
    const Step *step;
    DryAction action;
    const char *why; /* masked */
    Jsonb *writes;   /* {"table": {"inserted", "updated", "deleted"}}; NULL unless it ran */
    bool doubted;    /* DRY_UNKNOWN because the step's own effect is unknown */
} DryStep;

/* One DryStep for each of the queue's steps, in order. The case needs no lock. */
extern List *dry_run_case(Case *kase, const Queue *queue);

#endif
