/* Cases, their attempts, corrections and causes. */
#ifndef DLQ_STORE_CASES_H
#define DLQ_STORE_CASES_H

#include "base/case.h"
#include "store/table.h"

typedef struct Attempt
{
    RowId row;
    pg_uuid_t job_id;
    TimestampTz ended_at;
    TimestampTz started_at;
    int64 replay_id;
    int32 queue_id;
    int32 attempt;
    const char *step;
    const char *action;
    const char *error_class;
    const char *error_code;
    const char *error;
    const char *detail;
    const char *context;
    const char *destination;
    const char *handler_version;
    const char *worker;
} Attempt;

typedef struct Correction
{
    RowId row;
    pg_uuid_t job_id;
    int32 version;
    TimestampTz at;
    TimestampTz withdrawn_at;
    int32 queue_id;
    const char *actor;
    const char *reason;
    Jsonb *diff;
    Datum payload;
} Correction;

typedef struct Cause
{
    RowId row;
    const char *signature;
    TimestampTz first_seen;
    int32 queue_id;
    const char *step;
    const char *error_class;
    const char *error_code;
    const char *error;
    TimestampTz fixed_at;
    const char *fixed_version;
    TimestampTz recurred_at;
    int32 recurrences;
    TimestampTz alerted_at;
    TimestampTz escalated_at;
    bytea *alert_jobs; /* their ids, end to end */
} Cause;

extern Table quarantine_table;
extern Table attempt_table;
extern Table correction_table;
extern Table cause_table;

/* A hold that has lapsed is ended, in memory only. */
extern Found cases_get(const pg_uuid_t *job_id, Access access, Case *kase);
extern void cases_end_hold(Case *kase);

/* Both pack the effects, count the unknown ones and raise the revision. */
extern void cases_insert(Case *kase);
extern void cases_save(Case *kase); /* a locked one */

/* One version of a case's payload; 0 is the original. */
extern Jsonb *cases_payload(const Case *kase, int32 version);

/* The latest failed run or compensation on record. */
extern bool cases_last_failure(const pg_uuid_t *job_id, Attempt *attempt);

/* Delete a job's attempts and corrections. */
extern void cases_forget_history(const pg_uuid_t *job_id);

#endif
