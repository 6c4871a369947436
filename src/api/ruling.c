/* dlq_hold, dlq_release, dlq_resolve, dlq_set_effect and dlq_mark_fixed. */
#include "postgres.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "api/case_args.h"
#include "api/define.h"
#include "base/json.h"
#include "engine/enqueue.h"
#include "engine/ruling.h"
#include "policy/mask.h"
#include "store/audit.h"
#include "store/config.h"

static void
open_with_reason(CaseCall *call, FunctionCallInfo fcinfo, int reason_at, Jsonb *extra)
{
    case_args_open(call, case_args_id(fcinfo), POWER_CORRECT);
    case_args_reason(call, args_reason(fcinfo, reason_at), extra);
}

static void
put_time(JsonBuilder *builder, const char *key, TimestampTz time)
{
    json_put_text(builder, key, time != 0 ? pstrdup(timestamptz_to_str(time)) : NULL);
}

CASE_FUNCTION(hold)
{
    TimestampTz until = PG_ARGISNULL(2) ? DT_NOEND : PG_GETARG_TIMESTAMPTZ(2);
    const char *contact = args_string(fcinfo, 3);
    JsonBuilder detail = {0};
    CaseCall call;

    open_with_reason(&call, fcinfo, 1, NULL);
    if (until <= GetCurrentTransactionStartTimestamp())
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Give a later time, as in until => now() + '1 day', or end a hold with dlq_release.",
               "until is not in the future");
    if (contact != NULL && strlen(contact) > MAX_KEY_BYTES)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Name a person or a team, and explain in reason.",
               "contact is longer than %d bytes", MAX_KEY_BYTES);
    ruling_hold(&call.kase, until != DT_NOEND ? until : 0, contact);

    json_open_object(&detail, NULL);
    put_time(&detail, "until", call.kase.held_until);
    json_put_text(&detail, "contact", contact);
    json_close_object(&detail);
    case_args_audit(&call, "hold", json_finish(&detail));
    PG_RETURN_VOID();
}

CASE_FUNCTION(release)
{
    CaseCall call;

    open_with_reason(&call, fcinfo, 1, NULL);
    if (ruling_release(&call.kase))
        case_args_audit(&call, "release", NULL);
    PG_RETURN_VOID();
}

CASE_FUNCTION(resolve)
{
    CaseCall call;

    open_with_reason(&call, fcinfo, 1, NULL);
    ruling_close(&call.kase, call.queue, VERDICT_RESOLVED, call.reason);
    case_args_audit(&call, "resolve", NULL);
    PG_RETURN_VOID();
}

CASE_FUNCTION(set_effect)
{
    Jsonb *result = args_json(fcinfo, 4);
    JsonBuilder detail = {0};
    CaseCall call;

    open_with_reason(&call, fcinfo, 3, result);

    const char *step = args_required_string(fcinfo, 1, "step");
    const char *state = case_args_word(fcinfo, 2, "state");
    bool happened = strcmp(state, "done") == 0;

    if (!happened && strcmp(state, "absent") != 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Write 'done' if the destination has the effect, or 'absent' if it has not.",
               "state must be 'done' or 'absent'");
    if (!happened && result != NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Leave result out, or write 'done'.",
               "an absent effect has no result");
    enqueue_check_size("result", result, MAX_PAYLOAD_BYTES);

    /* A step that has been dropped may still have an effect in doubt. */
    if (job_effect(&call.kase.job, step) == NULL)
        define_require_step(call.queue, step);
    case_args_refuse_masked(&call, "result", result);
    ruling_set_effect(&call.kase, call.queue, step, happened, result);

    json_open_object(&detail, NULL);
    json_put_text(&detail, "step", step);
    json_put_text(&detail, "state", state);
    json_close_object(&detail);
    case_args_audit(&call, "set_effect", json_finish(&detail));
    PG_RETURN_VOID();
}

CASE_FUNCTION(mark_fixed)
{
    const char *signature = case_args_word(fcinfo, 0, "signature");
    Cause cause;

    case_args_cause(signature, POWER_CORRECT, ACCESS_READ, &cause);

    const char *reason = args_reason(fcinfo, 1);
    TimestampTz now = GetCurrentTransactionStartTimestamp();
    TimestampTz effective_at = PG_ARGISNULL(3) ? now : PG_GETARG_TIMESTAMPTZ(3);
    const Queue *queue = case_args_cause(signature, POWER_CORRECT, ACCESS_LOCK, &cause);
    JsonBuilder detail = {0};

    if (TIMESTAMP_NOT_FINITE(effective_at))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Give the time of the fix, or leave it out for now.", "effective_at is infinite");

    TimestampTz fixed_at = effective_at != 0 ? effective_at : 1;
    const char *version = mask_text(queue, NULL, args_string(fcinfo, 2));

    /* Called for each row of dlq.dead_letters, it records the fix once. */
    if (cause.fixed_at == fixed_at && cause.recurred_at == 0 &&
        (version == NULL ||
         (cause.fixed_version != NULL && strcmp(version, cause.fixed_version) == 0)))
        PG_RETURN_VOID();
    cause.fixed_at = fixed_at;
    cause.fixed_version = version;
    cause.recurred_at = 0;
    table_update(&cause_table, &cause);

    json_open_object(&detail, NULL);
    json_put_text(&detail, "signature", signature);
    json_put_text(&detail, "version", cause.fixed_version);
    put_time(&detail, "effective_at", cause.fixed_at);
    json_close_object(&detail);
    audit_write("mark_fixed", queue, NULL, 0, reason, json_finish(&detail));
    PG_RETURN_VOID();
}
