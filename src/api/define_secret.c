/* dlq_set_secret and dlq_drop_secret, and the origins that each secret may be sent to. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "api/args.h"
#include "api/define.h"
#include "api/secret_log.h"
#include "base/json.h"
#include "base/string_list.h"
#include "call/http.h"
#include "policy/ascii.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/query.h"

#define MAX_SECRET_BYTES 16384
#define PLACEHOLDER "secret."

PG_FUNCTION_INFO_V1(dlq_set_secret);
PG_FUNCTION_INFO_V1(dlq_drop_secret);

static bool
is_name_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "_-.");
}

static bool
mentions(const char *template, const char *name)
{
    size_t length = strlen(name);

    for (const char *c = template; c != NULL && *c != '\0'; c++)
        if (pg_strncasecmp(c, PLACEHOLDER, strlen(PLACEHOLDER)) == 0 &&
            strncmp(c + strlen(PLACEHOLDER), name, length) == 0 &&
            !is_name_character(c[strlen(PLACEHOLDER) + length]))
            return true;
    return false;
}

static bool
action_uses(const Step *step, Action action, const char *name)
{
    const Target *target = &step->targets[action];

    return target->url != NULL &&
           (mentions(target->url, name) ||
            (target->body != NULL && mentions(json_print(target->body), name)) ||
            (step->headers != NULL && mentions(json_print(step->headers), name)) ||
            (action != ACTION_PROBE && string_list_has(step->sign_with, name, strcmp)));
}

static bool
queue_uses(const Queue *queue, const char *name)
{
    for (int i = 0; i < queue->step_count; i++)
        for (int action = 0; action < ACTION_COUNT; action++)
            if (action_uses(&queue->steps[i], action, name))
                return true;
    return false;
}

/* Where the queue's steps point now, as a JSON array. */
static Jsonb *
origins_of(const Queue *queue)
{
    JsonBuilder origins = {0};

    json_open_array(&origins, NULL);
    for (int i = 0; i < queue->step_count; i++)
        for (int action = 0; action < ACTION_COUNT; action++)
            if (queue->steps[i].targets[action].url != NULL)
                json_put_text(&origins, NULL, http_origin(queue->steps[i].targets[action].url));
    json_close_array(&origins);
    return json_finish(&origins);
}

/* A secret may be set before its step. If one login role does both, it knows where it goes. */
static bool
bind_on_first_use(const Queue *queue, const Secret *secret)
{
    Rows rows = query("UPDATE dlq.secret SET awaited_by = NULL, origins = CASE awaited_by "
                      "WHEN $3 THEN ARRAY(SELECT DISTINCT jsonb_array_elements_text($4)) "
                      "ELSE origins END "
                      "WHERE queue_id = $1 AND name = $2 AND awaited_by IS NOT NULL",
                      "isoj", queue->id, secret->name, GetSessionUserId(), origins_of(queue));
    return rows.count > 0;
}

static void
warn_of_new_origin(const Step *step, const Secret *secret)
{
    for (int action = 0; action < ACTION_COUNT; action++)
    {
        if (!action_uses(step, action, secret->name))
            continue;

        const char *origin = http_origin(step->targets[action].url);
        if (string_list_has(secret->origins, origin, strcmp))
            continue;
        ereport(WARNING,
                errmsg("secret \"%s\" was not set for %s, so calls of step \"%s\" will fail",
                       secret->name, origin, step->name),
                errhint("If the new destination may have it, set it again with dlq_set_secret."));
        return;
    }
}

void
define_bind_secrets(const Step *step)
{
    bool bound = false;
    ListCell *cell;

    foreach (cell, step->queue->secrets)
        if (queue_uses(step->queue, ((const Secret *) lfirst(cell))->name))
            bound |= bind_on_first_use(step->queue, lfirst(cell));
    if (bound)
    {
        config_changed();
        step = config_step(step->id);
    }
    foreach (cell, step->queue->secrets)
        warn_of_new_origin(step, lfirst(cell));
}

/* No message quotes it: with two arguments swapped, it is the value. */
static const char *
secret_name(FunctionCallInfo fcinfo)
{
    const char *name = ascii_trim(args_required_string(fcinfo, 1, "name"));
    const char *end = name;

    while (is_name_character(*end))
        end++;
    if (end == name || *end != '\0' || end - name > MAX_NAME_BYTES)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "The arguments are the queue, the secret's name, and its value.",
               "a secret's name must be 1 to %d letters, digits, dots, hyphens or underscores",
               MAX_NAME_BYTES);
    return name;
}

static void
audit_secret(const char *action, int32 queue_id, const char *name)
{
    config_changed();
    audit_write(action, config_queue_by_id(queue_id), NULL, 0, NULL, json_pair("name", name));
}

Datum
dlq_set_secret(PG_FUNCTION_ARGS)
{
    secret_log_hide_statement();

    const Queue *queue = define_lock_queue(args_required_string(fcinfo, 0, "queue"));
    const char *name = secret_name(fcinfo);

    /* A value read from a file ends in a line break. */
    const char *value = ascii_trim(args_required_string(fcinfo, 2, "value"));

    if (*value == '\0')
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "To remove a secret, use dlq_drop_secret.",
               "a secret's value cannot be blank");
    if (strlen(value) > MAX_SECRET_BYTES)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Store only the credential itself.",
               "a secret cannot be longer than %d bytes", MAX_SECRET_BYTES);
    query("INSERT INTO dlq.secret (queue_id, name, value, origins, awaited_by) "
          "VALUES ($1, $2, $3, ARRAY(SELECT DISTINCT jsonb_array_elements_text($4)), $5) "
          "ON CONFLICT (queue_id, name) DO UPDATE SET value = excluded.value, "
          "origins = excluded.origins, awaited_by = excluded.awaited_by",
          "issjx", queue->id, name, value, origins_of(queue), REGROLEOID,
          (NullableDatum){ObjectIdGetDatum(GetSessionUserId()), queue_uses(queue, name)});
    audit_secret("set_secret", queue->id, name);
    PG_RETURN_VOID();
}

Datum
dlq_drop_secret(PG_FUNCTION_ARGS)
{
    const Queue *queue = define_lock_queue(args_required_string(fcinfo, 0, "queue"));
    const char *name = secret_name(fcinfo);
    Rows rows =
        query("DELETE FROM dlq.secret WHERE queue_id = $1 AND name = $2", "is", queue->id, name);

    if (rows.count == 0)
        refuse(ERRCODE_UNDEFINED_OBJECT, "Look for its name in the column secrets of dlq.queues.",
               "queue \"%s\" has no secret \"%s\"", queue->name, name);
    if (queue_uses(queue, name))
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "Take it out of the step first, or give it a new value with dlq_set_secret.",
               "a step of queue \"%s\" uses secret \"%s\"", queue->name, name);
    audit_secret("drop_secret", queue->id, name);
    PG_RETURN_VOID();
}
