/* Short ways to build and read jsonb. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/numeric.h"

#include "base/json.h"

static JsonbValue
string_value(const char *string)
{
    return (JsonbValue){.type = jbvString,
                        .val.string = {.len = (int) strlen(string), .val = (char *) string}};
}

static void
push_key(JsonBuilder *builder, const char *key)
{
    if (key == NULL)
        return;
    JsonbValue name = string_value(key);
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
    JsonbValue item = string_value(value);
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
    JsonbValue item;
    if (!JsonbExtractScalar(&value->root, &item))
        JsonbToJsonbValue(value, &item);
    json_put_value(builder, key, &item);
}

Jsonb *
json_finish(JsonBuilder *builder)
{
    return JsonbValueToJsonb(builder->last);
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

char *
json_print(Jsonb *value)
{
    return JsonbToCString(NULL, &value->root, (int) VARSIZE(value));
}

Jsonb *
json_path_all(Jsonb *value, const char *path)
{
    return DatumGetJsonbP(
        DirectFunctionCall4(jsonb_path_query_array, JsonbPGetDatum(value),
                            DirectFunctionCall1(jsonpath_in, CStringGetDatum(path)),
                            JsonbPGetDatum(json_empty_object()), BoolGetDatum(true)));
}

Jsonb *
json_path_first(Jsonb *value, const char *path)
{
    return json_element(json_path_all(value, path), 0);
}
