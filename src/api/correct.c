/* dlq_correct, dlq_withdraw_correction and dlq_reissue. */
#include "postgres.h"

#include "api/args.h"
#include "api/case_args.h"
#include "base/compat.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/uuid.h"
#include "engine/correct.h"
#include "policy/patch.h"
#include "store/audit.h"
#include "store/config.h"

/* The audit log outlives an erasure, so it names the version and none of its values. */
static Jsonb *
version_detail(int32 version)
{
    JsonBuilder detail = {0};

    json_open_object(&detail, NULL);
    json_put_int(&detail, "version", version);
    json_close_object(&detail);
    return json_finish(&detail);
}

CASE_FUNCTION(correct)
{
    Jsonb *patch = args_json(fcinfo, 2);
    Jsonb *payload = args_json(fcinfo, 3);
    CaseCall call;

    case_args_open(&call, case_args_id(fcinfo), POWER_CORRECT);
    if ((patch == NULL) == (payload == NULL))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Write patch => '{\"field\": \"new value\"}' to change some fields, or payload => "
               "to replace them all.",
               "a correction needs either a patch or a payload");
    if (patch != NULL && !JB_ROOT_IS_OBJECT(patch))
        refuse(
            ERRCODE_INVALID_PARAMETER_VALUE,
            "Write a merge patch, as in '{\"tax\": \"VAT\", \"drop_me\": null}', or give a whole "
            "payload with payload =>.",
            "patch must be a JSON object");
    case_args_refuse_masked(&call, patch != NULL ? "patch" : "payload",
                            patch != NULL ? patch : payload);
    if (patch != NULL)
        payload = patch_apply(cases_payload(&call.kase, call.kase.job.payload_version), patch);
    case_args_reason(&call, args_reason(fcinfo, 1), payload);

    Jsonb *diff = correct_payload(&call.kase, call.queue, payload, call.reason);
    int32 version = call.kase.job.payload_version;

    if (JB_ROOT_COUNT(diff) > 0)
        case_args_audit(&call, "correct", version_detail(version));
    result_begin(fcinfo);
    result_add(fcinfo, (Datum[]){Int32GetDatum(version), JsonbPGetDatum(diff)}, NULL);
    return (Datum) 0;
}

CASE_FUNCTION(withdraw_correction)
{
    CaseCall call;

    case_args_open(&call, case_args_id(fcinfo), POWER_CORRECT);
    case_args_reason(&call, args_reason(fcinfo, 1), NULL);

    int32 version = call.kase.job.payload_version;

    correct_withdraw(&call.kase, call.queue);
    case_args_audit(&call, "withdraw_correction", version_detail(version));
    PG_RETURN_VOID();
}

static pg_uuid_t
request_digest(Jsonb *payload, const text *key)
{
    pg_uuid_t fingerprint = digest_json(payload);

    digest_begin();
    digest_text((const char *) fingerprint.data, UUID_LEN);
    if (key != NULL)
        digest_text(VARDATA_ANY(key), VARSIZE_ANY_EXHDR(key));
    return digest_end();
}

/* The first login role asks, and the second approves by asking for exactly the same. */
static bool
is_seconded(CaseCall *call, Jsonb *payload, const text *key)
{
    Case *kase = &call->kase;
    pg_uuid_t digest = request_digest(payload, key);
    const char *actor = audit_actor();

    if (uuid_same(&kase->reissue_digest, &digest) && strcmp(kase->reissue_by, actor) != 0)
    {
        rights_require(call->queue, POWER_APPROVE);
        if (audit_touched_by(&kase->job.job_id, actor))
            refuse(ERRCODE_INSUFFICIENT_PRIVILEGE, "Have a third login role run this statement.",
                   "role \"%s\" corrected job %s or set its effects, so cannot approve its reissue",
                   actor, call->id);
        return true;
    }
    rights_require(call->queue, POWER_CORRECT);
    kase->reissue_digest = digest;
    kase->reissue_by = actor;
    cases_save(kase);
    case_args_audit(call, "request_reissue", NULL);
    ereport(WARNING,
            errmsg("job %s is not reissued yet: queue \"%s\" needs a second approver", call->id,
                   call->queue->name),
            errhint("Have another login role, with the power approve, call dlq_reissue with the "
                    "same payload and key."));
    return false;
}

/* Someone who may only approve can second a request, though not make one. */
static Power
power_to_reissue(const pg_uuid_t *job_id)
{
    Case kase;
    const Queue *queue = cases_get(job_id, ACCESS_READ, &kase) == FOUND_ROW
                             ? config_queue_by_id(kase.job.queue_id)
                             : NULL;

    return queue != NULL && queue->second_approver && rights_has(queue, POWER_APPROVE)
               ? POWER_APPROVE
               : POWER_CORRECT;
}

CASE_FUNCTION(reissue)
{
    const pg_uuid_t *job_id = case_args_id(fcinfo);
    text *key = args_text(fcinfo, 3);
    JsonBuilder detail = {0};
    CaseCall call;

    case_args_open(&call, job_id, power_to_reissue(job_id));

    Jsonb *payload = args_required_json(fcinfo, 2, "payload");

    case_args_refuse_masked(&call, "payload", payload);
    case_args_reason(&call, args_reason(fcinfo, 1), payload);
    call.queue = rights_pinned_queue(call.queue->name, power_to_reissue(job_id));
    correct_check_reissue(&call.kase, call.queue, payload, key);
    if (call.queue->second_approver && !is_seconded(&call, payload, key))
        PG_RETURN_NULL();

    pg_uuid_t *new_id = palloc(sizeof(pg_uuid_t));

    *new_id = correct_reissue(&call.kase, call.queue, payload, key, call.reason);
    json_open_object(&detail, NULL);
    json_put_text(&detail, "reissued_as", uuid_print(new_id));
    json_put_text(&detail, "requested_by", call.kase.reissue_by);
    json_close_object(&detail);
    case_args_audit(&call, "reissue", json_finish(&detail));
    PG_RETURN_UUID_P(new_id);
}
