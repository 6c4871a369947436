/* Reconciling on request, in two phases, so that no case is locked while a probe runs. */
#ifndef DLQ_ENGINE_RECONCILE_H
#define DLQ_ENGINE_RECONCILE_H

#include "engine/locate.h"
#include "policy/verdict.h"

typedef void (*Prober)(const Intent *intent, Outcome *outcome, void *arg);

typedef struct Inquiry
{
    pg_uuid_t job_id;
    Place place; /* with revision: the job as the probes knew it */
    int32 revision;
    List *replies;
} Inquiry;

/* Ask every probe that can speak about the job. Only the replies are allocated in keep. */
extern void reconcile_ask(Inquiry *inquiry, Prober prober, void *arg, MemoryContext keep);

/* Record the replies and judge the job. False, with nothing written, if it changed meanwhile. */
extern bool reconcile_apply(const Inquiry *inquiry, Judgement *judgement);

/* The verdict on a job that cannot be judged now. */
extern Judgement reconcile_postponed(const char *why);

#endif
