/* dlq_inspect and dlq_reveal. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/json.h"

#include "api/args.h"
#include "api/case_args.h"
#include "base/json.h"
#include "policy/mask.h"
#include "store/audit.h"
#include "store/query.h"

/* The views do the masking, so this shows what they would. */
static const char *const inspect_query =
    "SELECT coalesce((SELECT to_jsonb(c) - 'summary' FROM dlq.cases c WHERE job_id = $1),"
    "                (SELECT to_jsonb(j) FROM dlq.jobs j WHERE job_id = $1 LIMIT 1))"
    " || $2 || jsonb_build_object("
    "  'effects', (SELECT coalesce(jsonb_agg(to_jsonb(r) - 'job_id' - 'queue'), '[]')"
    "              FROM dlq.effects r WHERE job_id = $1),"
    "  'attempts', (SELECT coalesce(jsonb_agg(jsonb_strip_nulls(to_jsonb(r)) - 'job_id' - 'queue'"
    "                                         ORDER BY started_at), '[]')"
    "               FROM dlq.attempts r WHERE job_id = $1),"
    "  'corrections', (SELECT coalesce(jsonb_agg(to_jsonb(r) - '{job_id,queue,payload}'::text[]"
    "                                            ORDER BY version), '[]')"
    "                  FROM dlq.corrections r WHERE job_id = $1),"
    "  'replays', (SELECT coalesce(jsonb_agg(jsonb_strip_nulls(to_jsonb(r)) - 'job_id' - 'queue'"
    "                                        ORDER BY replay_id), '[]')"
    "              FROM dlq.replay_items r WHERE job_id = $1),"
    "  'audit', (SELECT coalesce(jsonb_agg(jsonb_strip_nulls(to_jsonb(r)) - 'job_id' - 'queue'"
    "                                      ORDER BY at), '[]')"
    "            FROM dlq.audit_log r WHERE job_id = $1))";

static Jsonb *
masked_message(const CaseCall *call)
{
    const Job *job = &call->kase.job;
    Jsonb *original = job_payload(job);
    Jsonb *corrected = call->place == PLACE_QUARANTINE && job->payload_version != 0
                           ? cases_payload(&call->kase, job->payload_version)
                           : NULL;
    Masker *masker = masker_create(call->queue);
    JsonBuilder message = {0};

    masker_learn(masker, original);
    masker_learn(masker, corrected);
    masker_learn(masker, job->headers);
    json_open_object(&message, NULL);
    json_put_json(&message, "payload", masker_json(masker, NULL, original));
    json_put_json(&message, "corrected_payload", masker_json(masker, NULL, corrected));
    json_put_json(&message, "headers", masker_json(masker, NULL, job->headers));
    json_close_object(&message);
    return json_finish(&message);
}

PG_FUNCTION_INFO_V1(dlq_inspect);
Datum
dlq_inspect(PG_FUNCTION_ARGS)
{
    CaseCall call;

    case_args_find(&call, case_args_id(fcinfo), POWER_READ);

    Rows rows = query(inspect_query, "uj", &call.kase.job.job_id, masked_message(&call));
    NullableDatum file = rows_cell(&rows, 0, 0);

    fcinfo->isnull = file.isnull; /* it was removed just now */
    return file.value;
}

static char *
quoted(const char *string)
{
    StringInfoData out;

    initStringInfo(&out);
    escape_json(&out, string);
    return out.data;
}

CASE_FUNCTION(reveal)
{
    CaseCall call;

    case_args_find(&call, case_args_id(fcinfo), POWER_REVEAL);
    case_args_reason(&call, args_reason(fcinfo, 1), NULL);
    if (call.kase.erased)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               psprintf("See who erased it, and why: SELECT dlq_inspect('%s');", call.id),
               "job %s was erased", call.id);
    case_args_audit(&call, "reveal", NULL);

    /* A rollback takes the audit row away, but not what the caller has seen. */
    ereport(LOG, errmsg("dlq: role %s revealed job %s of queue %s: %s", quoted(audit_actor()),
                        call.id, quoted(call.queue->name), quoted(call.reason)));
    PG_RETURN_JSONB_P(job_payload(&call.kase.job));
}
