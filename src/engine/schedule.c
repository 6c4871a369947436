/* A run's job and the move of next_run_at commit together, so no slot is run twice. */
#include "postgres.h"

#include "utils/json.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "base/uuid.h"
#include "engine/alert.h"
#include "engine/enqueue.h"
#include "engine/schedule.h"
#include "policy/cron.h"
#include "store/config.h"
#include "store/query.h"
#include "store/queue_ids.h"

#define RUNS_PER_SLICE 50
#define SLICE_PAYLOAD_BYTES ((Size) 1024 * 1024)

/* How soon to look again at a due schedule that an open transaction is changing. */
#define LOCKED_RETRY USECS_PER_SEC

static Jsonb *
run_headers(const char *name, TimestampTz slot)
{
    const int utc = 0;
    JsonBuilder builder = {0};
    json_open_object(&builder, NULL);
    json_put_text(&builder, "schedule", name);
    json_put_text(&builder, "scheduled_for",
                  JsonEncodeDateTime(NULL, TimestampTzGetDatum(slot), TIMESTAMPTZOID, &utc));
    json_close_object(&builder);
    return json_finish(&builder);
}

/* Another server's time zone data may lack a zone. That must not stop the other schedules. */
static TimestampTz
next_run(const Queue *queue, const char *name, const char *cron, const char *timezone,
         TimestampTz now)
{
    pg_tz *zone = pg_tzset(timezone);
    if (zone != NULL)
        return cron_next(cron_parse(cron), zone, now);
    alert_raise(queue, "schedule_stopped",
                psprintf("Schedule \"%s\" has stopped, as this server has no time zone \"%s\".",
                         name, timezone),
                NULL);
    return DT_NOEND;
}

/* For a locked schedule. Returns the payload's size, or 0 if its queue is being changed. */
static Size
run_schedule(const char *name, TimestampTz now, ScheduleRun *run)
{
    Rows row = query("SELECT queue_id, cron, timezone, next_run_at, payload, next_job_id "
                     "FROM dlq.schedule WHERE name = $1",
                     "s", name);
    const Queue *queue = config_queue_by_id(rows_int32(&row, 0, 0));
    if (queue == NULL || !config_try_pin(queue))
        return 0;

    *run = (ScheduleRun){.job_id = rows_uuid(&row, 0, 5), .slot = rows_int64(&row, 0, 3)};

    Message message = {.payload = rows_json(&row, 0, 4),
                       .headers = run_headers(name, run->slot),
                       .job_id = &run->job_id};
    enqueue_one(queue, &message);

    TimestampTz next = next_run(queue, name, rows_string(&row, 0, 1), rows_string(&row, 0, 2), now);
    pg_uuid_t next_id = uuid_at(next);
    query("UPDATE dlq.schedule SET next_run_at = $2, last_run_at = $3, last_job_id = next_job_id, "
          "next_job_id = $4 WHERE name = $1",
          "sTTu", name, next, now, &next_id);
    return VARSIZE(message.payload);
}

List *
schedule_run_due(int32 queue_id)
{
    TimestampTz now = GetCurrentTimestamp();
    Rows due = query("SELECT name FROM dlq.schedule WHERE next_run_at <= $2 AND queue_id = $1"
                     " FOR UPDATE",
                     "iT", queue_id, now);
    ScheduleRun *runs = palloc(due.count * sizeof(ScheduleRun));
    List *made = NIL;

    for (uint64 i = 0; i < due.count; i++)
        if (run_schedule(rows_string(&due, i, 0), now, &runs[i]) > 0)
            made = lappend(made, &runs[i]);
    return made;
}

TimestampTz
schedule_chore(TimestampTz now)
{
    NullableDatum queues = queue_ids_at_home();
    Rows due = query("SELECT name FROM dlq.schedule WHERE next_run_at <= $2 AND queue_id = ANY ($1)"
                     " ORDER BY next_run_at LIMIT $3 FOR UPDATE SKIP LOCKED",
                     "xTi", INT4ARRAYOID, queues, now, RUNS_PER_SLICE);
    Size bytes = 0;
    for (uint64 i = 0; i < due.count && bytes < SLICE_PAYLOAD_BYTES; i++)
        bytes += run_schedule(rows_string(&due, i, 0), now, &(ScheduleRun){0});
    if ((due.count == RUNS_PER_SLICE && bytes > 0) || bytes >= SLICE_PAYLOAD_BYTES)
        return now;

    Rows next = query("SELECT coalesce(min(next_run_at), 'infinity'), EXISTS ("
                      "  SELECT FROM dlq.schedule WHERE next_run_at <= $2 AND queue_id = ANY ($1)) "
                      "FROM dlq.schedule WHERE next_run_at > $2 AND queue_id = ANY ($1)",
                      "xT", INT4ARRAYOID, queues, now);
    TimestampTz at = rows_int64(&next, 0, 0);
    return rows_bool(&next, 0, 1) ? Min(at, now + LOCKED_RETRY) : at;
}
