/* Finding a job by its id, wherever it is now. */
#include "postgres.h"

#include "engine/locate.h"
#include "store/outbox.h"

/* A job moves only from outbox to completed to quarantine, so this order cannot miss one. */
Place
locate_job(const pg_uuid_t *job_id, Access access, Case *kase)
{
    if (cases_get(job_id, access, kase) == FOUND_ROW)
        return PLACE_QUARANTINE;
    *kase = (Case){0};
    if (outbox_get(job_id, access, &kase->job) == FOUND_ROW && kase->job.replay_id == 0)
        return PLACE_OUTBOX;
    *kase = (Case){.state = CASE_CLOSED};
    if (completed_get(job_id, access, &kase->job) == FOUND_ROW)
    {
        kase->erased = kase->job.erased;
        return PLACE_COMPLETED;
    }
    return cases_get(job_id, access, kase) == FOUND_ROW ? PLACE_QUARANTINE : PLACE_NOWHERE;
}
