/* Idempotency keys, for dlq_enqueue and dlq_once alike. */
#ifndef DLQ_STORE_KEYS_H
#define DLQ_STORE_KEYS_H

#include "store/table.h"

typedef struct Key
{
    RowId row;
    pg_uuid_t hash;
    TimestampTz at;
    int32 queue_id; /* 0 for dlq_once */
    pg_uuid_t fingerprint;
    pg_uuid_t job_id;
    Jsonb *result;
} Key;

extern Table key_table;

extern pg_uuid_t keys_hash_for_queue(const Queue *queue, const text *key);
extern pg_uuid_t keys_hash_for_scope(const text *scope, const text *key);

/*
 * True if this transaction now has the key. Otherwise *holder is the live key that was there
 * first; an open transaction that has it is waited for.
 */
extern bool keys_claim(Key *key, Key *holder);

extern Found keys_get(const pg_uuid_t *hash, Access access, Key *key);

/* When the key lapses, unless its job is still open then. */
extern TimestampTz keys_lapse_time(const Key *key);
extern bool keys_is_lapsed(const Key *key, TimestampTz now);

/* The job has ended, so keep_keys starts to count; or it never ran, so its key is free. */
extern void keys_job_ended(const Job *job, const Queue *queue, TimestampTz now);
extern void keys_free(const Job *job, const Queue *queue);

#endif
