/*
 * Takes a queue's secrets out of a reply that repeats them. Unlike masking, this leaves all else
 * alone, as later steps and probes work with the result.
 */
#include "postgres.h"

#include "utils/json.h"

#include "base/json.h"
#include "base/string_list.h"
#include "call/http_internal.h"
#include "policy/ascii.h"
#include "policy/form.h"
#include "policy/mask.h"
#include "policy/template.h"

/* A result is later nested in other values, by code that recurses and must not fail. */
#define MAX_RESULT_DEPTH 100

static char *
replace_all(char *string, const char *secret)
{
    const char *found = strstr(string, secret);
    StringInfoData out;

    if (found == NULL)
        return string;

    const char *rest = string;
    initStringInfo(&out);
    for (; found != NULL; found = strstr(rest, secret))
    {
        appendBinaryStringInfo(&out, rest, (int) (found - rest));
        appendStringInfoString(&out, MASKED);
        rest = found + strlen(secret);
    }
    appendStringInfoString(&out, rest);
    return out.data;
}

static List *
add_spelling(List *spellings, char *spelling)
{
    return string_list_has(spellings, spelling, strcmp) ? spellings : lappend(spellings, spelling);
}

static List *
add_spellings(List *spellings, const char *secret)
{
    StringInfoData escaped;

    spellings = add_spelling(spellings, pstrdup(secret));

    /* As it goes out in a query or form, in a path, and in a JSON body. */
    initStringInfo(&escaped);
    form_escape(&escaped, secret, "");
    spellings = add_spelling(spellings, pstrdup(escaped.data));
    resetStringInfo(&escaped);
    form_escape(&escaped, secret, TEMPLATE_SECRET_IN_PATH);
    spellings = add_spelling(spellings, pstrdup(escaped.data));
    resetStringInfo(&escaped);
    escape_json(&escaped, secret);
    return add_spelling(spellings, pnstrdup(escaped.data + 1, escaped.len - 2));
}

static int
longer_first(const ListCell *a, const ListCell *b)
{
    return (int) strlen(lfirst(b)) - (int) strlen(lfirst(a));
}

/* The longest first, as one secret may be a part of another. */
static List *
spellings_of(List *secrets)
{
    List *spellings = NIL;
    ListCell *cell;

    foreach (cell, secrets)
        spellings = add_spellings(spellings, lfirst(cell));
    list_sort(spellings, longer_first);
    return spellings;
}

static char *
scrub(List *spellings, char *string)
{
    ListCell *cell;

    foreach (cell, spellings)
        string = replace_all(string, lfirst(cell));
    return string;
}

char *
http_scrub_text(List *secrets, char *string)
{
    return scrub(spellings_of(secrets), string);
}

static void
scrub_scalar(List *spellings, JsonbValue *item)
{
    if (item->type == jbvNumeric && json_number_swells(item->val.numeric))
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("a number in the reply is too long"));
    if (spellings == NIL || item->type != jbvString)
        return;
    item->val.string.val = scrub(spellings, form_text(item));
    item->val.string.len = (int) strlen(item->val.string.val);
}

/* A quick look for deep nesting or a long exponent, which spares most replies the full walk. */
static bool
may_be_excessive(const char *source)
{
    int containers = 0;

    for (const char *c = source; *c; c++)
    {
        containers += *c == '[' || *c == '{';
        if (ascii_is_digit(*c) && ascii_lower(c[1]) == 'e' && strspn(c + 2, "+-0123456789") >= 3)
            return true;
    }
    return containers > MAX_RESULT_DEPTH;
}

Jsonb *
http_scrub_json(List *secrets, char *source)
{
    List *spellings = spellings_of(secrets);
    Jsonb *json = json_parse(source);
    JsonbValue item;

    /* Without an escape, a string can hold a secret only if the source does. */
    if (!may_be_excessive(source) &&
        (spellings == NIL || (strchr(source, '\\') == NULL && scrub(spellings, source) == source)))
        return json;
    if (JsonbExtractScalar(&json->root, &item))
    {
        scrub_scalar(spellings, &item);
        return JsonbValueToJsonb(&item);
    }

    JsonbIterator *iterator = JsonbIteratorInit(&json->root);
    JsonbIteratorToken token;
    JsonBuilder builder = {0};
    int depth = 0;
    while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
    {
        if (token < WJB_BEGIN_ARRAY)
            scrub_scalar(spellings, &item);
        else
            depth += token == WJB_BEGIN_ARRAY || token == WJB_BEGIN_OBJECT ? 1 : -1;
        if (depth > MAX_RESULT_DEPTH)
            ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                    errmsg("the reply is nested too deeply"));
        builder.last =
            pushJsonbValue(&builder.state, token, token < WJB_BEGIN_ARRAY ? &item : NULL);
    }
    return json_finish(&builder);
}
