/* Templates for URLs, header values and bodies. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/json.h"

#include "base/json.h"
#include "base/uuid.h"
#include "policy/ascii.h"
#include "policy/form.h"
#include "policy/template.h"

#define SYNTAX_HINT                                                                                \
    "Write {effect_key}, {key}, {job_id}, {$.path}, {results.step.field} or {secret.name}. For a " \
    "brace itself, write {{ or }}."
#define PATH_HINT "Write a jsonpath such as $.data[0].id, with odd names in quotes: $.\"order-id\"."
#define VALUE_HINT "Mend the payload with dlq_correct, or the template with dlq_define_step."

/* What the author of a URL may write unescaped. */
#define URL_PUNCTUATION "!$%&'()*+,/:;=?@[]"

typedef enum Source
{
    FROM_NOWHERE,
    FROM_EFFECT_KEY,
    FROM_KEY,
    FROM_JOB_ID,
    FROM_PAYLOAD,
    FROM_RESULTS,
    FROM_SECRET
} Source;

typedef struct Placeholder
{
    Source source;
    char *name;      /* what stands between the braces */
    char *argument;  /* a jsonpath, or a secret's name */
    const char *end; /* past the closing brace; NULL if there is none */
} Placeholder;

/* A jsonpath may hold braces of its own, quoted or paired. */
static const char *
closing_brace(const char *open)
{
    bool quoted = false;
    int depth = 0;

    for (const char *c = open; *c; c++)
    {
        if (quoted && *c == '\\' && c[1] != '\0')
            c++;
        else if (*c == '"')
            quoted = !quoted;
        else if (!quoted && *c == '{')
            depth++;
        else if (!quoted && *c == '}' && --depth == 0)
            return c;
    }
    return NULL;
}

static char *
after_word(char *name, const char *word)
{
    size_t length = strlen(word);
    return pg_strncasecmp(name, word, length) == 0 && name[length] != '\0' ? name + length : NULL;
}

/* step.field as a jsonpath. The step is quoted, as its name need not be an identifier. */
static char *
results_path(const char *reference)
{
    size_t step_length = *reference == '"' ? 0 : strcspn(reference, ".[");
    StringInfoData path;

    initStringInfo(&path);
    appendStringInfoString(&path, "$.");
    if (step_length > 0)
        escape_json(&path, pnstrdup(reference, step_length));
    appendStringInfoString(&path, reference + step_length);
    return path.data;
}

static Placeholder
read_placeholder(const char *open)
{
    const char *close = closing_brace(open);

    if (close == NULL)
        return (Placeholder){.source = FROM_NOWHERE};

    Placeholder found = {.end = close + 1};
    const char *start = open + 1;
    while (ascii_is_space(*start))
        start++;
    while (close > start && ascii_is_space(close[-1]))
        close--;
    found.name = pnstrdup(start, close - start);

    if (*found.name == '$')
    {
        found.source = FROM_PAYLOAD;
        found.argument = found.name;
    }
    else if (pg_strcasecmp(found.name, "effect_key") == 0)
        found.source = FROM_EFFECT_KEY;
    else if (pg_strcasecmp(found.name, "key") == 0)
        found.source = FROM_KEY;
    else if (pg_strcasecmp(found.name, "job_id") == 0)
        found.source = FROM_JOB_ID;
    else if ((found.argument = after_word(found.name, "secret.")) != NULL)
        found.source = FROM_SECRET;
    else if ((found.argument = after_word(found.name, "results.")) != NULL)
    {
        found.source = FROM_RESULTS;
        found.argument = results_path(found.argument);
    }
    return found;
}

static void
check_placeholder(const Placeholder *placeholder)
{
    if (placeholder->end == NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, SYNTAX_HINT, "a template has a { with no }");
    if (placeholder->source == FROM_NOWHERE)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, SYNTAX_HINT, "{%s} is not a placeholder",
               placeholder->name);
}

static JsonbValue *
text_value(const char *string)
{
    JsonbValue *value = palloc(sizeof(JsonbValue));

    *value = json_string_value(string);
    return value;
}

static JsonbValue *
select_one(Jsonb *document, const Placeholder *placeholder)
{
    if (document == NULL)
        return NULL;

    Jsonb *found = json_path_all(document, placeholder->argument);
    if (JB_ROOT_COUNT(found) > 1)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, VALUE_HINT, "{%s} has more than one value",
               placeholder->name);
    return getIthJsonbValueFromContainer(&found->root, 0);
}

static JsonbValue *
look_up(const Placeholder *placeholder, const TemplateValues *values)
{
    const Intent *intent = values->intent;

    switch (placeholder->source)
    {
        case FROM_EFFECT_KEY:
            return text_value(uuid_print(&intent->effect_key));
        case FROM_KEY:
            return intent->key != NULL ? text_value(text_to_cstring(intent->key)) : NULL;
        case FROM_JOB_ID:
            return text_value(uuid_print(&intent->job_id));
        case FROM_PAYLOAD:
            return select_one(intent->payload, placeholder);
        case FROM_RESULTS:
            return select_one(intent->results, placeholder);
        case FROM_SECRET:
            return text_value(values->secret(placeholder->argument, values->arg));
        case FROM_NOWHERE:
            break;
    }
    return NULL;
}

static JsonbValue *
value_of(const Placeholder *placeholder, const TemplateValues *values, bool null_ok)
{
    check_placeholder(placeholder);
    if (values == NULL)
    {
        if (placeholder->source == FROM_PAYLOAD || placeholder->source == FROM_RESULTS)
            json_path_check(placeholder->argument, PATH_HINT);
        return text_value("x");
    }

    JsonbValue *value = look_up(placeholder, values);
    if (value == NULL || (value->type == jbvNull && !null_ok))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, VALUE_HINT, "{%s} has no value", placeholder->name);
    return value;
}

/* Some servers decode %2F before they resolve dots, so escaping alone does not do. */
static bool
changes_path(const char *value)
{
    if (value[strspn(value, "/\\")] == '\0')
        return true;
    while (*value)
    {
        size_t length = strcspn(value, "/\\");

        if ((length == 1 || length == 2) && strspn(value, ".") == length)
            return true;
        value += Max(length, 1);
    }
    return false;
}

static bool
has_control(const char *string)
{
    for (const char *c = string; *c; c++)
        if (((uint8) *c < ' ' && *c != '\t') || *c == '\x7f')
            return true;
    return false;
}

static void
put_value(StringInfo out, TemplatePlace place, const Placeholder *placeholder, const char *value)
{
    if (place == PLACE_HEADER && has_control(value))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, VALUE_HINT,
               "{%s} has a line break or control character, which a header cannot hold",
               placeholder->name);
    if (place != PLACE_URL)
    {
        appendStringInfoString(out, value);
        return;
    }

    bool in_path = strchr(out->data, '?') == NULL;
    if (in_path && changes_path(value))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, VALUE_HINT,
               "{%s} is empty or has a dot segment, which would change the URL's path",
               placeholder->name);
    form_escape(out, value,
                in_path && placeholder->source == FROM_SECRET ? TEMPLATE_SECRET_IN_PATH : "");
}

static void
put_literal(StringInfo out, TemplatePlace place, const char *start, size_t length)
{
    char *literal = pnstrdup(start, length);

    if (place != PLACE_TEXT && has_control(literal))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Write it on one line.",
               "a URL or header cannot hold a line break or control character");
    if (place != PLACE_URL)
        appendStringInfoString(out, literal);
    else if (strchr(literal, '#') != NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Leave it out, or write %23 for the character.",
               "the part of a URL after # is never sent");
    else
        form_escape(out, literal, URL_PUNCTUATION);
}

/* {{key}} is far more often another template language's habit than a wish for the text {key}. */
static void
refuse_doubled(const char *open)
{
    Placeholder inner = read_placeholder(open + 1);

    if (inner.source != FROM_NOWHERE && *inner.end == '}')
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, psprintf("Write {%s}.", inner.name),
               "a placeholder takes single braces");
}

char *
template_render(const char *source, TemplatePlace place, const TemplateValues *values)
{
    StringInfoData out;

    initStringInfo(&out);
    while (*source)
    {
        size_t plain = strcspn(source, "{}");

        if (plain > 0)
        {
            put_literal(&out, place, source, plain);
            source += plain;
        }
        else if (source[1] == source[0])
        {
            if (values == NULL && source[0] == '{' && source[2] != '{')
                refuse_doubled(source);
            put_literal(&out, place, source, 1);
            source += 2;
        }
        else if (*source == '{')
        {
            Placeholder placeholder = read_placeholder(source);
            put_value(&out, place, &placeholder, form_text(value_of(&placeholder, values, false)));
            source = placeholder.end;
        }
        else
            refuse(ERRCODE_INVALID_PARAMETER_VALUE, SYNTAX_HINT, "a template has a } with no {");
    }
    return out.data;
}

static JsonbValue *
render_string(const char *source, const TemplateValues *values)
{
    if (source[0] == '{' && source[1] != '{')
    {
        Placeholder placeholder = read_placeholder(source);

        if (placeholder.end != NULL && *placeholder.end == '\0')
            return value_of(&placeholder, values, true);
    }
    return text_value(template_render(source, PLACE_TEXT, values));
}

Jsonb *
template_render_json(Jsonb *source, const TemplateValues *values)
{
    JsonbIteratorToken token;
    JsonbValue item;
    JsonBuilder builder = {0};

    if (JsonbExtractScalar(&source->root, &item))
        return item.type == jbvString ? JsonbValueToJsonb(render_string(form_text(&item), values))
                                      : source;

    JsonbIterator *iterator = JsonbIteratorInit(&source->root);
    while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
    {
        JsonbValue *value = token < WJB_BEGIN_ARRAY ? &item : NULL;

        if ((token == WJB_VALUE || token == WJB_ELEM) && item.type == jbvString)
            value = render_string(form_text(&item), values);
        builder.last = pushJsonbValue(&builder.state, token, value);
    }
    return json_finish(&builder);
}
