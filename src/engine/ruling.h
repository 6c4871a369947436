/* A person's decisions about an open case, which must be locked. Each saves it. */
#ifndef DLQ_ENGINE_RULING_H
#define DLQ_ENGINE_RULING_H

#include "base/case.h"

/* An until of 0 has no end. */
extern void ruling_hold(Case *kase, TimestampTz until, const char *contact);
extern bool ruling_release(Case *kase); /* false if it was not held */

/* reason must be masked. */
extern void ruling_close(Case *kase, const Queue *queue, Verdict verdict, const char *reason);

/* Whether the step's effect, or its compensation if that is in doubt, happened. */
extern void ruling_set_effect(Case *kase, const Queue *queue, const char *step, bool happened,
                              Jsonb *result);

#endif
