/* New versions of a case's payload, and new intents in its place. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/json.h"
#include "base/uuid.h"
#include "engine/correct.h"
#include "engine/enqueue.h"
#include "engine/quarantine.h"
#include "engine/ruling.h"
#include "policy/match.h"
#include "policy/patch.h"
#include "policy/progress.h"
#include "store/audit.h"
#include "store/keys.h"

static bool
may_exist(const Effect *effect)
{
    return effect->state == EFFECT_DONE || effect->state == EFFECT_UNKNOWN;
}

static void
check_size(Jsonb *payload)
{
    if (VARSIZE(payload) > MAX_PAYLOAD_BYTES)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Keep large data in a table, and send its id.",
               "payload is larger than 16 MiB");
}

/* The later steps must not tell another story than an effect that is out there. */
static void
check_matches(Case *kase, const Queue *queue, Jsonb *current, Jsonb *next)
{
    ListCell *cell;

    foreach (cell, job_effects(&kase->job))
    {
        const Effect *effect = lfirst(cell);
        const Step *step = progress_step_named(queue, effect->step);

        if (step == NULL || !may_exist(effect) || !match_differs(step, current, next) ||
            !match_differs(step, cases_payload(kase, effect->payload_version), next))
            continue;
        refuse(ERRCODE_DLQ_CONFLICT,
               effect->state == EFFECT_UNKNOWN
                   ? "Settle that effect first, with dlq_reconcile or dlq_set_effect."
                   : psprintf("Undo that step first: SELECT * FROM dlq_replay('%s', 'why', "
                              "action => 'compensate', steps => ARRAY[%s]);",
                              uuid_print(&kase->job.job_id), quote_literal_cstr(step->name)),
               "this changes a field in the match of step \"%s\", whose effect is %s", step->name,
               effect_state_name(effect->state));
    }
}

/* The newest correction, or with standing, the newest that is not withdrawn. 0 if there is none. */
static int32
latest_version(const Case *kase, bool standing)
{
    RowScan *scan =
        table_scan_prefix(&correction_table, UUIDPGetDatum(&kase->job.job_id), ACCESS_READ);
    Correction correction;
    int32 version = 0;

    scan_backward(scan);
    while (version == 0 && scan_next(scan, &correction))
        if (!standing || correction.withdrawn_at == 0)
            version = correction.version;
    scan_end(scan);
    return version;
}

Jsonb *
correct_payload(Case *kase, const Queue *queue, Jsonb *payload, const char *reason)
{
    Jsonb *current = cases_payload(kase, kase->job.payload_version);

    check_size(payload);
    check_matches(kase, queue, current, payload);

    Jsonb *diff = patch_diff(queue, current, payload);

    if (JB_ROOT_COUNT(diff) == 0)
        return diff;

    Correction correction = {
        .job_id = kase->job.job_id,
        .version = latest_version(kase, false) + 1,
        .at = GetCurrentTimestamp(),
        .queue_id = queue->id,
        .actor = audit_actor(),
        .reason = reason,
        .diff = diff,
        .payload = JsonbPGetDatum(payload),
    };

    table_insert(&correction_table, &correction);
    kase->job.payload_version = correction.version;
    cases_save(kase);
    return diff;
}

void
correct_withdraw(Case *kase, const Queue *queue)
{
    Datum key[] = {UUIDPGetDatum(&kase->job.job_id), Int32GetDatum(kase->job.payload_version)};
    Correction correction;

    if (table_get(&correction_table, key, ACCESS_LOCK, &correction) != FOUND_ROW)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               psprintf("See its versions: SELECT * FROM dlq.corrections WHERE job_id = '%s';",
                        uuid_print(&kase->job.job_id)),
               "job %s has no correction in force", uuid_print(&kase->job.job_id));

    Jsonb *current = cases_payload(kase, correction.version);

    correction.withdrawn_at = GetCurrentTimestamp();
    table_update(&correction_table, &correction);
    kase->job.payload_version = latest_version(kase, true);
    check_matches(kase, queue, current, cases_payload(kase, kase->job.payload_version));
    cases_save(kase);
}

static bool
is_key_taken(const Queue *queue, const text *key)
{
    pg_uuid_t hash = keys_hash_for_queue(queue, key);
    Datum wanted = UUIDPGetDatum(&hash);
    Key holder;

    return table_get(&key_table, &wanted, ACCESS_READ, &holder) == FOUND_ROW &&
           !keys_is_lapsed(&holder, GetCurrentTimestamp());
}

void
correct_check_reissue(Case *kase, const Queue *queue, Jsonb *payload, const text *key)
{
    const char *id = uuid_print(&kase->job.job_id);
    ListCell *cell;

    check_size(payload);
    foreach (cell, job_effects(&kase->job))
    {
        const Effect *effect = lfirst(cell);

        if (may_exist(effect))
            refuse(
                ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                effect->state == EFFECT_UNKNOWN
                    ? "Settle that effect first, with dlq_reconcile or dlq_set_effect."
                    : psprintf("Use dlq_correct and dlq_replay instead, or undo it first: SELECT "
                               "* FROM dlq_replay('%s', 'why', action => 'compensate', steps => "
                               "ARRAY[%s]);",
                               id, quote_literal_cstr(effect->step)),
                "a new job could repeat step \"%s\" of job %s, whose effect is %s", effect->step,
                id, effect_state_name(effect->state));
    }
    if (key != NULL && is_key_taken(queue, key))
        refuse(ERRCODE_DLQ_CONFLICT,
               "A new intent needs a new key. To keep this one, use dlq_correct and dlq_replay.",
               "that key already belongs to a job in queue \"%s\"", queue->name);
}

static Jsonb *
headers_caused_by(const Job *job)
{
    return patch_apply(job->headers, json_pair("causation_id", uuid_print(&job->job_id)));
}

pg_uuid_t
correct_reissue(Case *kase, const Queue *queue, Jsonb *payload, text *key, const char *reason)
{
    Job *job = &kase->job;
    Message message = {
        .payload = payload,
        .key = key,
        .headers = headers_caused_by(job),
        .priority = job->priority,
        .ordering_key = job->ordering_key,
        .has_version = job->version != NO_VERSION, /* so that it cannot overwrite newer state */
        .version = job->version,
        .replaces = job,
    };

    kase->reissued_as = enqueue_one(queue, &message);
    ruling_close(kase, queue, VERDICT_NO_EFFECT, reason);
    return kase->reissued_as;
}
