/* dlq_schedule and dlq_unschedule. */
#include "postgres.h"

#include "miscadmin.h"
#include "pgtime.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "api/define.h"
#include "api/rights.h"
#include "base/json.h"
#include "base/uuid.h"
#include "engine/enqueue.h"
#include "policy/ascii.h"
#include "policy/cron.h"
#include "shmem/wakeup.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/query.h"

static const char *
schedule_name(FunctionCallInfo fcinfo)
{
    const char *name = ascii_trim(args_required_string(fcinfo, 0, "name"));
    define_check_name("schedule", name);
    return name;
}

/* Two schedules that differ only in letter case would run the same job twice. */
static const char *
known_spelling(const char *name)
{
    Rows row = query("SELECT name FROM dlq.schedule "
                     "WHERE lower(name COLLATE \"C\") = lower($1 COLLATE \"C\")",
                     "s", name);
    return row.count > 0 ? rows_string(&row, 0, 0) : name;
}

/* The listed zone with this name, or else one for this city; NULL if there is none. */
static const char *
nearest_zone(const char *name)
{
    Rows row = query("SELECT name FROM pg_timezone_names, lower($1 COLLATE \"C\") typed "
                     "WHERE lower(name COLLATE \"C\") = typed OR name !~ '^(posix|Etc)/' AND"
                     "  lower(split_part(name, '/', -1) COLLATE \"C\") ="
                     "  translate(btrim(split_part(typed, '/', -1)), ' ', '_') "
                     "ORDER BY lower(name COLLATE \"C\") <> typed, name LIMIT 1",
                     "s", name);
    return row.count > 0 ? rows_string(&row, 0, 0) : NULL;
}

/* PostgreSQL would take 'UTC+2' as a POSIX zone, two hours west, which is seldom what is meant. */
static pg_tz *
parse_zone(const char *typed)
{
    const char *name = ascii_trim(typed);
    bool numbered = strpbrk(name, "0123456789") != NULL;
    pg_tz *zone = name[0] != '\0' ? pg_tzset(name) : NULL;
    bool usable = zone != NULL && pg_tz_acceptable(zone);
    if (usable && !numbered)
        return zone;

    const char *nearest = nearest_zone(name);
    if (!usable || nearest == NULL || pg_strcasecmp(nearest, name) != 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               psprintf("Use a name from pg_timezone_names, such as '%s'.",
                        nearest != NULL ? nearest : "Europe/Berlin"),
               numbered ? "time zone \"%s\" is an offset, whose sign is ambiguous"
                        : "time zone \"%s\" is not known",
               typed);
    return zone;
}

/* Locks the schedule. NULL if there is none; otherwise the caller must have power over it. */
static const Queue *
lock_schedule(const char *name)
{
    Rows row = query("SELECT queue_id FROM dlq.schedule WHERE name = $1 FOR UPDATE", "s", name);
    if (row.count == 0)
        return NULL;
    const Queue *queue = config_queue_by_id(rows_int32(&row, 0, 0));
    rights_require(queue, POWER_DEFINE);
    return queue;
}

static void
audit(const char *action, const Queue *queue, const char *name, const char *cron, const char *zone)
{
    JsonBuilder detail = {0};
    json_open_object(&detail, NULL);
    json_put_text(&detail, "schedule", name);
    json_put_text(&detail, "cron", cron);
    json_put_text(&detail, "timezone", zone);
    json_close_object(&detail);
    audit_write(action, queue, NULL, 0, NULL, json_finish(&detail));
}

PG_FUNCTION_INFO_V1(dlq_schedule);
Datum
dlq_schedule(PG_FUNCTION_ARGS)
{
    PreventCommandIfReadOnly("dlq_schedule()");
    const char *name = schedule_name(fcinfo);
    const char *cron = args_required_string(fcinfo, 1, "cron");
    const Queue *queue =
        rights_pinned_queue(args_required_string(fcinfo, 2, "queue"), POWER_DEFINE);
    Jsonb *payload = args_required_json(fcinfo, 3, "payload");
    pg_tz *zone = parse_zone(args_required_string(fcinfo, 4, "timezone"));
    const char *zone_name = pg_get_timezone_name(zone);
    enqueue_check_size("payload", payload, MAX_PAYLOAD_BYTES);
    TimestampTz next = cron_next(cron_parse(cron), zone, GetCurrentTimestamp());
    pg_uuid_t job_id = uuid_at(next);

    /* Whoever made the row first, the check of powers sees it before it is changed. */
    do
    {
        query("INSERT INTO dlq.schedule "
              "  (name, queue_id, next_run_at, cron, timezone, next_job_id, payload) "
              "VALUES ($1, $2, $3, $4, $5, $6, '{}') ON CONFLICT DO NOTHING",
              "siTssu", name, queue->id, next, cron, zone_name, &job_id);
        name = known_spelling(name);
    } while (lock_schedule(name) == NULL);

    /* Saying the same again, as a migration does, must not lose a run that is due. */
    query("UPDATE dlq.schedule SET cron = $2, timezone = $3, next_run_at = $4, next_job_id = $5 "
          "WHERE name = $1 AND NOT ((cron, timezone) = ($2, $3) AND isfinite(next_run_at))",
          "sssTu", name, cron, zone_name, next, &job_id);
    Rows saved = query("UPDATE dlq.schedule SET queue_id = $2, payload = $3 "
                       "WHERE name = $1 RETURNING next_run_at",
                       "sij", name, queue->id, payload);
    audit("schedule", queue, name, cron, zone_name);
    next = rows_int64(&saved, 0, 0);
    wakeup_chore(CHORE_SCHEDULES, next);
    PG_RETURN_TIMESTAMPTZ(next);
}

PG_FUNCTION_INFO_V1(dlq_unschedule);
Datum
dlq_unschedule(PG_FUNCTION_ARGS)
{
    PreventCommandIfReadOnly("dlq_unschedule()");
    const char *name = known_spelling(schedule_name(fcinfo));
    const Queue *queue = lock_schedule(name);
    if (queue == NULL)
        PG_RETURN_BOOL(false);
    query("DELETE FROM dlq.schedule WHERE name = $1", "s", name);
    audit("unschedule", queue, name, NULL, NULL);
    PG_RETURN_BOOL(true);
}
