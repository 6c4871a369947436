/* Reads and checks the HTTP options of a step. Messages never quote a URL: it may hold a token. */
#include "postgres.h"

#include "utils/formatting.h"

#include "base/json.h"
#include "base/string_list.h"
#include "call/http_internal.h"
#include "policy/ascii.h"
#include "policy/form.h"
#include "policy/template.h"

#define MAX_ORIGIN_BYTES 512

#define URL_HINT "Write a URL such as 'https://api.example.com/orders/{$.id}'."
#define HEADERS_HINT "Write headers => '{\"Authorization\": \"Bearer {secret.api_key}\"}'."
#define TOKEN_CHARACTERS                                                                           \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

static const char *const methods[] = {"POST", "PUT", "PATCH", "DELETE", "GET"};

/* These frame the request, pick its host, or are covered by the signature. */
static const char *const reserved_headers[] = {
    "Host",    "Content-Length", "Transfer-Encoding", "Expect",
    "Upgrade", "webhook-id",     "webhook-timestamp", "webhook-signature"};

static const char *
find_word(const char *const *words, size_t count, const char *word)
{
    for (size_t i = 0; i < count; i++)
        if (pg_strcasecmp(words[i], word) == 0)
            return words[i];
    return NULL;
}

const char *
http_method(const Step *step)
{
    if (step->method == NULL)
        return methods[0];

    const char *method = find_word(methods, lengthof(methods), ascii_trim(step->method));
    if (method == NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Use POST, PUT, PATCH, DELETE or GET.",
               "\"%s\" is not a method that a step can use", step->method);
    return method;
}

static size_t
origin_length(const char *url)
{
    if (pg_strncasecmp(url, "http://", 7) != 0 && pg_strncasecmp(url, "https://", 8) != 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, URL_HINT,
               "a URL must start with https:// or http://");

    const char *host = strchr(url, '/') + 2;
    return host - url + strcspn(host, "/?#");
}

char *
http_url_rest(const char *url_template)
{
    char *url = ascii_trim(url_template);
    return url + origin_length(url);
}

/* libcurl reads the origin, as it is libcurl that will connect to it. NULL if it is malformed. */
static char *
normal_origin(const char *origin)
{
    static char latest[MAX_ORIGIN_BYTES]; /* calls come in runs for one destination */
    static char normal[MAX_ORIGIN_BYTES];

    if (strcmp(origin, latest) == 0)
        return asc_tolower(normal, strlen(normal));

    char *parts[3] = {0};
    CURLU *url = curl_url();
    bool valid = url != NULL && curl_url_set(url, CURLUPART_URL, origin, 0) == CURLUE_OK &&
                 curl_url_get(url, CURLUPART_SCHEME, &parts[0], 0) == CURLUE_OK &&
                 curl_url_get(url, CURLUPART_HOST, &parts[1], 0) == CURLUE_OK &&
                 curl_url_get(url, CURLUPART_PORT, &parts[2], CURLU_DEFAULT_PORT) == CURLUE_OK &&
                 snprintf(normal, sizeof(normal), "%s://%s:%s", parts[0], parts[1], parts[2]) <
                     (int) sizeof(normal);

    for (size_t i = 0; i < lengthof(parts); i++)
        curl_free(parts[i]);
    curl_url_cleanup(url);
    strlcpy(latest, valid && strlen(origin) < sizeof(latest) ? origin : "", sizeof(latest));
    return valid ? asc_tolower(normal, strlen(normal)) : NULL;
}

char *
http_origin(const char *url_template)
{
    char *origin = ascii_trim(url_template);

    origin[origin_length(origin)] = '\0';
    if (strpbrk(origin, "{}") != NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, URL_HINT,
               "a placeholder cannot stand in a URL's host or port");
    if (strchr(origin, '@') != NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Store the credentials with dlq_set_secret, and write headers => "
               "'{\"Authorization\": \"Basic {secret.login}\"}'.",
               "a URL cannot hold a user name or password");
    for (const char *c = origin; *c; c++)
        if (IS_HIGHBIT_SET(*c) || *c == '%')
            refuse(ERRCODE_INVALID_PARAMETER_VALUE,
                   "Write an international name in its ASCII form, which starts with xn--.",
                   "a URL's host must be plain ASCII");

    char *normal = normal_origin(origin);
    if (normal == NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, URL_HINT, "a URL's host or port is not valid");
    return normal;
}

static void
check_header_name(const char *name, List *earlier)
{
    if (*name == '\0' || name[strspn(name, TOKEN_CHARACTERS)] != '\0')
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, HEADERS_HINT,
               "a header's name cannot be empty, or hold a space, colon or other separator");
    if (find_word(reserved_headers, lengthof(reserved_headers), name) != NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Leave it out of headers.",
               "header \"%s\" is set by dlq", name);
    if (string_list_has(earlier, name, pg_strcasecmp))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Keep one: letter case makes no difference.",
               "header \"%s\" is given twice", name);
}

static void
check_headers(Jsonb *headers)
{
    JsonbValue item;
    List *names = NIL;

    if (!JB_ROOT_IS_OBJECT(headers))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, HEADERS_HINT, "headers must be a JSON object");
    if (VARSIZE(headers) > MAX_HEADERS_BYTES)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Move the data to the body.",
               "headers are larger than %zu bytes", MAX_HEADERS_BYTES);

    JsonbIterator *iterator = JsonbIteratorInit(&headers->root);
    JsonbIteratorNext(&iterator, &item, true);
    while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
    {
        char *name = form_text(&item);

        check_header_name(name, names);
        names = lappend(names, name);
        JsonbIteratorNext(&iterator, &item, true);
        if (item.type == jbvBinary || item.type == jbvNull)
            refuse(ERRCODE_INVALID_PARAMETER_VALUE, HEADERS_HINT,
                   "the value of header \"%s\" must be a string", name);
        template_render(form_text(&item), PLACE_HEADER, NULL);
    }
}

static void
check_target(const Step *step, const Target *target)
{
    if (target->url != NULL)
    {
        http_origin(target->url);
        template_render(http_url_rest(target->url), PLACE_URL, NULL);
    }
    if (target->body == NULL)
        return;

    Jsonb *sample = template_render_json(target->body, NULL);
    /* A lone placeholder may yet turn out to be an object. */
    if (step->form_encoded && !JB_ROOT_IS_SCALAR(sample))
        form_encode(sample);
}

void
http_check_step(const Step *step)
{
    for (int action = 0; action < ACTION_COUNT; action++)
        check_target(step, &step->targets[action]);
    if (strcmp(http_method(step), "GET") == 0 && step->targets[ACTION_RUN].body != NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Put the values in the URL and add reset => '{body}', or use another method.",
               "a GET has no body");
    if (step->headers != NULL)
        check_headers(step->headers);
    if (step->error_code_path != NULL)
        json_path_check(step->error_code_path, "Write error_code_path => '$.error.code'.");
    if (step->probe_path != NULL)
        json_path_check(step->probe_path, "Write probe_path => '$.data[*]'.");
}
