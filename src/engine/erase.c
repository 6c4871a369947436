/* Wiping every copy of a job's data. Its ids, times and the states of its effects stay. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "base/uuid.h"
#include "engine/alert.h"
#include "engine/enqueue.h"
#include "engine/erase.h"
#include "engine/order.h"
#include "engine/quarantine.h"
#include "engine/ruling.h"
#include "policy/progress.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/keys.h"
#include "store/outbox.h"
#include "store/query.h"

#define ALERT_REASON "the alert quotes the error of an erased job"

static void
wipe(Job *job)
{
    ListCell *cell;

    job->payload = JsonbPGetDatum(json_parse("null"));
    job->payload_version = 0;
    job->headers = NULL;
    job->key = job->ordering_key = NULL;
    job->erased = true;
    foreach (cell, job_effects(job))
    {
        Effect *effect = lfirst(cell);

        effect->result = effect->evidence = NULL;
        effect->payload_version = 0;
    }
    job_pack(job);
}

/* Unlike dlq_cancel, this keeps the key, so that a redelivery cannot bring the data back. */
static void
erase_live(Job *job, const Queue *queue)
{
    Holder holder = track_holder(job->track);

    if (holder == HOLDER_LEASE || holder == HOLDER_CALL)
        refuse(ERRCODE_OBJECT_IN_USE,
               psprintf("Try again when its step has ended. To keep further steps from starting: "
                        "SELECT dlq_pause(%s);",
                        quote_literal_cstr(queue->name)),
               "job %s is running", uuid_print(&job->job_id));
    job->finished_at = GetCurrentTimestamp();
    job->cancelled = true;
    outbox_remove(job);
    order_leave(job, queue);
    keys_job_ended(job, queue, job->finished_at);
    wipe(job);
    completed_insert(job, queue);
}

/* An alert that has yet to go out is enqueued again, so that people still hear of the cause. */
static void
erase_alert(const pg_uuid_t *job_id)
{
    Case kase;
    Place place = locate_job(job_id, ACCESS_LOCK, &kase);
    const Queue *queue = place != PLACE_NOWHERE ? config_queue_by_id(kase.job.queue_id) : NULL;

    if (queue == NULL || kase.erased || (queue = config_pin_queue(queue->name)) == NULL)
        return;
    if (place == PLACE_QUARANTINE && kase.state == CASE_REPLAYING)
        refuse(ERRCODE_OBJECT_IN_USE, "Try again when that replay has ended.",
               "job %s, an alert that quotes the error, is being replayed", uuid_print(job_id));
    if (place == PLACE_OUTBOX && !job_may_have_acted(&kase.job))
        enqueue_one(queue, &(Message){.payload = alert_without_error(job_payload(&kase.job))});
    erase_job(place, &kase, queue, ALERT_REASON);
    audit_write("erase", queue, job_id, 0, ALERT_REASON, NULL);
}

/* Patterns lose ids, numbers and quoted values, but an unquoted name gets through. */
static void
forget_pattern(const char *signature)
{
    Datum key = CStringGetTextDatum(signature);
    Cause cause;

    if (table_get(&cause_table, &key, ACCESS_READ, &cause) != FOUND_ROW || cause.error == NULL ||
        table_get(&cause_table, &key, ACCESS_LOCK, &cause) != FOUND_ROW)
        return;

    const bytea *alerts = cause.alert_jobs;

    cause.error = NULL;
    cause.alert_jobs = NULL;
    table_update(&cause_table, &cause);
    for (Size at = 0; alerts != NULL && at < VARSIZE_ANY_EXHDR(alerts); at += UUID_LEN)
        erase_alert((const pg_uuid_t *) (VARDATA_ANY(alerts) + at));
}

static void
forget_causes(const Case *kase, const Queue *queue)
{
    RowScan *scan =
        table_scan_prefix(&attempt_table, UUIDPGetDatum(&kase->job.job_id), ACCESS_READ);
    Attempt attempt;

    forget_pattern(kase->signature);
    while (kase->job.replay_id != 0 && scan_next(scan, &attempt))
    {
        const Step *step = progress_step_named(queue, attempt.step);

        if (step != NULL && attempt.error_class != NULL)
            forget_pattern(quarantine_signature(step, &attempt));
    }
    scan_end(scan);
}

/*
 * In a plan, an error's pattern follows the first colon of a "why". Cases that were not tried have
 * the why of one that was, so all of the signature lose theirs.
 */
static void
forget_dry_runs(const Case *kase)
{
    Rows items = query("SELECT replay_id, signature, why LIKE 'the dry run%: %' "
                       "FROM dlq.replay_item WHERE job_id = $1",
                       "u", &kase->job.job_id);

    for (uint64 i = 0; i < items.count; i++)
    {
        int64 replay_id = rows_int64(&items, i, 0);
        const char *signature = rows_string(&items, i, 1);

        if (rows_bool(&items, i, 2))
            query("UPDATE dlq.replay_item SET why = split_part(why, ': ', 1) "
                  "WHERE replay_id = $1 AND position IS NULL AND signature = $2 "
                  "AND why LIKE 'the dry run%: %'",
                  "ls", replay_id, signature);
        query(
            "UPDATE dlq.replay SET report = jsonb_set(report, '{groups}', ("
            "  SELECT jsonb_agg(CASE WHEN g ->> 'signature' <> $2 THEN g"
            "    WHEN g ->> 'why' NOT LIKE 'the dry run%' THEN g - 'dry_run'"
            "    ELSE g - 'dry_run' || jsonb_build_object('why', split_part(g ->> 'why', ': ', 1))"
            "    END ORDER BY n)"
            "  FROM jsonb_array_elements(report -> 'groups') WITH ORDINALITY AS groups (g, n))) "
            "WHERE replay_id = $1 AND jsonb_path_exists(report, '$.groups[*] ? (@.signature == $s"
            "  && (@.dry_run[*].why like_regex \": \" || @.why like_regex \"^the dry run.*: \"))',"
            "  jsonb_build_object('s', $2))",
            "ls", replay_id, signature);
    }
}

static void
erase_case(Case *kase, const Queue *queue, const char *reason)
{
    pg_uuid_t job_id = kase->job.job_id;

    if (kase->state != CASE_CLOSED)
    {
        ruling_close(kase, queue, VERDICT_RESOLVED, reason);
        cases_get(&job_id, ACCESS_LOCK, kase);
    }
    wipe(&kase->job);
    kase->erased = true;
    kase->error = kase->contact = kase->reissue_by = NULL;
    kase->reissue_digest = (pg_uuid_t){{0}};
    kase->evidence = NULL;
    cases_save(kase);
    forget_causes(kase, queue);
    forget_dry_runs(kase);
}

void
erase_job(Place place, Case *kase, const Queue *queue, const char *reason)
{
    if (place == PLACE_OUTBOX)
        erase_live(&kase->job, queue);
    else if (place == PLACE_QUARANTINE)
        erase_case(kase, queue, reason);
    else
    {
        wipe(&kase->job);
        table_update(&completed_table, &kase->job);
    }
    cases_forget_history(&kase->job.job_id);
}
