/* Masks JSON: whole values by their key or path, and the others by the text in them. */
#include "postgres.h"

#include "miscadmin.h"

#include "base/compat.h"
#include "base/json.h"
#include "policy/mask_internal.h"

/* Whatever is deeper is hidden, so that no input exhausts the stack. */
#define MAX_DEPTH 200

static const JsonbValue masked_value = {.type = jbvString,
                                        .val.string = {.len = MASKED_BYTES, .val = MASKED}};

/* Hiding each equal boolean would give the value away, so these go by their key. */
static bool
is_redacted_flag(const Masker *masker, const JsonbValue *key)
{
    ListCell *cell;

    foreach (cell, masker->flag_paths)
    {
        const char *path = lfirst(cell);

        if (key == NULL || strstr(path, ".*") != NULL || strchr(path, '\\') != NULL ||
            strstr(path, pnstrdup(key->val.string.val, key->val.string.len)) != NULL)
            return true;
    }
    return false;
}

/* Is the value hidden as a whole, for any reason but the text in it? */
static bool
is_hidden(Masker *masker, const JsonbValue *key, JsonbValue *value)
{
    if (value->type == jbvNull)
        return false;
    if (key != NULL && sensitive_is_key(key->val.string.val, key->val.string.len))
        return true;
    if (value->type == jbvBool)
        return is_redacted_flag(masker, key);
    if (value->type == jbvNumeric)
        return masker_hides_number(masker, value->val.numeric);
    return value->type == jbvBinary && masker_hides_container(masker, value);
}

static JsonbValue
mask_string(Masker *masker, JsonbValue string)
{
    char *masked = masker_bytes(masker, string.val.string.val, string.val.string.len);

    return masked != NULL ? json_string_value(masked) : string;
}

static JsonbValue
mask_item(Masker *masker, const JsonbValue *key, JsonbValue item, int depth)
{
    if (is_hidden(masker, key, &item) || (item.type == jbvBinary && depth > MAX_DEPTH))
        return masked_value;
    return item.type == jbvString ? mask_string(masker, item) : item;
}

static JsonbValue *
mask_container(Masker *masker, JsonbParseState **state, JsonbContainer *container, int depth)
{
    JsonbIterator *iterator = JsonbIteratorInit(container);
    JsonbIteratorToken token;
    JsonbValue key = {0};
    JsonbValue item;
    JsonbValue *last = NULL;

    check_stack_depth();
    while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
    {
        CHECK_FOR_INTERRUPTS();
        if (token == WJB_KEY)
        {
            key = item;
            item = mask_string(masker, key);
            if (item.val.string.val != key.val.string.val &&
                sensitive_is_key(item.val.string.val, item.val.string.len))
                key = item;
            pushJsonbValue(state, token, &item);
        }
        else if (token == WJB_VALUE || token == WJB_ELEM)
        {
            item = mask_item(masker, token == WJB_VALUE ? &key : NULL, item, depth);
            if (item.type == jbvBinary)
                mask_container(masker, state, item.val.binary.data, depth + 1);
            else
                pushJsonbValue(state, token, &item);
        }
        else
            last = pushJsonbValue(state, token, NULL);
    }
    return last;
}

static JsonbValue
mask_root(Masker *masker, const char *key, JsonbValue value)
{
    JsonbValue name = json_string_value(key != NULL ? key : "");

    return mask_item(masker, key != NULL ? &name : NULL, value, 0);
}

Jsonb *
masker_json(Masker *masker, const char *key, Jsonb *value)
{
    if (value == NULL)
        return NULL;

    JsonbParseState *state = NULL;
    JsonbValue root = mask_root(masker, key, json_root_value(value));

    return JsonbValueToJsonb(
        root.type == jbvBinary ? mask_container(masker, &state, root.val.binary.data, 1) : &root);
}

bool
masker_hides(Masker *masker, const char *key, const JsonbValue *value)
{
    if (value == NULL)
        return false;

    JsonbValue root = mask_root(masker, key, *value);

    return root.type == jbvString && root.val.string.len == MASKED_BYTES &&
           memcmp(root.val.string.val, MASKED, MASKED_BYTES) == 0;
}

Jsonb *
mask_json(const Queue *queue, Jsonb *payload, Jsonb *value)
{
    if (value == NULL)
        return NULL;

    Masker *masker = masker_create(queue);

    masker_learn(masker, payload);
    if (value != payload)
        masker_learn(masker, value);
    return masker_json(masker, NULL, value);
}
