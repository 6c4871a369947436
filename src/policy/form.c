/* JSON values as the text of a URL or a form. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "base/errors.h"
#include "base/json.h"
#include "policy/ascii.h"
#include "policy/form.h"

/* Each field repeats the names of its parents, so a form can be far larger than its JSON. */
#define MAX_FORM_BYTES (4 * MAX_PAYLOAD_BYTES)

char *
form_text(JsonbValue *value)
{
    if (value->type == jbvString)
        return pnstrdup(value->val.string.val, value->val.string.len);
    return value->type == jbvNull ? pstrdup("") : json_print(JsonbValueToJsonb(value));
}

void
form_escape(StringInfo out, const char *source, const char *keep)
{
    static const char hex[] = "0123456789ABCDEF";

    for (const char *c = pg_server_to_any(source, (int) strlen(source), PG_UTF8); *c; c++)
    {
        if (ascii_is_alnum(*c) || ascii_is_one_of(*c, "-._~") || ascii_is_one_of(*c, keep))
            appendStringInfoCharMacro(out, *c);
        else
        {
            char escape[] = {'%', hex[(uint8) *c >> 4], hex[*c & 0xf]};
            appendBinaryStringInfo(out, escape, sizeof(escape));
        }
    }
}

static void
put_field(StringInfo out, const char *name, JsonbValue *value)
{
    if (out->len > 0)
        appendStringInfoChar(out, '&');
    appendStringInfoString(out, name);
    appendStringInfoChar(out, '=');
    form_escape(out, form_text(value), "");
    if ((Size) out->len > MAX_FORM_BYTES)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Send less, or use encoding => 'json'.",
               "the form is larger than %zu bytes", MAX_FORM_BYTES);
}

/* name holds the container's own escaped name, and does so again on return. */
static void
put_fields(StringInfo out, StringInfo name, JsonbContainer *container, bool nested)
{
    JsonbIterator *iterator = JsonbIteratorInit(container);
    JsonbIteratorToken token;
    JsonbValue value;
    const char *key = NULL;
    int own_length = name->len;
    int index = 0;

    check_stack_depth();
    while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
    {
        if (token == WJB_KEY)
            key = form_text(&value);
        if (token != WJB_VALUE && token != WJB_ELEM)
            continue;

        appendStringInfoString(name, nested ? "%5B" : "");
        form_escape(name, key != NULL ? key : psprintf("%d", index++), "");
        appendStringInfoString(name, nested ? "%5D" : "");
        if (value.type == jbvBinary)
            put_fields(out, name, value.val.binary.data, true);
        else
            put_field(out, name->data, &value);
        name->len = own_length;
        name->data[own_length] = '\0';
    }
}

char *
form_encode(Jsonb *object)
{
    StringInfoData out;
    StringInfoData name;

    if (!JB_ROOT_IS_OBJECT(object))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Name the fields, as in body => '{\"amount\": \"{$.amount}\"}'.",
               "a form can only be made from a JSON object");
    initStringInfo(&out);
    initStringInfo(&name);
    put_fields(&out, &name, &object->root, false);
    return out.data;
}
