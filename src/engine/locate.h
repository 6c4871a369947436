/* Finding a job by its id, wherever it is now. */
#ifndef DLQ_ENGINE_LOCATE_H
#define DLQ_ENGINE_LOCATE_H

#include "store/cases.h"

typedef enum Place
{
    PLACE_NOWHERE,
    PLACE_OUTBOX,
    PLACE_COMPLETED,
    PLACE_QUARANTINE /* also while a replay has a copy in the outbox */
} Place;

/* For a job that is no case, only kase->job is filled in. */
extern Place locate_job(const pg_uuid_t *job_id, Access access, Case *kase);

#endif
