/* What the views call: which rows the caller may read, and masking. */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/args.h"
#include "api/define.h"
#include "api/rights.h"
#include "base/json.h"
#include "policy/mask.h"
#include "store/config.h"

PG_FUNCTION_INFO_V1(dlq_may_read);
PG_FUNCTION_INFO_V1(dlq_why_away);
PG_FUNCTION_INFO_V1(dlq_mask_json);
PG_FUNCTION_INFO_V1(dlq_mask_text);
PG_FUNCTION_INFO_V1(dlq_step_templates);

static int32
queue_id_argument(FunctionCallInfo fcinfo)
{
    return PG_ARGISNULL(0) ? 0 : PG_GETARG_INT32(0);
}

Datum
dlq_may_read(PG_FUNCTION_ARGS)
{
    PG_RETURN_BOOL(rights_has_by_id(queue_id_argument(fcinfo), POWER_READ));
}

Datum
dlq_why_away(PG_FUNCTION_ARGS)
{
    const Queue *queue = config_queue_by_id(PG_GETARG_INT32(0));

    if (queue == NULL || !queue_is_away(queue) || !rights_has(queue, POWER_READ))
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(cstring_to_text(
        queue->copied ? "this database is a copy" : "its jobs are being checked after a failover"));
}

/*
 * Anyone can call the maskers with a text of their own, and would learn whether it is a secret.
 * So they know only the queue's redact paths, and those only for its readers. What dlq itself
 * stores has had the secrets taken out already.
 */
static bool
masking_rules(FunctionCallInfo fcinfo, Queue *rules)
{
    int32 queue_id = queue_id_argument(fcinfo);

    if (PG_ARGISNULL(2) || (queue_id != 0 && !rights_has_by_id(queue_id, POWER_READ)))
        return false;

    const Queue *queue = config_queue_by_id(queue_id);
    *rules = (Queue){.redact = queue != NULL ? queue->redact : NIL};
    return true;
}

Datum
dlq_mask_json(PG_FUNCTION_ARGS)
{
    Queue rules;

    if (!masking_rules(fcinfo, &rules))
        PG_RETURN_NULL();

    /* Not args_json: a diff holds two payloads, so it may be larger than one. */
    PG_RETURN_JSONB_P(mask_json(&rules, args_json(fcinfo, 1), PG_GETARG_JSONB_P(2)));
}

Datum
dlq_mask_text(PG_FUNCTION_ARGS)
{
    Queue rules;

    if (!masking_rules(fcinfo, &rules))
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(
        cstring_to_text(mask_text(&rules, args_json(fcinfo, 1), args_string(fcinfo, 2))));
}

/* For dlq.steps. It takes no text of the caller's, so it can mask the queue's secrets too. */
Datum
dlq_step_templates(PG_FUNCTION_ARGS)
{
    const Step *step = PG_ARGISNULL(0) ? NULL : config_step(PG_GETARG_INT32(0));
    JsonBuilder shown = {0};

    if (step == NULL || !rights_has(step->queue, POWER_READ))
        PG_RETURN_NULL();

    const Queue secrets_only = {.secrets = step->queue->secrets};

    json_open_object(&shown, NULL);
    json_put_text(&shown, "url", step->targets[ACTION_RUN].url);
    json_put_json(&shown, "body", step->targets[ACTION_RUN].body);
    json_put_text(&shown, "probe_url", step->targets[ACTION_PROBE].url);
    json_put_text(&shown, "compensate_url", step->targets[ACTION_UNDO].url);
    json_put_json(&shown, "compensate_body", step->targets[ACTION_UNDO].body);
    json_put_json(&shown, "headers", define_hide_headers(step->headers));
    json_close_object(&shown);
    PG_RETURN_JSONB_P(mask_json(&secrets_only, NULL, json_finish(&shown)));
}
