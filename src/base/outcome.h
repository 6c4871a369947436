/* What a step is called with, and what came of the call. */
#ifndef DLQ_BASE_OUTCOME_H
#define DLQ_BASE_OUTCOME_H

#include "datatype/timestamp.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

#include "base/definition.h"

#define NO_VERSION PG_INT64_MIN

/* One action of one step for one job: the C side of the type dlq.job. */
typedef struct Intent
{
    const Step *step;
    Action action;
    pg_uuid_t job_id;
    pg_uuid_t effect_key; /* a probe carries the key of the effect it asks about */
    Jsonb *payload;
    Jsonb *headers; /* may be NULL, like key and ordering_key */
    text *key;
    text *ordering_key;
    Jsonb *results; /* an object: the earlier steps' results by name */
    int32 attempt;
    TimestampTz enqueued_at;
    int64 version;
    int64 replay_id;     /* 0 outside a replay */
    int64 fence;         /* 0 without a lease */
    bool fires_deferred; /* as a worker always does; for a caller that has none of its own */
} Intent;

/* Texts are raw here. They are masked and cut on their way into a table or the log. */
typedef struct Failure
{
    ErrorClass error_class;
    const char *code;       /* a SQLSTATE, an HTTP status, or the destination's own code */
    const char *other_code; /* also matched by error rules: a constraint name, or the status */
    const char *message;
    const char *detail;
    const char *context;
    const char *destination; /* a function, or a URL's origin */
    const char *version;     /* of the handler's code */
    int64 retry_after;       /* microseconds; 0 if none was given */
    bool effect_unknown;     /* the effect may have happened */
} Failure;

typedef struct Outcome
{
    bool failed; /* for a probe: it gave no answer */
    Failure failure;
    Jsonb *result; /* may be NULL; for a probe, always the array of records */
} Outcome;

#endif
