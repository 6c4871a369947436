/* Jobs that enqueue themselves by the clock. */
#ifndef DLQ_ENGINE_SCHEDULE_H
#define DLQ_ENGINE_SCHEDULE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/uuid.h"

typedef struct ScheduleRun
{
    pg_uuid_t job_id;
    TimestampTz slot;
} ScheduleRun;

/* Enqueues one job for each schedule that is due, however many of its slots have passed. */
extern TimestampTz schedule_chore(TimestampTz now);

/* Runs one queue's due schedules now, waiting for any that is locked. Gives ScheduleRuns. */
extern List *schedule_run_due(int32 queue_id);

#endif
