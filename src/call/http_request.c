/* Turns an intent into a request. The current context is scratch; the call gets copies. */
#include "postgres.h"

#include <time.h>

#include "mb/pg_wchar.h"

#include "base/json.h"
#include "base/string_list.h"
#include "base/uuid.h"
#include "call/http_internal.h"
#include "policy/form.h"
#include "policy/template.h"

/* A secret that a request does not use is looked for in the reply only if it is this long. */
#define DISTINCT_SECRET_BYTES 8

/* No version of libcurl asks before it sends a body of this size. */
#define SMALL_REQUEST_BYTES 1024

#define MAX_SWELLING_NUMBERS 100

#define TRACEPARENT_SHAPE "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx"

typedef struct Draft
{
    HttpCall *call;
    const Intent *intent;
    TemplateValues values;
    struct curl_slist **header_end;
    List *own_headers; /* of char *: the names that the step gave */
} Draft;

static char *
keep(const Draft *draft, const char *string)
{
    return string != NULL ? MemoryContextStrdup(draft->call->memory, string) : NULL;
}

static char *
to_utf8(const char *string)
{
    return pg_server_to_any(string, (int) strlen(string), PG_UTF8);
}

static void
watch_secret(const Draft *draft, const char *value)
{
    HttpCall *call = draft->call;

    if (*value == '\0' || string_list_has(call->secrets, value, strcmp))
        return;

    MemoryContext scratch = MemoryContextSwitchTo(call->memory);
    call->secrets = lappend(call->secrets, pstrdup(value));
    MemoryContextSwitchTo(scratch);
}

static const char *
use_secret(const char *name, void *arg)
{
    const Draft *draft = arg;
    const Queue *queue = draft->intent->step->queue;
    const char *origin = draft->call->request.origin;
    ListCell *cell;

    foreach (cell, queue->secrets)
    {
        const Secret *secret = lfirst(cell);

        if (strcmp(secret->name, name) != 0)
            continue;
        if (!string_list_has(secret->origins, origin, strcmp))
            refuse(ERRCODE_INSUFFICIENT_PRIVILEGE,
                   "If the new destination may have it, set it again with dlq_set_secret.",
                   "secret \"%s\" was not set for %s: set it again", name, origin);
        watch_secret(draft, secret->value);
        return secret->value;
    }
    refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Set it with dlq_set_secret.",
           "secret \"%s\" is not set", name);
}

static void
add_line(Draft *draft, const char *name, const char *separator, const char *value)
{
    size_t size = strlen(name) + strlen(separator) + strlen(value) + 1;
    struct curl_slist *node = MemoryContextAlloc(draft->call->memory, sizeof(*node) + size);

    *node = (struct curl_slist){.data = (char *) (node + 1)};
    stpcpy(stpcpy(stpcpy(node->data, name), separator), value);
    *draft->header_end = node;
    draft->header_end = &node->next;
}

static void
add_header(Draft *draft, const char *name, const char *value)
{
    /* To libcurl, "Name:" removes a header and "Name;" sends an empty one. */
    bool empty = value[strspn(value, " \t")] == '\0';
    add_line(draft, name, empty ? ";" : ": ", empty ? "" : value);
}

static void
add_default_header(Draft *draft, const char *name, const char *value)
{
    if (!string_list_has(draft->own_headers, name, pg_strcasecmp))
        add_header(draft, name, value);
}

static void
add_step_headers(Draft *draft, Jsonb *headers)
{
    JsonbIterator *iterator = JsonbIteratorInit(&headers->root);
    JsonbValue item;

    JsonbIteratorNext(&iterator, &item, true);
    while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
    {
        char *name = form_text(&item);

        JsonbIteratorNext(&iterator, &item, true);
        /* Under the run's own key, a probe or an undo would be taken for a repeat of the run. */
        if (draft->intent->action != ACTION_RUN && pg_strcasecmp(name, "Idempotency-Key") == 0)
            continue;
        add_header(draft, name,
                   to_utf8(template_render(form_text(&item), PLACE_HEADER, &draft->values)));
        draft->own_headers = lappend(draft->own_headers, name);
    }
}

static void
add_trace_header(Draft *draft)
{
    const char *value = json_get_text(draft->intent->headers, "traceparent");

    if (value == NULL || strlen(value) != strlen(TRACEPARENT_SHAPE))
        return;
    for (size_t i = 0; value[i]; i++)
        if (strchr(TRACEPARENT_SHAPE[i] == '-' ? "-" : "0123456789abcdef", value[i]) == NULL)
            return;
    add_default_header(draft, "traceparent", value);
}

static void
add_effect_headers(Draft *draft)
{
    char *id = uuid_print(&draft->intent->effect_key);
    char *timestamp = psprintf(INT64_FORMAT, (int64) time(NULL));
    char *signatures = NULL;
    ListCell *cell;

    add_default_header(draft, "Idempotency-Key", id);
    add_header(draft, "webhook-id", id);
    add_header(draft, "webhook-timestamp", timestamp);
    foreach (cell, draft->intent->step->sign_with)
    {
        const char *name = lfirst(cell);
        char *one = http_sign(name, use_secret(name, draft), id, timestamp, &draft->call->request);

        signatures = signatures != NULL ? psprintf("%s %s", signatures, one) : one;
    }
    if (signatures != NULL)
        add_header(draft, "webhook-signature", signatures);
}

static void
add_body(Draft *draft, Jsonb *template)
{
    HttpRequest *request = &draft->call->request;
    bool form = draft->intent->step->form_encoded;
    Jsonb *body =
        template != NULL ? template_render_json(template, &draft->values) : draft->intent->payload;

    request->body = keep(draft, form ? form_encode(body) : to_utf8(json_print(body)));
    request->body_length = strlen(request->body);
    add_default_header(draft, "Content-Type",
                       form ? "application/x-www-form-urlencoded" : "application/json");
    /* libcurl would wait for "100 Continue" before a large body, and send it again on a 417. */
    if (request->body_length > SMALL_REQUEST_BYTES)
        add_line(draft, "Expect", ":", "");
}

static void
copy_reply_options(const Draft *draft)
{
    HttpCall *call = draft->call;
    const Step *step = draft->intent->step;
    ListCell *cell;

    call->action = draft->intent->action;
    call->idempotent = step->idempotent;
    call->probe_404 = step->probe_404;
    call->probe_path = keep(draft, step->probe_path);
    call->error_code_path = keep(draft, step->error_code_path);
    foreach (cell, step->queue->secrets)
    {
        const Secret *secret = lfirst(cell);

        if (strlen(secret->value) >= DISTINCT_SECRET_BYTES)
            watch_secret(draft, secret->value);
    }
}

static const char *
method_of(const Intent *intent)
{
    if (intent->action == ACTION_RUN)
        return http_method(intent->step);
    return intent->action == ACTION_PROBE ? "GET" : "POST";
}

/* The dispatcher serves every queue, and must not print gigabytes for one job. */
static void
check_numbers(Jsonb *value)
{
    if (json_count_swelling(value) > MAX_SWELLING_NUMBERS)
        refuse(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "Send such numbers as strings.",
               "the job holds more than %d numbers with hundreds of digits", MAX_SWELLING_NUMBERS);
}

void
http_build_request(HttpCall *call, const Intent *intent)
{
    const Step *step = intent->step;
    const Target *target = &step->targets[intent->action];
    HttpRequest *request = &call->request;
    Draft draft = {.call = call, .intent = intent, .header_end = &request->headers};

    draft.values = (TemplateValues){.intent = intent, .secret = use_secret, .arg = &draft};
    request->origin = keep(&draft, http_origin(target->url));
    request->method = method_of(intent);
    request->timeout = step->timeout;
    check_numbers(intent->payload);
    check_numbers(intent->results);

    char *rest = template_render(http_url_rest(target->url), PLACE_URL, &draft.values);
    request->url = keep(&draft, psprintf("%s%s", request->origin, rest));

    if (step->headers != NULL)
        add_step_headers(&draft, step->headers);
    if (strcmp(request->method, "GET") != 0)
        add_body(&draft, target->body);
    if (intent->action != ACTION_PROBE)
        add_effect_headers(&draft);
    add_trace_header(&draft);
    copy_reply_options(&draft);
}
