/* dlq_drop_step and dlq_drop_queue. Neither strands a job. */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/args.h"
#include "api/define.h"
#include "base/json.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/query.h"

PG_FUNCTION_INFO_V1(dlq_drop_step);
PG_FUNCTION_INFO_V1(dlq_drop_queue);

/* One statement, so that a job on its way from one table to the other is seen. */
static void
refuse_open_jobs(const Queue *queue, const Step *step, const char *refusal)
{
    Rows rows = query("SELECT EXISTS (SELECT FROM dlq.outbox "
                      "               WHERE queue_id = $1 AND $2 IN (0, track >> 4)), "
                      "       EXISTS (SELECT FROM dlq.quarantine WHERE closed_at IS NULL "
                      "               AND queue_id = $1 AND $2 IN (0, track >> 4))",
                      "ii", queue->id, step != NULL ? step->id : 0);
    const char *filter = psprintf("queue = %s%s%s", quote_literal_cstr(queue->name),
                                  step != NULL ? " AND step = " : "",
                                  step != NULL ? quote_literal_cstr(step->name) : "");

    if (rows_bool(&rows, 0, 0))
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               psprintf("Let them finish, or cancel them with dlq_cancel. See SELECT * FROM "
                        "dlq.jobs WHERE %s.",
                        filter),
               "%s while it would strand live jobs", refusal);
    if (rows_bool(&rows, 0, 1))
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               psprintf("Close them with dlq_replay or dlq_resolve. See SELECT * FROM "
                        "dlq.dead_letters WHERE %s.",
                        filter),
               "%s while it would strand open cases", refusal);
}

void
define_require_no_jobs(const Queue *queue, const Step *step, const char *refusal)
{
    refuse_open_jobs(queue, step, refusal);

    /* A job that races the drop of a step moves on from its tombstone. */
    if (step != NULL)
        return;

    /* Producers are held up only once this is likely to succeed. */
    config_exclude_pins(queue);
    refuse_open_jobs(queue, step, refusal);
}

static bool
is_only_step(const Step *step)
{
    const Queue *queue = step->queue;

    for (int i = 0; i < queue->step_count; i++)
        if (!queue->steps[i].dropped && i != step->index)
            return false;
    return true;
}

Datum
dlq_drop_step(PG_FUNCTION_ARGS)
{
    const Queue *queue = define_lock_queue(args_required_string(fcinfo, 0, "queue"));
    const Step *step = define_require_step(queue, args_required_string(fcinfo, 1, "step"));

    if (is_only_step(step))
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "Define another step first, or use dlq_drop_queue.",
               "cannot drop \"%s\", the only step of queue \"%s\"", step->name, queue->name);
    define_require_no_jobs(queue, step, psprintf("cannot drop step \"%s\"", step->name));

    /* A tombstone names no function and no destination. */
    query("UPDATE dlq.step SET dropped = true, revision = revision + 1, handler = NULL, "
          "url = NULL, probe = NULL, probe_url = NULL, compensate = NULL, compensate_url = NULL, "
          "headers = NULL, body = NULL, compensate_body = NULL, sign_with = NULL, match = NULL "
          "WHERE step_id = $1",
          "i", step->id);
    config_changed();

    audit_write("drop_step", queue, NULL, 0, NULL, json_pair("step", step->name));
    PG_RETURN_VOID();
}

/* Otherwise a later queue of the same name, whoever owns it, would be sent their alerts. */
static void
forget_as_alert_queue(const Queue *queue)
{
    Rows rows = query("UPDATE dlq.queue SET alert_queue = NULL "
                      "WHERE alert_queue = $1 AND name <> $1 RETURNING name",
                      "s", queue->name);

    for (uint64 i = 0; i < rows.count; i++)
        ereport(WARNING, errmsg("queue \"%s\" has lost its alert_queue", rows_string(&rows, i, 0)),
                errhint("Its alerts still go to the server log and the channel dlq_alerts."));
}

/* The tables are found by their column, so that a new one cannot be forgotten. */
static void
delete_rows(const Queue *queue)
{
    Rows tables = query("SELECT c.oid::regclass::text FROM pg_class c "
                        "JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'queue_id' "
                        "JOIN pg_depend d ON d.classid = c.tableoid AND d.objid = c.oid "
                        "JOIN pg_extension e ON e.tableoid = d.refclassid AND e.oid = d.refobjid "
                        "WHERE e.extname = 'dlq' AND d.deptype = 'e' AND c.relkind = 'r' "
                        "AND c.relname <> 'audit' ORDER BY c.oid",
                        "");

    query("DELETE FROM dlq.replay_item "
          "WHERE replay_id IN (SELECT replay_id FROM dlq.replay WHERE queue_id = $1)",
          "i", queue->id);
    for (uint64 i = 0; i < tables.count; i++)
        query(psprintf("DELETE FROM %s WHERE queue_id = $1", rows_string(&tables, i, 0)), "i",
              queue->id);
}

Datum
dlq_drop_queue(PG_FUNCTION_ARGS)
{
    const Queue *queue = define_lock_queue(args_required_string(fcinfo, 0, "queue"));

    define_require_no_jobs(queue, NULL, psprintf("cannot drop queue \"%s\"", queue->name));
    forget_as_alert_queue(queue);
    delete_rows(queue);
    config_changed();
    audit_write("drop_queue", queue, NULL, 0, NULL, NULL);
    PG_RETURN_VOID();
}
