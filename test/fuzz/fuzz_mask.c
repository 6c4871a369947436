/* Input: a text, a key and a value of the payload, and a secret, with | between them. */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "base/json.h"
#include "fuzz.h"
#include "policy/mask.h"
#include "policy/signature.h"

#define ADDRESS "zq7zq7@example.com"

static Jsonb *
make_payload(const char *text, const char *key, const char *value)
{
    JsonBuilder builder = {0};

    json_open_object(&builder, NULL);
    json_put_text(&builder, "text", text);
    json_put_text(&builder, key, value);
    json_close_object(&builder);
    return json_finish(&builder);
}

static void
check_text(const Queue *queue, Jsonb *payload, const char *text)
{
    char *once = mask_text(queue, payload, text);
    char *pattern = signature_pattern(once);

    require(strlen(once) <= MAX_ERROR_BYTES);
    require(pg_verifymbstr(once, (int) strlen(once), true));
    require(strcmp(mask_text(queue, payload, once), once) == 0);
    require(strstr(once, " " ADDRESS " ") == NULL);
    require(pg_verifymbstr(pattern, (int) strlen(pattern), true));
}

void
fuzz_mask(const char *input)
{
    const char *text = fuzz_part(&input);
    const char *key = fuzz_part(&input);
    const char *value = fuzz_part(&input);
    Secret secret = {.value = fuzz_part(&input)};
    Queue queue = {.redact = list_make1("$.name"), .secrets = list_make1(&secret)};
    Jsonb *payload = make_payload(text, key, value);
    Jsonb *once = mask_json(&queue, payload, payload);

    require(json_equal(mask_json(&queue, payload, once), once));
    signature_pattern(text);
    check_text(NULL, NULL, text);
    check_text(&queue, payload, text);
    check_text(&queue, payload, psprintf("%s " ADDRESS " %s", text, value));

    /* Puts the cut inside the text. That is slow, so only a fifth part asks for it. */
    if (*input != '\0')
        check_text(&queue, payload, psprintf("%*s%s", MAX_ERROR_BYTES - 20, "", text));
}
