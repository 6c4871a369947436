/* Turns what a transfer saw into an outcome. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/jsonpath.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "call/http_internal.h"
#include "policy/classify.h"
#include "policy/form.h"

/* More than is stored, so that masking sees whole what the final cut will split. */
#define MAX_DETAIL_BYTES (2 * MAX_ERROR_BYTES)
#define MAX_CODE_BYTES 128

/* What could be read of a body, without the secrets. Each is NULL if that much could not be. */
typedef struct Reading
{
    const HttpCall *call;
    char *text;
    Jsonb *json;
    char *code;
    Jsonb *records;
} Reading;

static bool
is_success(const HttpReply *reply)
{
    return reply->status / 100 == 2;
}

static char *
clip(const char *string, int limit)
{
    if (string == NULL || *string == '\0')
        return NULL;
    return pnstrdup(string, pg_mbcliplen(string, (int) strlen(string), limit));
}

/* The reply must have a structure that the path fits: {"error": 1} does not say "no records". */
static void
require_fit(Jsonb *json, const char *source)
{
    JsonPath *path = DatumGetJsonPathP(DirectFunctionCall1(jsonpath_in, CStringGetDatum(source)));

    path->header &= ~JSONPATH_LAX;
    DirectFunctionCall4(jsonb_path_query_array, JsonbPGetDatum(json), PointerGetDatum(path),
                        JsonbPGetDatum(json_empty_object()), BoolGetDatum(false));
}

static Jsonb *
pick_records(Jsonb *json, const char *path)
{
    Jsonb *records = json;

    if (path != NULL)
    {
        require_fit(json, path);
        records = json_path_all(json, path);
        /* $.data, for $.data[*]: an empty list must not count as one record. */
        if (JB_ROOT_COUNT(records) == 1 && json_is_array(json_element(records, 0)))
            records = json_element(records, 0);
    }
    return json_is_array(records) ? records : NULL;
}

/* Raises where the body stops making sense, and leaves what was read until then. */
static void
read_body(void *arg)
{
    Reading *reading = arg;
    const HttpCall *call = reading->call;
    const HttpReply *reply = &call->reply;
    char *bytes = http_body_read(&reply->body);
    int valid = pg_encoding_verifymbstr(PG_UTF8, bytes, (int) reply->body.length);
    char *source = pg_any_to_server(pnstrdup(bytes, valid), valid, PG_UTF8);
    char first = source[strspn(source, " \t\r\n")];

    if (!is_success(reply))
        reading->text = http_scrub_text(call->secrets, source);
    if (reply->error != CURLE_OK || (size_t) valid < reply->body.length || first == '\0' ||
        strchr("{[\"-0123456789tfn", first) == NULL)
        return;

    reading->json = http_scrub_json(call->secrets, source);
    if (!is_success(reply))
    {
        /* Parsing undoes whatever escapes might hide a secret. */
        reading->text = json_print(reading->json);
        Jsonb *code =
            call->error_code_path ? json_path_first(reading->json, call->error_code_path) : NULL;
        JsonbValue scalar;
        if (code != NULL && JsonbExtractScalar(&code->root, &scalar))
            reading->code = form_text(&scalar);
    }
    else if (call->action == ACTION_PROBE)
        reading->records = pick_records(reading->json, call->probe_path);
}

/* libcurl may quote the server, in any encoding. */
static void
read_error_text(void *arg)
{
    Reading *reading = arg;
    char *detail = pstrdup(reading->call->reply.error_text);

    for (char *c = detail; *c; c++)
        if (IS_HIGHBIT_SET(*c))
            *c = '?';
    reading->text = http_scrub_text(reading->call->secrets, detail);
}

static Jsonb *
copy_json(const Jsonb *value)
{
    return value != NULL ? memcpy(palloc(VARSIZE(value)), value, VARSIZE(value)) : NULL;
}

static Reading
read_reply(const HttpCall *call)
{
    Reading found = {.call = call};

    if (call->reply.status != 0 && call->reply.body.length == 0)
        return found;

    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "dlq HTTP reply", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    http_try(call->reply.status != 0 ? read_body : read_error_text, &found);
    MemoryContextSwitchTo(caller);

    Reading kept = {.text = clip(found.text, MAX_DETAIL_BYTES),
                    .json = call->action != ACTION_PROBE ? copy_json(found.json) : NULL,
                    .code = clip(found.code, MAX_CODE_BYTES),
                    .records = copy_json(found.records)};
    MemoryContextDelete(scratch);
    return kept;
}

static Failure
transport_failure(const HttpCall *call, const Reading *reading)
{
    const HttpReply *reply = &call->reply;
    Failure failure = {.error_class = CLASS_TRANSPORT, .effect_unknown = reply->sent};

    if (!reply->sent && *reply->refused_address &&
        (!reply->address_tried || reply->error == CURLE_ABORTED_BY_CALLBACK))
    {
        failure.error_class = CLASS_AUTHORIZATION;
        failure.message =
            "the destination's address is not public, and not in dlq.allowed_networks";
        failure.detail = psprintf("To allow it, add %s to dlq.allowed_networks and reload.",
                                  reply->refused_address);
    }
    else if (reply->error == CURLE_OPERATION_TIMEDOUT)
    {
        failure.error_class = CLASS_TIMEOUT;
        failure.message =
            reply->sent ? "no reply came in time" : "the call could not be sent in time";
    }
    else if (reply->hung_up || reply->error == CURLE_GOT_NOTHING || reply->error == CURLE_OK)
        failure.message = "the destination closed the connection without a reply";
    else
    {
        failure.message = psprintf("the call failed: %s", curl_easy_strerror(reply->error));
        failure.detail = reading->text;
    }
    return failure;
}

static Failure
status_failure(const HttpCall *call, const Reading *reading)
{
    const HttpReply *reply = &call->reply;
    char *status = psprintf("%d", reply->status);

    return (Failure){
        .error_class = classify_http(reply->status, call->idempotent),
        .code = reading->code != NULL ? reading->code : status,
        .other_code = reading->code != NULL ? status : NULL,
        .message = psprintf("the destination answered HTTP %s%s", status,
                            reply->status / 100 == 3 ? ", and redirects are not followed" : ""),
        .detail = reading->text,
        .retry_after = reply->retry_after,
        .effect_unknown = classify_http_is_unknown(reply->status, reply->has_retry_after),
    };
}

/* For a probe that got a 2xx, but no records. */
static Failure
probe_failure(const HttpCall *call, const Reading *reading)
{
    Failure failure = {.error_class = CLASS_FORMAT};

    if (call->reply.cut)
    {
        failure.message = psprintf("the probe's reply is larger than %zu bytes", MAX_REPLY_BYTES);
        failure.detail = "Make probe_url ask for this job's records alone.";
    }
    else if (call->reply.error != CURLE_OK)
        failure = transport_failure(call, reading);
    else
    {
        failure.message = call->probe_path != NULL
                              ? "the probe's reply is not JSON with records at probe_path"
                              : "the probe's reply is not a JSON array of records";
        failure.detail = "Say where the records are, as in probe_path => '$.data[*]'.";
    }
    return failure;
}

/* Once a status has come, it decides: a body that breaks off cannot take a 2xx back. */
void
http_outcome(HttpCall *call, Outcome *outcome)
{
    const HttpReply *reply = &call->reply;
    bool probe = call->action == ACTION_PROBE;
    Reading reading = read_reply(call);

    *outcome = (Outcome){0};
    if (probe && call->probe_404 && reply->status == 404)
        outcome->result = json_parse("[]");
    else if (reply->status == 0)
        outcome->failure = transport_failure(call, &reading);
    else if (!is_success(reply))
        outcome->failure = status_failure(call, &reading);
    else if (probe && reading.records == NULL)
        outcome->failure = probe_failure(call, &reading);
    else
        outcome->result = probe ? reading.records : reading.json;

    outcome->failed = outcome->failure.message != NULL;
    if (outcome->failed)
        outcome->failure.destination = pstrdup(call->request.origin);
    if (probe)
        outcome->failure.effect_unknown = false;
}
