/* What a handler, a probe or a destination is told about a job. */
#ifndef DLQ_ENGINE_INTENT_H
#define DLQ_ENGINE_INTENT_H

#include "base/case.h"

/* A probe or a compensation sees the payload version that was sent; a run, the one in force. */
extern Jsonb *intent_payload(Job *job, const Step *step, Action action);
extern void intent_of_job(Job *job, const Step *step, Action action, Intent *intent);
extern void intent_of_case(Case *kase, const Step *step, Action action, Intent *intent);

#endif
