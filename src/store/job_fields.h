/* The columns that a job keeps in every table it passes through. */
#ifndef DLQ_STORE_JOB_FIELDS_H
#define DLQ_STORE_JOB_FIELDS_H

#include "store/table.h"

/* They serve a Case too, which starts with its Job. */
#define JOB_FIELDS                                                                                 \
    FIELD(Job, job_id, FIELD_UUID), FIELD(Job, enqueued_at, FIELD_INT64),                          \
        FIELD(Job, finished_at, FIELD_INT64), FIELD(Job, queue_id, FIELD_INT32),                   \
        FIELD(Job, track, FIELD_INT32), FIELD(Job, attempt, FIELD_INT32),                          \
        FIELD(Job, version, FIELD_VERSION), FIELD(Job, progress, FIELD_VARLENA),                   \
        FIELD(Job, key, FIELD_VARLENA), FIELD(Job, ordering_key, FIELD_VARLENA),                   \
        FIELD(Job, headers, FIELD_VARLENA), FIELD(Job, payload, FIELD_DATUM)

#define OPEN_JOB_FIELDS                                                                            \
    JOB_FIELDS, FIELD(Job, priority, FIELD_INT32), FIELD(Job, fence, FIELD_INT64),                 \
        FIELD(Job, lane_seq, FIELD_INT64), FIELD(Job, replay_id, FIELD_INT64),                     \
        FIELD(Job, payload_version, FIELD_INT32)

#endif
