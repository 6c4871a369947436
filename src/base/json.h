/* Short ways to build and read jsonb. Getters take a NULL object, and give NULL for no value. */
#ifndef DLQ_BASE_JSON_H
#define DLQ_BASE_JSON_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* Start from {0}. A key is NULL inside an array. A NULL value leaves its key out. */
typedef struct JsonBuilder
{
    JsonbParseState *state;
    JsonbValue *last;
} JsonBuilder;

extern void json_open_object(JsonBuilder *builder, const char *key);
extern void json_close_object(JsonBuilder *builder);
extern void json_open_array(JsonBuilder *builder, const char *key);
extern void json_close_array(JsonBuilder *builder);
extern void json_put_text(JsonBuilder *builder, const char *key, const char *value);
extern void json_put_int(JsonBuilder *builder, const char *key, int64 value);
extern void json_put_bool(JsonBuilder *builder, const char *key, bool value);
extern void json_put_value(JsonBuilder *builder, const char *key, JsonbValue *value);
extern void json_put_json(JsonBuilder *builder, const char *key, Jsonb *value);
extern Jsonb *json_finish(JsonBuilder *builder);

/* An object with one text, or none for NULL. */
extern Jsonb *json_pair(const char *key, const char *value);

extern JsonbValue *json_get(Jsonb *object, const char *key);
extern char *json_get_text(Jsonb *object, const char *key);
extern int64 json_get_int(Jsonb *object, const char *key); /* 0 for no value */
extern Jsonb *json_get_json(Jsonb *object, const char *key);
extern List *json_keys(Jsonb *object); /* of char * */

/* These borrow their argument's bytes. */
extern JsonbValue json_string_value(const char *string);
extern JsonbValue json_root_value(Jsonb *value); /* a scalar, or jbvBinary */

extern bool json_equal(Jsonb *a, Jsonb *b); /* NULL equals only NULL */
extern bool json_is_array(const Jsonb *value);
extern Jsonb *json_element(Jsonb *array, uint32 index);
extern Jsonb *json_empty_object(void);
extern Jsonb *json_parse(const char *source);
extern char *json_print(Jsonb *value);

/* The 8 bytes 1e100000 would print as 100 kB. */
extern bool json_number_swells(Numeric value);
extern int json_count_swelling(Jsonb *value);

/* Everything that a jsonpath selects, as an array. A path that does not fit selects nothing. */
extern Jsonb *json_path_all(Jsonb *value, const char *path);
extern Jsonb *json_path_first(Jsonb *value, const char *path);

/* Refuses a path that does not parse or has a variable, as those two would raise on it later. */
extern void json_path_check(const char *path, const char *hint);

#endif
