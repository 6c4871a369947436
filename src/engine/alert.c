/* Sending one alert. */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "commands/async.h"
#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "utils/timestamp.h"

#include "base/json.h"
#include "engine/alert.h"
#include "engine/enqueue.h"
#include "policy/patch.h"
#include "store/config.h"

#define CHANNEL "dlq_alerts"

/* NOTIFY refuses this much, and more. */
#define NOTIFY_BYTES (BLCKSZ - NAMEDATALEN - 128)

/* Chat services refuse long messages; Discord's limit is the lowest. */
#define MAX_TEXT_BYTES 2000

bool
alert_would_loop(const Queue *queue)
{
    const Queue *next = queue;
    for (int hops = list_length(config_all_queues()); hops > 0; hops--)
    {
        next = next->alert_queue != NULL ? config_queue(next->alert_queue) : NULL;
        if (next == NULL || next->id == queue->id)
            return next != NULL;
    }
    return false;
}

static const Queue *
target_of(const Queue *queue)
{
    if (queue->alert_queue == NULL || alert_would_loop(queue))
        return NULL;
    return config_queue(queue->alert_queue);
}

bool
alert_is_possible(const Queue *queue)
{
    const Queue *target = target_of(queue);
    return target == NULL || config_try_pin(target);
}

/* Errors quote outsiders, who must not forge a log line, or a chat's <!mention> or <link|text>. */
static char *
plain_line(const char *text)
{
    char *line = pnstrdup(text, pg_mbcliplen(text, (int) strlen(text), MAX_TEXT_BYTES));
    for (char *c = line; *c != '\0'; c++)
    {
        if ((unsigned char) *c < ' ')
            *c = ' ';
        else if (*c == '<')
            *c = '[';
        else if (*c == '>' && (c == line || c[-1] != '='))
            *c = ']';
    }
    return line;
}

static Jsonb *
build_alert(const Queue *queue, const char *kind, const char *contact, const char *line,
            Jsonb *fields)
{
    const int utc = 0;
    Datum now = TimestampTzGetDatum(GetCurrentTimestamp());
    JsonBuilder builder = {0};
    json_open_object(&builder, NULL);
    ListCell *cell;
    foreach (cell, fields != NULL ? json_keys(fields) : NIL)
        json_put_value(&builder, lfirst(cell), json_get(fields, lfirst(cell)));
    json_put_text(&builder, "kind", kind);
    json_put_text(&builder, "database", get_database_name(MyDatabaseId));
    json_put_text(&builder, "queue", queue->name);
    json_put_text(&builder, "contact", contact);
    json_put_text(&builder, "at", JsonEncodeDateTime(NULL, now, TIMESTAMPTZOID, &utc));
    json_put_text(&builder, "text", line);
    json_close_object(&builder);
    return json_finish(&builder);
}

pg_uuid_t
alert_raise(const Queue *queue, const char *kind, const char *text, Jsonb *fields)
{
    const char *contact = json_get_text(fields, "contact");
    if (contact == NULL)
        contact = queue->contact;
    const char *line = plain_line(contact ? psprintf("%s Contact: %s.", text, contact) : text);
    Jsonb *alert = build_alert(queue, kind, contact, line, fields);

    ereport(LOG, errmsg("dlq alert in database \"%s\": %s", get_database_name(MyDatabaseId), line),
            errhidestmt(true));

    const char *notice = json_print(alert);
    if (strlen(notice) >= NOTIFY_BYTES)
        notice = json_print(build_alert(queue, kind, NULL, line, NULL));
    Async_Notify(CHANNEL, notice);

    const Queue *target = target_of(queue);
    if (target == NULL || (target = config_pin_queue(target->name)) == NULL)
        return (pg_uuid_t){{0}};
    return enqueue_one(target, &(Message){.payload = alert});
}

Jsonb *
alert_without_error(Jsonb *alert)
{
    JsonBuilder patch = {0};

    json_open_object(&patch, NULL);
    json_put_value(&patch, "error", &(JsonbValue){.type = jbvNull});
    json_put_text(
        &patch, "text",
        plain_line(psprintf("A failure in queue \"%s\", whose error was erased. Run: %s;",
                            json_get_text(alert, "queue"), json_get_text(alert, "next"))));
    json_close_object(&patch);
    return patch_apply(alert, json_finish(&patch));
}
