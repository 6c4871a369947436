/* Putting new jobs in the outbox: for callers, schedules, alerts and reissues alike. */
#ifndef DLQ_ENGINE_ENQUEUE_H
#define DLQ_ENGINE_ENQUEUE_H

#include "base/job.h"

typedef struct Message
{
    Jsonb *payload;
    text *key; /* may be NULL, like headers and ordering_key */
    Jsonb *headers;
    TimestampTz run_at; /* 0, or any past time, is now */
    int32 priority;
    text *ordering_key;
    bool has_version;
    int64 version;
    const pg_uuid_t *job_id; /* if it was chosen ahead */
    Job *replaces; /* a case's job with the same ordering key, whose place the new one takes */
} Message;

/* Refuse a varlena, which may be NULL, that is over its limit (54000), or a key that is empty. */
extern void enqueue_check_size(const char *what, const void *value, Size limit);
extern void enqueue_check_key(const char *what, const text *key);

/* The queue must come from config_pin_queue. With a known key, the first job's id comes back. */
extern pg_uuid_t enqueue_one(const Queue *queue, const Message *message);

/* payloads is a JSON array. keys is NULL, or has an entry, perhaps NULL, for each. */
extern void enqueue_many(const Queue *queue, Jsonb *payloads, text **keys, pg_uuid_t *ids);

#endif
