/* Cases, their attempts, corrections and causes. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "store/cases.h"
#include "store/job_fields.h"

static const Field case_fields[] = {
    OPEN_JOB_FIELDS,
    FIELD(Case, quarantined_at, FIELD_INT64),
    FIELD(Case, failed_at, FIELD_INT64),
    FIELD(Case, revision, FIELD_INT32),
    FIELD(Case, unknown_effects, FIELD_INT32),
    FIELD(Case, held_until, FIELD_INT64),
    FIELD(Case, closed_at, FIELD_INT64),
    FIELD(Case, erased, FIELD_BOOL),
    FIELD(Case, reissued_as, FIELD_UUID),
    FIELD(Case, reissue_digest, FIELD_UUID),
    FIELD(Case, reissue_by, FIELD_STRING),
    {"state", FIELD_NAMED, offsetof(Case, state), case_state_names},
    FIELD(Case, step, FIELD_STRING),
    FIELD(Case, signature, FIELD_STRING),
    FIELD(Case, error_class, FIELD_STRING),
    FIELD(Case, error_code, FIELD_STRING),
    FIELD(Case, error, FIELD_STRING),
    FIELD(Case, contact, FIELD_STRING),
    {"verdict", FIELD_NAMED, offsetof(Case, verdict), verdict_names},
    FIELD(Case, evidence, FIELD_VARLENA),
    {0},
};

static const Field attempt_fields[] = {
    FIELD(Attempt, job_id, FIELD_UUID),
    FIELD(Attempt, ended_at, FIELD_INT64),
    FIELD(Attempt, started_at, FIELD_INT64),
    FIELD(Attempt, replay_id, FIELD_INT64),
    FIELD(Attempt, queue_id, FIELD_INT32),
    FIELD(Attempt, attempt, FIELD_INT32),
    FIELD(Attempt, step, FIELD_STRING),
    FIELD(Attempt, action, FIELD_STRING),
    FIELD(Attempt, error_class, FIELD_STRING),
    FIELD(Attempt, error_code, FIELD_STRING),
    FIELD(Attempt, error, FIELD_STRING),
    FIELD(Attempt, detail, FIELD_STRING),
    FIELD(Attempt, context, FIELD_STRING),
    FIELD(Attempt, destination, FIELD_STRING),
    FIELD(Attempt, handler_version, FIELD_STRING),
    FIELD(Attempt, worker, FIELD_STRING),
    {0},
};

static const Field correction_fields[] = {
    FIELD(Correction, job_id, FIELD_UUID),    FIELD(Correction, version, FIELD_INT32),
    FIELD(Correction, at, FIELD_INT64),       FIELD(Correction, withdrawn_at, FIELD_INT64),
    FIELD(Correction, queue_id, FIELD_INT32), FIELD(Correction, actor, FIELD_STRING),
    FIELD(Correction, reason, FIELD_STRING),  FIELD(Correction, diff, FIELD_VARLENA),
    FIELD(Correction, payload, FIELD_DATUM),  {0},
};

static const Field cause_fields[] = {
    FIELD(Cause, signature, FIELD_STRING),
    FIELD(Cause, first_seen, FIELD_INT64),
    FIELD(Cause, queue_id, FIELD_INT32),
    FIELD(Cause, step, FIELD_STRING),
    FIELD(Cause, error_class, FIELD_STRING),
    FIELD(Cause, error_code, FIELD_STRING),
    FIELD(Cause, error, FIELD_STRING),
    FIELD(Cause, fixed_at, FIELD_INT64),
    FIELD(Cause, fixed_version, FIELD_STRING),
    FIELD(Cause, recurred_at, FIELD_INT64),
    FIELD(Cause, recurrences, FIELD_INT32),
    FIELD(Cause, alerted_at, FIELD_INT64),
    FIELD(Cause, escalated_at, FIELD_INT64),
    FIELD(Cause, alert_jobs, FIELD_VARLENA),
    {0},
};

Table quarantine_table = {"quarantine", case_fields, sizeof(Case)};
Table attempt_table = {"attempt", attempt_fields, sizeof(Attempt)};
Table correction_table = {"correction", correction_fields, sizeof(Correction)};
Table cause_table = {"cause", cause_fields, sizeof(Cause)};

void
cases_end_hold(Case *kase)
{
    kase->state = case_state_for(kase->verdict);
    kase->held_until = 0;
    kase->contact = NULL;
}

Found
cases_get(const pg_uuid_t *job_id, Access access, Case *kase)
{
    Found found = table_get(&quarantine_table, &(Datum){UUIDPGetDatum(job_id)}, access, kase);

    if (found == FOUND_ROW && kase->state == CASE_HELD && kase->held_until != 0 &&
        kase->held_until <= GetCurrentTimestamp())
        cases_end_hold(kase);
    return found;
}

static void
prepare_to_write(Case *kase)
{
    if (kase->job.unpacked)
        kase->unknown_effects = job_count_effects(&kase->job, EFFECT_UNKNOWN);
    job_pack(&kase->job);
    kase->revision++;
}

void
cases_insert(Case *kase)
{
    job_effects(&kase->job);
    prepare_to_write(kase);
    table_insert(&quarantine_table, kase);
}

void
cases_save(Case *kase)
{
    prepare_to_write(kase);
    table_update(&quarantine_table, kase);
}

Jsonb *
cases_payload(const Case *kase, int32 version)
{
    Datum key[] = {UUIDPGetDatum(&kase->job.job_id), Int32GetDatum(version)};
    Correction correction;

    if (version == 0)
        return job_payload(&kase->job);
    if (table_get(&correction_table, key, ACCESS_READ, &correction) != FOUND_ROW)
        refuse(ERRCODE_NO_DATA_FOUND, "Was the job erased?", "correction %d of the job is gone",
               version);
    return DatumGetJsonbP(correction.payload);
}

bool
cases_last_failure(const pg_uuid_t *job_id, Attempt *attempt)
{
    RowScan *scan = table_scan_prefix(&attempt_table, UUIDPGetDatum(job_id), ACCESS_READ);
    bool found = false;

    scan_backward(scan);
    while (!found && scan_next(scan, attempt))
        found =
            attempt->error_class != NULL && strcmp(attempt->action, action_name(ACTION_PROBE)) != 0;
    scan_end(scan);
    return found;
}

static void
delete_rows_of(Table *table, const pg_uuid_t *job_id)
{
    RowScan *scan = table_scan_prefix(table, UUIDPGetDatum(job_id), ACCESS_READ);
    RowId *row = palloc(table->row_size);

    while (scan_next(scan, row))
        table_delete(table, row);
    scan_end(scan);
}

void
cases_forget_history(const pg_uuid_t *job_id)
{
    delete_rows_of(&attempt_table, job_id);
    delete_rows_of(&correction_table, job_id);
}
