/* Reads the selectors of dlq_replay, and finds the open cases that they match. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "api/case_args.h"
#include "api/define.h"
#include "api/replay_select.h"
#include "base/compat.h"
#include "base/uuid.h"
#include "policy/classify.h"
#include "store/config.h"
#include "store/query.h"

/* An omitted selector arrives as this or the nil id, so that NULL can be told from it. */
#define ANY "*"
#define NO_MAX_JOBS PG_INT64_MAX

#define FILTERS                                                                                    \
    "c.closed_at IS NULL AND c.state <> 'replaying' AND ($1 IS NULL OR c.queue_id = ANY ($1)) "    \
    "AND ($2 IS NULL OR c.signature = $2) AND ($3 IS NULL OR c.error_class = $3) "                 \
    "AND c.quarantined_at >= $4 AND c.quarantined_at < $5 "
#define ANY_JOB "dlq.quarantine c WHERE $7 IS NULL AND "

/* Fenced off, or stale statistics make each call walk the index of open cases. */
#define NAMED_JOBS                                                                                 \
    "(SELECT DISTINCT unnest($7) AS id) named, LATERAL (SELECT ctid, * FROM dlq.quarantine "       \
    "WHERE job_id = named.id OFFSET 0) c WHERE "
#define GATHER(jobs, order)                                                                        \
    "SELECT queue_id, string_agg(pick, '') FROM (SELECT c.queue_id, "                              \
    "int8send(coalesce(c.lane_seq, 0)) || uuid_send(c.job_id) || tidsend(c.ctid) AS pick "         \
    "FROM " jobs FILTERS order " LIMIT $6) c "                                                     \
    "GROUP BY queue_id"
#define OLDEST_FIRST "ORDER BY c.job_id"

static Datum
selector_arg(FunctionCallInfo fcinfo, int n, const char *name)
{
    if (PG_ARGISNULL(n))
        refuse(ERRCODE_NULL_VALUE_NOT_ALLOWED,
               "A null never means every job. Give a value, or leave the argument out.",
               "%s cannot be null", name);
    return PG_GETARG_DATUM(n);
}

static char *
selector_text(FunctionCallInfo fcinfo, int n, const char *name)
{
    char *value = TextDatumGetCString(selector_arg(fcinfo, n, name));
    return strcmp(value, ANY) == 0 ? NULL : value;
}

static void
check_limit(int64 jobs, const char *hint)
{
    if (jobs > MAX_REPLAY_JOBS)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, hint, "a replay cannot hold more than %d jobs",
               MAX_REPLAY_JOBS);
}

static int
count_ids(const ArrayType *ids)
{
    return ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids));
}

static ArrayType *
read_job_ids(FunctionCallInfo fcinfo)
{
    ArrayType *ids = DatumGetArrayTypeP(selector_arg(fcinfo, REPLAY_ARG_JOB_IDS, "job_ids"));

    if (array_contains_nulls(ids))
        refuse(ERRCODE_NULL_VALUE_NOT_ALLOWED, "Leave that element out.",
               "job_ids cannot hold a null");
    check_limit(count_ids(ids), "Split job_ids over several replays.");
    if (count_ids(ids) == 1 && !uuid_is_set((const pg_uuid_t *) ARR_DATA_PTR(ids)))
        return NULL;
    return ids;
}

const Step *
selector_step(const Queue *queue, const char *name)
{
    const Step *step = define_similar_step(queue, name);

    if (step == NULL)
        refuse(ERRCODE_UNDEFINED_OBJECT, "List them: SELECT * FROM dlq.steps;",
               "queue \"%s\" has no step \"%s\"", queue->name, name);
    return step;
}

Selector
selector_read(FunctionCallInfo fcinfo)
{
    Selector selector = {
        .job_id = DatumGetUUIDP(selector_arg(fcinfo, REPLAY_ARG_JOB_ID, "job_id")),
        .job_ids = read_job_ids(fcinfo),
        .since = DatumGetTimestampTz(selector_arg(fcinfo, REPLAY_ARG_SINCE, "since")),
        .until = DatumGetTimestampTz(selector_arg(fcinfo, REPLAY_ARG_UNTIL, "until")),
        .max_jobs = DatumGetInt64(selector_arg(fcinfo, REPLAY_ARG_MAX_JOBS, "max_jobs")),
    };
    const char *queue = selector_text(fcinfo, REPLAY_ARG_QUEUE, "queue");
    const char *error_class = selector_text(fcinfo, REPLAY_ARG_ERROR_CLASS, "error_class");
    Cause cause;

    case_args_require_somewhere(POWER_REPLAY);
    if (!uuid_is_set(selector.job_id))
        selector.job_id = NULL;
    if (selector.job_id != NULL && selector.job_ids != NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Put all the ids in job_ids.",
               "job_id and job_ids cannot be used together");
    if (selector.max_jobs < 1)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Leave it out to select every matching case.",
               "max_jobs must be at least 1");
    if (selector.max_jobs != NO_MAX_JOBS)
        check_limit(selector.max_jobs, "Lower max_jobs, or leave it out.");
    if (selector.since > selector.until)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Swap them.", "since is later than until");
    if (queue != NULL)
        selector.queue = rights_queue(queue, POWER_REPLAY);
    if (error_class != NULL)
        selector.error_class = class_name(class_parse(error_class));
    if (selector_text(fcinfo, REPLAY_ARG_SIGNATURE, "signature") != NULL)
    {
        selector.signature = case_args_word(fcinfo, REPLAY_ARG_SIGNATURE, "signature");
        case_args_cause(selector.signature, POWER_REPLAY, ACCESS_READ, &cause);
    }
    return selector;
}

bool
selector_is_empty(const Selector *selector)
{
    return selector->job_id == NULL && selector->job_ids == NULL && selector->queue == NULL &&
           selector->signature == NULL && selector->error_class == NULL &&
           TIMESTAMP_IS_NOBEGIN(selector->since) && TIMESTAMP_IS_NOEND(selector->until);
}

/* Jobs that are named are not passed over in silence: a missing power is an error. */
static NullableDatum
queues_to_search(const Selector *selector)
{
    ArrayBuildState *ids = initArrayResult(INT4OID, CurrentMemoryContext, false);
    ListCell *cell;

    if (selector->queue == NULL && (selector->job_id != NULL || selector->job_ids != NULL))
        return (NullableDatum){.isnull = true};
    foreach (cell, config_all_queues())
    {
        const Queue *queue = lfirst(cell);
        if (selector->queue != NULL ? queue->id == selector->queue->id
                                    : rights_has(queue, POWER_REPLAY))
            accumArrayResult(ids, Int32GetDatum(queue->id), false, INT4OID, CurrentMemoryContext);
    }
    return (NullableDatum){.value = makeArrayResult(ids, CurrentMemoryContext)};
}

static Rows
search(const Selector *selector)
{
    ArrayType *ids = selector->job_ids;

    if (selector->job_id != NULL)
    {
        Datum id = UUIDPGetDatum(selector->job_id);
        ids = construct_array(&id, 1, UUIDOID, UUID_LEN, false, TYPALIGN_CHAR);
    }

    int64 limit = Min(selector->max_jobs, MAX_REPLAY_JOBS + 1);
    const char *sql = ids != NULL                   ? GATHER(NAMED_JOBS, OLDEST_FIRST)
                      : limit == selector->max_jobs ? GATHER(ANY_JOB, OLDEST_FIRST)
                                                    : GATHER(ANY_JOB, "");
    return query(sql, "xssxxlx", INT4ARRAYOID, queues_to_search(selector), selector->signature,
                 selector->error_class, TIMESTAMPTZOID,
                 (NullableDatum){.value = TimestampTzGetDatum(selector->since)}, TIMESTAMPTZOID,
                 (NullableDatum){.value = TimestampTzGetDatum(selector->until)}, limit,
                 UUIDARRAYOID, (NullableDatum){PointerGetDatum(ids), ids == NULL});
}

static int
compare_picks(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(Pick));
}

static int
compare_cohorts(const ListCell *a, const ListCell *b)
{
    return ((const Cohort *) lfirst(a))->queue->id - ((const Cohort *) lfirst(b))->queue->id;
}

List *
selector_match(const Selector *selector)
{
    Rows rows = search(selector);
    List *cohorts = NIL;
    int matched = 0;

    for (uint64 i = 0; i < rows.count; i++)
    {
        const Queue *queue = config_queue_by_id(rows_int32(&rows, i, 0));
        if (queue == NULL)
            continue;

        bytea *picks = DatumGetByteaP(rows_cell(&rows, i, 1).value);
        Cohort *cohort = palloc(sizeof(Cohort));
        rights_require(queue, POWER_REPLAY);
        *cohort = (Cohort){queue, (const Pick *) VARDATA(picks),
                           (int) (VARSIZE_ANY_EXHDR(picks) / sizeof(Pick))};
        matched += cohort->count;
        check_limit(matched,
                    "Add max_jobs => " CppAsString2(MAX_REPLAY_JOBS) " to take the oldest.");
        qsort(VARDATA(picks), cohort->count, sizeof(Pick), compare_picks);
        cohorts = lappend(cohorts, cohort);
    }
    list_sort(cohorts, compare_cohorts);
    if (selector->job_ids != NULL && matched < count_ids(selector->job_ids))
        ereport(NOTICE, errmsg("%d of the %d job_ids select an open case", matched,
                               count_ids(selector->job_ids)));
    return cohorts;
}

static void
print_time(StringInfo out, const char *name, TimestampTz time)
{
    if (!TIMESTAMP_NOT_FINITE(time))
        appendStringInfo(out, ", %s => '%s'", name,
                         JsonEncodeDateTime(NULL, TimestampTzGetDatum(time), TIMESTAMPTZOID, NULL));
}

void
selector_print(StringInfo out, const Selector *selector, const Cohort *cohort)
{
    if (selector->job_id != NULL)
    {
        appendStringInfo(out, "'%s'", uuid_print(selector->job_id));
        return;
    }
    if (selector->job_ids != NULL)
    {
        for (int i = 0; i < cohort->count; i++)
        {
            char *id = uuid_print(&cohort->picks[i].job_id);
            appendStringInfo(out, "%s%s", i == 0 ? "job_ids => '{" : ",", id);
            pfree(id);
        }
        appendStringInfoString(out, "}'");
        return;
    }
    appendStringInfo(out, "queue => %s", quote_literal_cstr(cohort->queue->name));
    if (selector->signature != NULL)
        appendStringInfo(out, ", signature => %s", quote_literal_cstr(selector->signature));
    if (selector->error_class != NULL)
        appendStringInfo(out, ", error_class => '%s'", selector->error_class);
    print_time(out, "since", selector->since);
    print_time(out, "until", selector->until);
    if (selector->max_jobs != NO_MAX_JOBS)
        appendStringInfo(out, ", max_jobs => %d", cohort->count);
}
