/* Job ids, effect keys and lease tokens. */
#ifndef DLQ_BASE_UUID_H
#define DLQ_BASE_UUID_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

#define UUID_TEXT_LEN 36

/* A UUIDv7 that sorts by the microsecond given. */
extern pg_uuid_t uuid_at(TimestampTz moment);

/* The same id with its random part shifted by salt: another job's can never equal it. */
extern pg_uuid_t uuid_salted(const pg_uuid_t *id, uint64 salt);

extern uint64 uuid_random_bits(void);
extern char *uuid_print(const pg_uuid_t *id);

static inline bool
uuid_same(const pg_uuid_t *a, const pg_uuid_t *b)
{
    return memcmp(a, b, UUID_LEN) == 0;
}

static inline bool
uuid_is_set(const pg_uuid_t *id)
{
    static const pg_uuid_t nil;
    return !uuid_same(id, &nil);
}

/* A lease token names a job and the fence that its holder drew. */
extern char *lease_print(const pg_uuid_t *job_id, int64 fence);
extern bool lease_parse(const char *token, size_t length, pg_uuid_t *job_id, int64 *fence);

#endif
