/* Corrections to a payload. Both walks borrow from their inputs, so depth costs no copies. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/json.h"

#include "base/json.h"
#include "policy/ascii.h"
#include "policy/mask.h"
#include "policy/patch.h"

/* Each change repeats its path, so what lies under a longer one is a single change. */
#define MAX_PATH_BYTES 256

typedef struct Diff
{
    JsonBuilder out;
    Masker *masker;
    StringInfoData path;
} Diff;

static bool
is_object(const JsonbValue *value)
{
    return value != NULL && value->type == jbvBinary &&
           JsonContainerIsObject(value->val.binary.data);
}

static bool
is_array(const JsonbValue *value)
{
    return value != NULL && value->type == jbvBinary &&
           JsonContainerIsArray(value->val.binary.data);
}

static JsonbValue *
member(const JsonbValue *object, const JsonbValue *key, JsonbValue *result)
{
    if (!is_object(object))
        return NULL;
    return getKeyJsonValueFromContainer(object->val.binary.data, key->val.string.val,
                                        key->val.string.len, result);
}

static JsonbIterator *
members_of(const JsonbValue *object)
{
    return is_object(object) ? JsonbIteratorInit(object->val.binary.data) : NULL;
}

static bool
next_member(JsonbIterator **members, JsonbValue *key, JsonbValue *value)
{
    JsonbIteratorToken token;

    CHECK_FOR_INTERRUPTS();
    while ((token = JsonbIteratorNext(members, key, true)) != WJB_KEY)
        if (token == WJB_DONE)
            return false;
    JsonbIteratorNext(members, value, true);
    return true;
}

static JsonbValue *
merge(JsonbParseState **state, const JsonbValue *target, const JsonbValue *patch)
{
    JsonbValue key;
    JsonbValue value;
    JsonbValue other;

    check_stack_depth();
    pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
    for (JsonbIterator *members = members_of(target); next_member(&members, &key, &value);)
    {
        if (member(patch, &key, &other) != NULL)
            continue;
        pushJsonbValue(state, WJB_KEY, &key);
        pushJsonbValue(state, WJB_VALUE, &value);
    }
    for (JsonbIterator *members = members_of(patch); next_member(&members, &key, &value);)
    {
        if (value.type == jbvNull)
            continue;
        pushJsonbValue(state, WJB_KEY, &key);
        if (is_object(&value))
            merge(state, member(target, &key, &other), &value);
        else
            pushJsonbValue(state, WJB_VALUE, &value);
    }
    return pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

Jsonb *
patch_apply(Jsonb *target, Jsonb *patch)
{
    if (!JB_ROOT_IS_OBJECT(patch))
        return patch;

    JsonbParseState *state = NULL;
    JsonbValue from = json_root_value(target != NULL ? target : json_empty_object());
    JsonbValue changes = json_root_value(patch);

    return JsonbValueToJsonb(merge(&state, &from, &changes));
}

static void diff_values(Diff *diff, const char *key, JsonbValue *before, JsonbValue *after);

static bool
is_plain_key(const char *key)
{
    for (const char *c = key; *c != '\0'; c++)
        if (!ascii_is_alnum(*c) && *c != '_')
            return false;
    return *key != '\0' && !ascii_is_digit(*key);
}

static void
diff_member(Diff *diff, const JsonbValue *key, JsonbValue *before, JsonbValue *after)
{
    char *name = pnstrdup(key->val.string.val, key->val.string.len);
    char *shown = masker_text(diff->masker, name);
    int length = diff->path.len;

    appendStringInfoChar(&diff->path, '.');
    if (is_plain_key(shown))
        appendStringInfoString(&diff->path, shown);
    else
        escape_json(&diff->path, shown);
    diff_values(diff, name, before, after);
    diff->path.len = length;
    pfree(shown);
    pfree(name);
}

static void
diff_objects(Diff *diff, JsonbValue *before, JsonbValue *after)
{
    JsonbValue key;
    JsonbValue value;
    JsonbValue other;

    for (JsonbIterator *members = members_of(before); next_member(&members, &key, &value);)
        diff_member(diff, &key, &value, member(after, &key, &other));
    for (JsonbIterator *members = members_of(after); next_member(&members, &key, &value);)
        if (member(before, &key, &other) == NULL)
            diff_member(diff, &key, NULL, &value);
}

static void
diff_arrays(Diff *diff, JsonbContainer *before, JsonbContainer *after)
{
    int length = diff->path.len;

    for (uint32 i = 0; i < JsonContainerSize(before); i++)
    {
        CHECK_FOR_INTERRUPTS();
        appendStringInfo(&diff->path, "[%u]", i);
        diff_values(diff, NULL, getIthJsonbValueFromContainer(before, i),
                    getIthJsonbValueFromContainer(after, i));
        diff->path.len = length;
    }
}

static void
put_change(Diff *diff, const char *key, JsonbValue *before, JsonbValue *after, bool hidden)
{
    static const char *const names[] = {"old", "new"};
    Jsonb *sides[] = {before != NULL ? JsonbValueToJsonb(before) : NULL,
                      after != NULL ? JsonbValueToJsonb(after) : NULL};

    if (json_equal(sides[0], sides[1]))
        return;
    json_open_object(&diff->out, NULL);
    json_put_text(&diff->out, "path", pnstrdup(diff->path.data, diff->path.len));
    for (size_t i = 0; i < lengthof(sides); i++)
    {
        if (hidden && sides[i] != NULL)
            json_put_text(&diff->out, names[i], MASKED);
        else
            json_put_json(&diff->out, names[i], masker_json(diff->masker, key, sides[i]));
    }
    json_close_object(&diff->out);
}

/* A mistyped address is nearly the address, so one hidden side hides both. */
static void
diff_values(Diff *diff, const char *key, JsonbValue *before, JsonbValue *after)
{
    bool hidden = masker_hides(diff->masker, key, before) || masker_hides(diff->masker, key, after);
    bool descends = !hidden && diff->path.len <= MAX_PATH_BYTES;

    check_stack_depth();
    if (descends && is_object(before) && is_object(after))
        diff_objects(diff, before, after);
    else if (descends && is_array(before) && is_array(after) &&
             JsonContainerSize(before->val.binary.data) ==
                 JsonContainerSize(after->val.binary.data))
        diff_arrays(diff, before->val.binary.data, after->val.binary.data);
    else
        put_change(diff, key, before, after, hidden);
}

Jsonb *
patch_diff(const Queue *queue, Jsonb *old_payload, Jsonb *new_payload)
{
    Diff diff = {.masker = masker_create(queue)};
    JsonbValue before = json_root_value(old_payload);
    JsonbValue after = json_root_value(new_payload);

    masker_learn(diff.masker, old_payload);
    masker_learn(diff.masker, new_payload);
    initStringInfo(&diff.path);
    appendStringInfoChar(&diff.path, '$');
    json_open_array(&diff.out, NULL);
    diff_values(&diff, NULL, &before, &after);
    json_close_array(&diff.out);
    return json_finish(&diff.out);
}
