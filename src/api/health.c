/* dlq_health and the metrics: their powers, and what SQL cannot see. The rest is in sql/6*. */
#include "postgres.h"

#include "catalog/pg_authid_d.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "api/rights.h"
#include "engine/alert.h"
#include "shmem/status.h"
#include "store/config.h"
#include "store/query.h"
#include "store/queue_ids.h"

#define MAX_COLUMNS 4

static bool
is_monitor(void)
{
    return has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
}

static bool
may_watch(const Queue *queue)
{
    return is_monitor() || rights_has(queue, POWER_READ);
}

/* Runs a report on the queues that the caller may watch, given as $1. */
static Rows
report(const char *sql)
{
    NullableDatum queues = queue_ids_where(may_watch);
    ArrayType *ids = DatumGetArrayTypeP(queues.value);
    if (ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids)) == 0 && !is_monitor() &&
        !has_privs_of_role(GetUserId(), ROLE_PG_DATABASE_OWNER))
        rights_require(NULL, POWER_READ);
    return query(sql, "x", INT4ARRAYOID, queues);
}

static Datum
return_report(FunctionCallInfo fcinfo, const char *sql)
{
    Rows rows = report(sql);
    result_begin(fcinfo);
    for (uint64 row = 0; row < rows.count; row++)
    {
        Datum values[MAX_COLUMNS];
        bool nulls[MAX_COLUMNS];
        for (int column = 0; column < rows.width; column++)
        {
            NullableDatum cell = rows_cell(&rows, row, column);
            values[column] = cell.value;
            nulls[column] = cell.isnull;
        }
        result_add(fcinfo, values, nulls);
    }
    return (Datum) 0;
}

PG_FUNCTION_INFO_V1(dlq_health);
Datum
dlq_health(PG_FUNCTION_ARGS)
{
    return return_report(fcinfo, "SELECT name, status, detail, hint FROM dlq.health_of($1)");
}

PG_FUNCTION_INFO_V1(dlq_metric_rows);
Datum
dlq_metric_rows(PG_FUNCTION_ARGS)
{
    return return_report(fcinfo, "SELECT metric, labels, value FROM dlq.metrics_of($1)");
}

PG_FUNCTION_INFO_V1(dlq_metrics);
Datum
dlq_metrics(PG_FUNCTION_ARGS)
{
    Rows rows = report("SELECT dlq.metrics_text_of($1)");
    return rows_cell(&rows, 0, 0).value;
}

PG_FUNCTION_INFO_V1(dlq_worker_status);
Datum
dlq_worker_status(PG_FUNCTION_ARGS)
{
    WorkerStatus status = status_of_workers();
    Datum values[] = {BoolGetDatum(dlq_enabled), BoolGetDatum(status.launcher_pid != 0),
                      Int32GetDatum(status.runners), TimestampTzGetDatum(status.starved_since)};
    bool nulls[lengthof(values)] = {[3] = status.starved_since == 0};
    result_begin(fcinfo);
    result_add(fcinfo, values, nulls);
    return (Datum) 0;
}

PG_FUNCTION_INFO_V1(dlq_queue_status);
Datum
dlq_queue_status(PG_FUNCTION_ARGS)
{
    result_begin(fcinfo);
    ListCell *cell;
    foreach (cell, config_all_queues())
    {
        const Queue *queue = lfirst(cell);
        Datum values[] = {Int32GetDatum(queue->id), BoolGetDatum(queue->paused),
                          BoolGetDatum(queue->copied), BoolGetDatum(alert_would_loop(queue))};
        result_add(fcinfo, values, NULL);
    }
    return (Datum) 0;
}
