/* Input: a template, then | and the text of every value that it can name. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "base/json.h"
#include "fuzz.h"
#include "policy/template.h"

static const char *
find_secret(const char *name, void *value)
{
    return value;
}

/* {"a": value, "b": {"a": value}} */
static Jsonb *
make_document(const char *value)
{
    JsonBuilder builder = {0};

    json_open_object(&builder, NULL);
    json_put_text(&builder, "a", value);
    json_open_object(&builder, "b");
    json_put_text(&builder, "a", value);
    json_close_object(&builder);
    json_close_object(&builder);
    return json_finish(&builder);
}

static char *
render(const char *source, TemplatePlace place, char *value)
{
    Jsonb *document = make_document(value);
    Intent intent = {.payload = document, .results = document, .key = cstring_to_text(value)};

    /* A secret may span a path's segments. */
    TemplateValues values = {&intent, find_secret, place == PLACE_URL ? "a?b" : value};

    template_render(source, place, NULL);
    if (place == PLACE_TEXT)
        template_render_json(make_document(source), &values);
    return template_render(source, place, &values);
}

static int
count_any(const char *text, const char *set)
{
    int count = 0;

    for (; (text = strpbrk(text, set)) != NULL; text++)
        count++;
    return count;
}

void
fuzz_template(const char *input)
{
    const char *source = fuzz_part(&input);
    char *value = fuzz_part(&input);
    TemplatePlace place = (TemplatePlace) (strlen(input) % 3);
    const char *result = render(source, place, value);

    /* A value adds no structure that the template lacks. */
    require(pg_verifymbstr(result, (int) strlen(result), true));
    if (place == PLACE_URL)
        require(count_any(result, "/?#&= \r\n") <= count_any(source, "/?#&= \r\n"));
    if (place == PLACE_HEADER)
        require(count_any(result, "\r\n") == 0);
}
