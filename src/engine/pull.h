/* Steps that the application's own workers carry out, under fenced leases. */
#ifndef DLQ_ENGINE_PULL_H
#define DLQ_ENGINE_PULL_H

#include "base/case.h"

typedef struct Pull
{
    int32 queue_id;
    const char *step; /* NULL for all its pull steps */
    int max_jobs;
    int64 lease; /* 0 for the step's timeout */
    int64 wait;
    const char *worker;
    bool idempotent_only;
    void (*deliver)(const Intent *intent, void *to);
    void *to;
} Pull;

extern bool pull_is_wanted(const Pull *pull, const Step *step);

/* Lease due jobs, waiting for the first if asked to. Returns how many were delivered. */
extern int pull_claim(const Pull *pull);

/* Does the fence still give its holder the job? After its end, it counts only for a success. */
extern bool pull_holds_lease(const Job *job, int64 fence);

/* Record a success that came after its job went to quarantine. The case must be locked. */
extern bool pull_complete_case(Case *kase, int64 fence, Jsonb *result);

#endif
