/* Short ways to build and read jsonb. */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "base/errors.h"
#include "base/json.h"

#define MAX_NUMBER_DIGITS 400 /* on either side of the point: enough for any double */
#define CACHED_PATHS 256
#define MAX_CACHED_PATH_BYTES 1024

JsonbValue
json_string_value(const char *string)
{
    return (JsonbValue){.type = jbvString,
                        .val.string = {.len = (int) strlen(string), .val = (char *) string}};
}

JsonbValue
json_root_value(Jsonb *value)
{
    JsonbValue root;
    if (!JsonbExtractScalar(&value->root, &root))
        JsonbToJsonbValue(value, &root);
    return root;
}

static void
push_key(JsonBuilder *builder, const char *key)
{
    if (key == NULL)
        return;
    JsonbValue name = json_string_value(key);
    pushJsonbValue(&builder->state, WJB_KEY, &name);
}

void
json_open_object(JsonBuilder *builder, const char *key)
{
    push_key(builder, key);
    pushJsonbValue(&builder->state, WJB_BEGIN_OBJECT, NULL);
}

void
json_close_object(JsonBuilder *builder)
{
    builder->last = pushJsonbValue(&builder->state, WJB_END_OBJECT, NULL);
}

void
json_open_array(JsonBuilder *builder, const char *key)
{
    push_key(builder, key);
    pushJsonbValue(&builder->state, WJB_BEGIN_ARRAY, NULL);
}

void
json_close_array(JsonBuilder *builder)
{
    builder->last = pushJsonbValue(&builder->state, WJB_END_ARRAY, NULL);
}

void
json_put_value(JsonBuilder *builder, const char *key, JsonbValue *value)
{
    if (value == NULL)
        return;
    push_key(builder, key);
    pushJsonbValue(&builder->state, key != NULL ? WJB_VALUE : WJB_ELEM, value);
}

void
json_put_text(JsonBuilder *builder, const char *key, const char *value)
{
    if (value == NULL)
        return;
    JsonbValue item = json_string_value(value);
    json_put_value(builder, key, &item);
}

void
json_put_int(JsonBuilder *builder, const char *key, int64 value)
{
    JsonbValue item = {.type = jbvNumeric, .val.numeric = int64_to_numeric(value)};
    json_put_value(builder, key, &item);
}

void
json_put_bool(JsonBuilder *builder, const char *key, bool value)
{
    JsonbValue item = {.type = jbvBool, .val.boolean = value};
    json_put_value(builder, key, &item);
}

void
json_put_json(JsonBuilder *builder, const char *key, Jsonb *value)
{
    if (value == NULL)
        return;
    JsonbValue item = json_root_value(value);
    json_put_value(builder, key, &item);
}

Jsonb *
json_finish(JsonBuilder *builder)
{
    return JsonbValueToJsonb(builder->last);
}

Jsonb *
json_pair(const char *key, const char *value)
{
    JsonBuilder builder = {0};

    json_open_object(&builder, NULL);
    json_put_text(&builder, key, value);
    json_close_object(&builder);
    return json_finish(&builder);
}

JsonbValue *
json_get(Jsonb *object, const char *key)
{
    if (object == NULL || !JB_ROOT_IS_OBJECT(object))
        return NULL;
    return getKeyJsonValueFromContainer(&object->root, key, (int) strlen(key), NULL);
}

char *
json_get_text(Jsonb *object, const char *key)
{
    JsonbValue *value = json_get(object, key);
    if (value == NULL || value->type != jbvString)
        return NULL;
    return pnstrdup(value->val.string.val, value->val.string.len);
}

int64
json_get_int(Jsonb *object, const char *key)
{
    JsonbValue *value = json_get(object, key);
    if (value == NULL || value->type != jbvNumeric)
        return 0;
    return DatumGetInt64(DirectFunctionCall1(numeric_int8, NumericGetDatum(value->val.numeric)));
}

Jsonb *
json_get_json(Jsonb *object, const char *key)
{
    JsonbValue *value = json_get(object, key);
    return value != NULL ? JsonbValueToJsonb(value) : NULL;
}

List *
json_keys(Jsonb *object)
{
    JsonbIterator *iterator = object != NULL ? JsonbIteratorInit(&object->root) : NULL;
    JsonbIteratorToken token;
    JsonbValue item;
    List *keys = NIL;

    while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
        if (token == WJB_KEY)
            keys = lappend(keys, pnstrdup(item.val.string.val, item.val.string.len));
    return keys;
}

bool
json_equal(Jsonb *a, Jsonb *b)
{
    return a == NULL || b == NULL ? a == b : compareJsonbContainers(&a->root, &b->root) == 0;
}

bool
json_is_array(const Jsonb *value)
{
    return JB_ROOT_IS_ARRAY(value) && !JB_ROOT_IS_SCALAR(value);
}

Jsonb *
json_element(Jsonb *array, uint32 index)
{
    JsonbValue *value = getIthJsonbValueFromContainer(&array->root, index);
    return value != NULL ? JsonbValueToJsonb(value) : NULL;
}

Jsonb *
json_empty_object(void)
{
    Size size = VARHDRSZ + sizeof(uint32);
    Jsonb *empty = palloc(size);

    SET_VARSIZE(empty, size);
    empty->root.header = JB_FOBJECT;
    return empty;
}

Jsonb *
json_parse(const char *source)
{
    return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(source)));
}

bool
json_number_swells(Numeric value)
{
    static Datum limit;
    Datum number = NumericGetDatum(value);

    if (limit == 0)
    {
        MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

        limit =
            DirectFunctionCall3(numeric_in, CStringGetDatum("1e" CppAsString2(MAX_NUMBER_DIGITS)),
                                ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
        MemoryContextSwitchTo(caller);
    }
    return DatumGetInt32(DirectFunctionCall1(numeric_scale, number)) > MAX_NUMBER_DIGITS ||
           DatumGetBool(
               DirectFunctionCall2(numeric_ge, DirectFunctionCall1(numeric_abs, number), limit));
}

int
json_count_swelling(Jsonb *value)
{
    JsonbIterator *iterator = JsonbIteratorInit(&value->root);
    JsonbIteratorToken token;
    JsonbValue item;
    int count = 0;

    while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
        count += (token == WJB_VALUE || token == WJB_ELEM) && item.type == jbvNumeric &&
                 json_number_swells(item.val.numeric);
    return count;
}

char *
json_print(Jsonb *value)
{
    return JsonbToCString(NULL, &value->root, (int) VARSIZE(value));
}

static Datum
parse_path(const char *path)
{
    return DirectFunctionCall1(jsonpath_in, CStringGetDatum(path));
}

/* Parsing costs more than most lookups. The result lasts until the next call. */
static Datum
parse_path_cached(const char *path)
{
    static struct
    {
        char *source;
        Datum parsed;
    } cache[CACHED_PATHS];
    size_t length = strlen(path);

    if (length > MAX_CACHED_PATH_BYTES)
        return parse_path(path);

    uint32 slot = hash_bytes((const unsigned char *) path, (int) length) % CACHED_PATHS;

    if (cache[slot].source == NULL || strcmp(cache[slot].source, path) != 0)
    {
        Datum parsed = parse_path(path);
        MemoryContext context = MemoryContextSwitchTo(TopMemoryContext);
        char *source = pstrdup(path);

        parsed = datumCopy(parsed, false, -1);
        MemoryContextSwitchTo(context);
        if (cache[slot].source != NULL)
        {
            pfree(cache[slot].source);
            pfree(DatumGetPointer(cache[slot].parsed));
        }
        cache[slot].source = source;
        cache[slot].parsed = parsed;
    }
    return cache[slot].parsed;
}

Jsonb *
json_path_all(Jsonb *value, const char *path)
{
    return DatumGetJsonbP(
        DirectFunctionCall4(jsonb_path_query_array, JsonbPGetDatum(value), parse_path_cached(path),
                            JsonbPGetDatum(json_empty_object()), BoolGetDatum(true)));
}

Jsonb *
json_path_first(Jsonb *value, const char *path)
{
    return json_element(json_path_all(value, path), 0);
}

typedef struct PathCheck
{
    const char *path;
    const char *hint;
} PathCheck;

/* The server's message names neither the path nor a way out, and differs between versions. */
static void
explain_bad_path(void *argument)
{
    const PathCheck *check = argument;

    if (geterrcode() != ERRCODE_SYNTAX_ERROR && geterrcode() != ERRCODE_FEATURE_NOT_SUPPORTED &&
        ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
        return;
    errcode(ERRCODE_INVALID_PARAMETER_VALUE);
    errmsg("\"%s\" is not a jsonpath", check->path);
    errhint("%s", check->hint);
}

void
json_path_check(const char *path, const char *hint)
{
    PathCheck check = {path, hint};
    ErrorContextCallback callback = {error_context_stack, explain_bad_path, &check};

    error_context_stack = &callback;
    Datum parsed = parse_path(path);
    error_context_stack = callback.previous;

    /* The server prints each variable as $"name". */
    bool quoted = false;
    for (char *c = DatumGetCString(DirectFunctionCall1(jsonpath_out, parsed)); *c != '\0'; c++)
    {
        if (*c == '\\')
            c++;
        else if (*c == '"')
            quoted = !quoted;
        else if (!quoted && c[0] == '$' && c[1] == '"')
            refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Write a dot after the $, as in $.amount.",
                   "jsonpath \"%s\" has a variable", path);
    }
}
