/* dlq_define_error: a queue's rules for error codes and classes. */
#include "postgres.h"

#include "api/args.h"
#include "api/define.h"
#include "base/json.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/query.h"

PG_FUNCTION_INFO_V1(dlq_define_error);

/* Codes match in any letter case, as they do when a failure is classified. */
static int32
find_or_add_rule(const Queue *queue, const char *code, const char *error_class)
{
    Rows rows = query("SELECT rule_id FROM dlq.error_rule WHERE queue_id = $1 "
                      "AND (lower(code COLLATE \"C\") = lower($2 COLLATE \"C\") "
                      "OR code IS NULL AND error_class = $3)",
                      "iss", queue->id, code, error_class);

    if (rows.count == 0)
        rows = query("INSERT INTO dlq.error_rule (queue_id, code, error_class) "
                     "VALUES ($1, $2, $3) RETURNING rule_id",
                     "iss", queue->id, code, error_class);
    return rows_int32(&rows, 0, 0);
}

static void
check_class_rule(const char *error_class, List *options)
{
    const Option *success = options_find(options, "is_success");

    if (error_class == NULL)
        refuse(ERRCODE_NULL_VALUE_NOT_ALLOWED,
               "Write code => '23505' for one code, or error_class => 'quota' for a class.",
               "an error rule needs a code or an error_class");
    if (success != NULL && !success->reset && DatumGetBool(success->value))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Give the code that means \"done already\", such as a unique constraint's name.",
               "a whole class of errors cannot count as success");
}

static void
audit_rule(const Queue *queue, const char *code, const char *error_class, Jsonb *changes)
{
    JsonBuilder detail = {0};

    json_open_object(&detail, NULL);
    json_put_text(&detail, "code", code);
    json_put_text(&detail, "error_class", error_class);
    json_put_json(&detail, "changed", changes);
    json_close_object(&detail);
    audit_write("define_error", queue, NULL, 0, NULL, json_finish(&detail));
}

Datum
dlq_define_error(PG_FUNCTION_ARGS)
{
    const Queue *queue = define_lock_queue(args_required_string(fcinfo, 0, "queue"));
    List *options = options_read(fcinfo, 1);
    const char *code = option_string(options_take(&options, "code"));
    const char *error_class = NULL; /* of a rule for a whole class */

    if (code == NULL)
    {
        error_class = option_string(options_take(&options, "error_class"));
        check_class_rule(error_class, options);
    }

    int32 rule_id = find_or_add_rule(queue, code, error_class);
    Jsonb *changes = options_store("error_rule", "rule_id", rule_id, options);

    /* A rule that says nothing is no rule. */
    query("DELETE FROM dlq.error_rule WHERE queue_id = $1 AND rule_id = $2 AND NOT is_success "
          "AND (code IS NULL OR error_class IS NULL) "
          "AND num_nonnulls(max_attempts, contact, remedy) = 0",
          "ii", queue->id, rule_id);
    if (changes != NULL)
    {
        config_changed();
        audit_rule(queue, code, error_class, changes);
    }
    PG_RETURN_VOID();
}
