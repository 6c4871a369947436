/* Shared by the SQL wrappers of the test-only module. */
#include "postgres.h"

#include "base/json.h"
#include "policy/classify.h"
#include "prop.h"

PG_MODULE_MAGIC;

char *
prop_text(FunctionCallInfo fcinfo, int argument)
{
    return PG_ARGISNULL(argument) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

Jsonb *
prop_json(FunctionCallInfo fcinfo, int argument)
{
    return PG_ARGISNULL(argument) ? NULL : PG_GETARG_JSONB_P(argument);
}

Datum
prop_return_text(FunctionCallInfo fcinfo, const char *value)
{
    fcinfo->isnull = value == NULL;
    return PointerGetDatum(value != NULL ? cstring_to_text(value) : NULL);
}

Datum
prop_return_json(FunctionCallInfo fcinfo, Jsonb *value)
{
    fcinfo->isnull = value == NULL;
    return PointerGetDatum(value);
}

static void *
read_string(Jsonb *source)
{
    JsonbValue value = json_root_value(source);

    return pnstrdup(value.val.string.val, value.val.string.len);
}

static void *
read_secret(Jsonb *source)
{
    Secret *secret = palloc0(sizeof(Secret));

    secret->value = read_string(source);
    return secret;
}

static void *
read_rule(Jsonb *source)
{
    ErrorRule *rule = palloc0(sizeof(ErrorRule));
    const char *error_class = json_get_text(source, "class");

    rule->code = json_get_text(source, "code");
    rule->error_class = error_class != NULL ? class_parse(error_class) : CLASS_NONE;
    rule->max_attempts = (int32) json_get_int(source, "attempts");
    rule->is_success = json_get(source, "success") != NULL;
    return rule;
}

static List *
read_list(Jsonb *options, const char *key, void *(*read)(Jsonb *) )
{
    Jsonb *array = json_get_json(options, key);
    List *list = NIL;

    for (uint32 i = 0; array != NULL && i < JB_ROOT_COUNT(array); i++)
        list = lappend(list, read(json_element(array, i)));
    return list;
}

Queue *
prop_queue(FunctionCallInfo fcinfo, int argument)
{
    Jsonb *options = prop_json(fcinfo, argument);

    if (options == NULL)
        return NULL;

    Queue *queue = palloc0(sizeof(Queue));

    queue->name = json_get_text(options, "queue");
    queue->redact = read_list(options, "redact", read_string);
    queue->secrets = read_list(options, "secrets", read_secret);
    queue->rules = read_list(options, "rules", read_rule);
    queue->step_count = 1;
    queue->steps = palloc0(sizeof(Step));
    queue->steps->queue = queue;
    queue->steps->name = json_get_text(options, "step");
    queue->steps->match = json_get_json(options, "match");
    return queue;
}
