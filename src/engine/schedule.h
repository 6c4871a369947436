/* Jobs that enqueue themselves by the clock. */
#ifndef DLQ_ENGINE_SCHEDULE_H
#define DLQ_ENGINE_SCHEDULE_H

#include "datatype/timestamp.h"

/* Enqueues one job for each schedule that is due, however many of its slots have passed. */
extern TimestampTz schedule_chore(TimestampTz now);

#endif
