/* SQL wrappers for src/policy. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/json.h"
#include "policy/backoff.h"
#include "policy/classify.h"
#include "policy/cron.h"
#include "policy/mask.h"
#include "policy/match.h"
#include "policy/patch.h"
#include "policy/signature.h"
#include "prop.h"

PROP_FUNCTION(prop_class)
{
    ErrorClass error_class = class_parse(prop_text(fcinfo, 0));

    return prop_return_text(fcinfo, psprintf("%s%s%s", class_name(error_class),
                                             class_is_retried(error_class) ? ", retried" : "",
                                             class_leaves_doubt(error_class) ? ", doubt" : ""));
}

PROP_FUNCTION(prop_classify_sqlstate)
{
    const char *c = prop_text(fcinfo, 0);

    return prop_return_text(
        fcinfo, class_name(classify_sqlstate(MAKE_SQLSTATE(c[0], c[1], c[2], c[3], c[4]))));
}

PROP_FUNCTION(prop_classify_http)
{
    return prop_return_text(fcinfo,
                            class_name(classify_http(PG_GETARG_INT32(0), PG_GETARG_BOOL(1))));
}

PROP_FUNCTION(prop_http_is_unknown)
{
    PG_RETURN_BOOL(classify_http_is_unknown(PG_GETARG_INT32(0), PG_GETARG_BOOL(1)));
}

static Failure
read_failure(Jsonb *source)
{
    return (Failure){.error_class = class_parse(json_get_text(source, "class")),
                     .code = json_get_text(source, "code"),
                     .other_code = json_get_text(source, "other"),
                     .version = json_get_text(source, "version")};
}

PROP_FUNCTION(prop_apply_rules)
{
    Failure failure = read_failure(PG_GETARG_JSONB_P(1));
    const ErrorRule *rule = classify_apply_rules(prop_queue(fcinfo, 0), &failure);
    const char *name = class_name(failure.error_class);

    if (rule == NULL)
        return prop_return_text(fcinfo, name);
    return prop_return_text(fcinfo, rule->is_success
                                        ? "success"
                                        : psprintf("%s, %d attempts", name, rule->max_attempts));
}

PROP_FUNCTION(prop_backoff)
{
    RetryPolicy policy = {.backoff = PG_GETARG_INT64(0),
                          .backoff_factor = PG_GETARG_FLOAT8(1),
                          .max_backoff = PG_GETARG_INT64(2),
                          .jitter = PG_GETARG_FLOAT8(3)};

    PG_RETURN_INT64(backoff_delay(&policy, PG_GETARG_INT32(4), PG_GETARG_FLOAT8(5)));
}

PROP_FUNCTION(prop_mask_text)
{
    return prop_return_text(
        fcinfo, mask_text(prop_queue(fcinfo, 2), prop_json(fcinfo, 1), prop_text(fcinfo, 0)));
}

PROP_FUNCTION(prop_mask_json)
{
    return prop_return_json(
        fcinfo, mask_json(prop_queue(fcinfo, 2), prop_json(fcinfo, 1), prop_json(fcinfo, 0)));
}

PROP_FUNCTION(prop_pattern)
{
    return prop_return_text(fcinfo, signature_pattern(prop_text(fcinfo, 0)));
}

/* One object describes the queue, the step and the failure. */
PROP_FUNCTION(prop_signature)
{
    Failure failure = read_failure(PG_GETARG_JSONB_P(0));

    return prop_return_text(
        fcinfo, signature_of(prop_queue(fcinfo, 0)->steps, &failure, prop_text(fcinfo, 1)));
}

PROP_FUNCTION(prop_match)
{
    JsonBuilder result = {0};
    Jsonb *evidence;
    Finding finding = match_records(prop_queue(fcinfo, 0)->steps, prop_json(fcinfo, 1),
                                    prop_json(fcinfo, 2), &evidence);

    json_open_array(&result, NULL);
    json_put_text(&result, NULL, finding_name(finding));
    json_put_json(&result, NULL, evidence);
    json_close_array(&result);
    return prop_return_json(fcinfo, json_finish(&result));
}

PROP_FUNCTION(prop_match_check)
{
    match_check(prop_json(fcinfo, 0));
    PG_RETURN_BOOL(true);
}

PROP_FUNCTION(prop_match_differs)
{
    PG_RETURN_BOOL(
        match_differs(prop_queue(fcinfo, 0)->steps, prop_json(fcinfo, 1), prop_json(fcinfo, 2)));
}

PROP_FUNCTION(prop_patch_apply)
{
    return prop_return_json(fcinfo, patch_apply(prop_json(fcinfo, 0), prop_json(fcinfo, 1)));
}

PROP_FUNCTION(prop_patch_diff)
{
    return prop_return_json(
        fcinfo, patch_diff(prop_queue(fcinfo, 2), prop_json(fcinfo, 0), prop_json(fcinfo, 1)));
}

PROP_FUNCTION(prop_cron_next)
{
    PG_RETURN_TIMESTAMPTZ(cron_next(cron_parse(prop_text(fcinfo, 0)),
                                    pg_tzset(prop_text(fcinfo, 2)), PG_GETARG_TIMESTAMPTZ(1)));
}
