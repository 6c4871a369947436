/* What a handler, a probe or a destination is told about a job. */
#include "postgres.h"

#include "engine/intent.h"
#include "policy/progress.h"
#include "store/cases.h"

static int32
version_for(Job *job, const Step *step, Action action)
{
    const Effect *effect = job_effect(job, step->name);

    return action != ACTION_RUN && effect != NULL ? effect->payload_version : job->payload_version;
}

Jsonb *
intent_payload(Job *job, const Step *step, Action action)
{
    int32 version = version_for(job, step, action);
    Case kase;

    /* Only a replayed job can hold another version than the one that was sent. */
    if (version != job->payload_version && cases_get(&job->job_id, ACCESS_READ, &kase) == FOUND_ROW)
        return cases_payload(&kase, version);
    return job_payload(job);
}

void
intent_of_job(Job *job, const Step *step, Action action, Intent *intent)
{
    progress_describe(job, step, action, intent);
    intent->payload = intent_payload(job, step, action);
}

void
intent_of_case(Case *kase, const Step *step, Action action, Intent *intent)
{
    progress_describe(&kase->job, step, action, intent);
    intent->payload = cases_payload(kase, version_for(&kase->job, step, action));
}
