/* Alerts are about causes, not jobs, so any number of like failures page once. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "base/uuid.h"
#include "engine/alert.h"
#include "store/cases.h"
#include "store/config.h"
#include "store/query.h"
#include "store/queue_ids.h"

#define ALERTS_PER_SLICE 25
#define CAUSES_PER_SLICE 500

/* How soon to look again at a cause that an open transaction is changing. */
#define LOCKED_RETRY USECS_PER_SEC
#define SLICE_PAUSE (USECS_PER_SEC / 50)

#define UNANNOUNCED "(alerted_at IS NULL OR alerted_at < recurred_at) AND queue_id = ANY ($1)"

/* A search for overdue causes that takes several slices. */
static struct
{
    NameData after; /* the last signature looked at */
    TimestampTz next;
} search;

static void
note_alert_job(Cause *cause, const pg_uuid_t *job_id)
{
    Size known = cause->alert_jobs != NULL ? VARSIZE_ANY_EXHDR(cause->alert_jobs) : 0;
    bytea *ids = palloc(VARHDRSZ + known + UUID_LEN);

    SET_VARSIZE(ids, VARHDRSZ + known + UUID_LEN);
    if (known > 0)
        memcpy(VARDATA(ids), VARDATA_ANY(cause->alert_jobs), known);
    memcpy(VARDATA(ids) + known, job_id, UUID_LEN);
    cause->alert_jobs = ids;
}

/* The caller saves the cause. */
static void
raise_for_cause(Cause *cause, const Queue *queue, const char *kind, const char *headline)
{
    Rows rule = query("SELECT contact, remedy FROM dlq.error_rule WHERE queue_id = $1 "
                      "AND (lower(code) = lower($2) OR code IS NULL AND error_class = $3) ORDER BY "
                      "code NULLS LAST",
                      "iss", cause->queue_id, cause->error_code, cause->error_class);
    const char *contact = NULL;
    const char *remedy = NULL;
    for (uint64 i = 0; i < rule.count; i++)
    {
        contact = contact != NULL ? contact : rows_string(&rule, i, 0);
        remedy = remedy != NULL ? remedy : rows_string(&rule, i, 1);
    }
    const char *next = psprintf("SELECT * FROM dlq.dead_letters WHERE signature = %s",
                                quote_literal_cstr(cause->signature));

    JsonBuilder builder = {0};
    json_open_object(&builder, NULL);
    json_put_text(&builder, "signature", cause->signature);
    json_put_text(&builder, "step", cause->step);
    json_put_text(&builder, "error_class", cause->error_class);
    json_put_text(&builder, "error_code", cause->error_code);
    json_put_text(&builder, "error", cause->error);
    json_put_text(&builder, "contact", contact);
    json_put_text(&builder, "remedy", remedy);
    json_put_text(&builder, "next", next);
    json_close_object(&builder);

    int shown = cause->error ? pg_mbcliplen(cause->error, (int) strlen(cause->error), 500) : 0;
    pg_uuid_t job_id = alert_raise(queue, kind,
                                   psprintf("%s in queue \"%s\", step \"%s\" (%s): %.*s. Run: %s;",
                                            headline, queue->name, cause->step, cause->error_class,
                                            shown, cause->error ? cause->error : "", next),
                                   json_finish(&builder));
    if (uuid_is_set(&job_id) && cause->error != NULL)
        note_alert_job(cause, &job_id);
}

/* Gives the cause's queue, or NULL if an open transaction is in the way of its alert. */
static const Queue *
lock_cause(const char *signature, Cause *cause)
{
    Datum key = CStringGetTextDatum(signature);
    if (table_get(&cause_table, &key, ACCESS_TRY_LOCK, cause) != FOUND_ROW)
        return NULL;
    const Queue *queue = config_queue_by_id(cause->queue_id);
    return queue != NULL && alert_is_possible(queue) ? queue : NULL;
}

static bool
announce(const char *signature, TimestampTz now)
{
    Cause cause;
    const Queue *queue = lock_cause(signature, &cause);
    if (queue == NULL)
        return false;
    if (cause.alerted_at == 0)
        raise_for_cause(&cause, queue, "new_signature", "A new kind of failure");
    if (cause.recurred_at > cause.alerted_at)
        raise_for_cause(&cause, queue, "recurrence", "A failure that was marked fixed is back");
    cause.alerted_at = Max(now, cause.recurred_at);
    table_update(&cause_table, &cause);
    return true;
}

static TimestampTz
announce_causes(NullableDatum queues, TimestampTz now)
{
    Rows rows = query("SELECT signature FROM dlq.cause WHERE " UNANNOUNCED
                      " ORDER BY first_seen LIMIT $2 FOR UPDATE SKIP LOCKED",
                      "xi", INT4ARRAYOID, queues, ALERTS_PER_SLICE);
    int announced = 0;
    for (uint64 i = 0; i < rows.count; i++)
        announced += announce(rows_string(&rows, i, 0), now);
    if (announced == ALERTS_PER_SLICE)
        return now;
    rows = query("SELECT FROM dlq.cause WHERE " UNANNOUNCED " LIMIT 1", "x", INT4ARRAYOID, queues);
    return rows.count > 0 ? now + LOCKED_RETRY : DT_NOEND;
}

static bool
escalate(const char *signature, TimestampTz now)
{
    Cause cause;
    const Queue *queue = lock_cause(signature, &cause);
    if (queue == NULL)
        return false;
    Interval wait = {.day = (int32) (queue->escalate_after / USECS_PER_DAY),
                     .time = queue->escalate_after % USECS_PER_DAY};
    char *waited = DatumGetCString(DirectFunctionCall1(interval_out, IntervalPGetDatum(&wait)));
    raise_for_cause(&cause, queue, "escalation", psprintf("Cases are open after %s", waited));
    cause.escalated_at = now;
    table_update(&cause_table, &cause);
    return true;
}

/* When the search must run again if nothing new is committed: for a hold that ends, at least. */
static TimestampTz
end_search(TimestampTz now)
{
    search.after = (NameData){0};
    Rows hold = query("SELECT coalesce(min(held_until), 'infinity') FROM dlq.quarantine "
                      "WHERE closed_at IS NULL AND held_until > $1",
                      "T", now);
    return Min(search.next, rows_int64(&hold, 0, 0));
}

/* Running the next slice uses up the wake-ups of cases opened meanwhile, so stand in for them. */
static TimestampTz
pause_search(const char *after, TimestampTz now)
{
    namestrcpy(&search.after, after);
    ListCell *cell;
    foreach (cell, config_all_queues())
        search.next = Min(search.next, now + ((Queue *) lfirst(cell))->escalate_after);
    return now + SLICE_PAUSE;
}

/*
 * A cause escalates when its oldest case that is not held is overdue, and again only once the
 * cases that were there at that time have been dealt with.
 */
static TimestampTz
escalate_causes(NullableDatum queues, TimestampTz now)
{
    if (NameStr(search.after)[0] == '\0')
        search.next = DT_NOEND;
    Rows rows = query("SELECT c.signature, c.queue_id, c.escalated_at, ("
                      "  SELECT q.quarantined_at FROM dlq.quarantine q"
                      "  WHERE q.signature = c.signature AND q.closed_at IS NULL"
                      "    AND (q.state <> 'held' OR q.held_until <= $3)"
                      "  ORDER BY q.quarantined_at LIMIT 1) "
                      "FROM dlq.cause c WHERE c.signature > $2 AND c.queue_id = ANY ($1) "
                      "ORDER BY c.signature LIMIT $4",
                      "xsTi", INT4ARRAYOID, queues, NameStr(search.after), now, CAUSES_PER_SLICE);
    int raised = 0;
    for (uint64 i = 0; i < rows.count; i++)
    {
        const char *signature = rows_string(&rows, i, 0);
        const Queue *queue = config_queue_by_id(rows_int32(&rows, i, 1));
        TimestampTz oldest = rows_int64(&rows, i, 3);
        if (queue != NULL && oldest > rows_int64(&rows, i, 2))
        {
            if (oldest + queue->escalate_after > now)
                search.next = Min(search.next, oldest + queue->escalate_after);
            else if (escalate(signature, now))
                raised++;
            else
                search.next = Min(search.next, now + LOCKED_RETRY);
        }
        if (raised == ALERTS_PER_SLICE || i + 1 == CAUSES_PER_SLICE)
            return pause_search(signature, now);
    }
    return end_search(now);
}

TimestampTz
alert_chore(TimestampTz now)
{
    NullableDatum queues = queue_ids_at_home();
    TimestampTz announce_at = announce_causes(queues, now);
    if (announce_at <= now)
        return now;
    TimestampTz escalate_at = escalate_causes(queues, now);
    return Min(announce_at, escalate_at);
}
