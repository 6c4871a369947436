/* The launcher: starts a worker wherever work is due, and shares out the slots when they are few.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "shmem/casualty.h"
#include "shmem/status.h"
#include "worker/worker.h"

/* While workers live it looks this often, and work that waited as long gets one more runner. */
#define WATCH_INTERVAL 50000

/* A busy worker keeps its slot this long before it gives way; longer with calls in flight. */
#define TURN_TIME 200000
#define TURN_TIME_IN_CALLS (2 * USECS_PER_SEC)

#define WARN_AFTER (2 * USECS_PER_SEC)
#define WARN_EVERY (5 * USECS_PER_MINUTE)

typedef struct Start
{
    BackgroundWorkerHandle *handle;
    uint32 serial;
} Start;

static Start starts[MAX_WORKERS];
static TimestampTz starved_since;

static BackgroundWorker
describe_worker(const char *type, const char *function)
{
    BackgroundWorker worker = {
        .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
        .bgw_start_time = BgWorkerStart_RecoveryFinished,
        .bgw_restart_time = BGW_NEVER_RESTART,
        .bgw_library_name = "dlq",
    };

    strlcpy(worker.bgw_name, type, BGW_MAXLEN);
    strlcpy(worker.bgw_type, type, BGW_MAXLEN);
    strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
    return worker;
}

void
launcher_register(void)
{
    BackgroundWorker launcher = describe_worker("dlq launcher", "dlq_launcher_main");

    launcher.bgw_restart_time = 1;
    RegisterBackgroundWorker(&launcher);
}

static List *
list_databases(void)
{
    MemoryContext caller = CurrentMemoryContext;
    List *databases = NIL;
    HeapTuple tuple;

    StartTransactionCommand();
    (void) GetTransactionSnapshot();
    MemoryContextSwitchTo(caller);

    Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
    while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
    {
        Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

        if (database->datallowconn && !database_is_invalid_form(database))
            databases = lappend_oid(databases, database->oid);
    }
    table_endscan(scan);
    table_close(catalog, AccessShareLock);
    CommitTransactionCommand();
    MemoryContextSwitchTo(caller);
    return databases;
}

static void
forget_stopped_workers(void)
{
    pid_t pid;

    for (int slot = 0; slot < MAX_WORKERS; slot++)
    {
        if (starts[slot].handle == NULL ||
            GetBackgroundWorkerPid(starts[slot].handle, &pid) != BGWH_STOPPED)
            continue;
        registry_abandon(slot, starts[slot].serial);
        pfree(starts[slot].handle);
        starts[slot].handle = NULL;
    }
}

/* False if the server has no slot for it. */
static bool
start_worker(const Demand *demand, Survey *survey, TimestampTz now)
{
    BackgroundWorker worker = OidIsValid(demand->owner)
                                  ? describe_worker("dlq runner", "dlq_runner_main")
                                  : describe_worker("dlq dispatcher", "dlq_dispatcher_main");
    Start start = {0};
    int slot = registry_reserve(demand, now, &start.serial);

    if (slot < 0)
        return true;
    worker.bgw_main_arg = Int32GetDatum(slot);
    worker.bgw_notify_pid = MyProcPid;
    memcpy(worker.bgw_extra, &start.serial, sizeof(start.serial));

    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    bool started = RegisterDynamicBackgroundWorker(&worker, &start.handle);
    MemoryContextSwitchTo(caller);
    if (!started)
    {
        registry_abandon(slot, start.serial);
        return false;
    }
    if (starts[slot].handle != NULL)
        pfree(starts[slot].handle);
    starts[slot] = start;
    survey->workers[slot] =
        (Worker){.database = demand->database, .owner = demand->owner, .started_at = now};
    survey->worker_count = Max(survey->worker_count, slot + 1);
    return true;
}

typedef struct Census
{
    int workers;
    int runners;
    int serving;   /* this demand */
    int available; /* of those, the ones that will get to it soon */
    int leaving;   /* asked a moment ago */
} Census;

static Census
take_census(const Survey *survey, const Demand *demand, TimestampTz now)
{
    Census census = {0};

    for (int i = 0; i < survey->worker_count; i++)
    {
        const Worker *worker = &survey->workers[i];
        bool serves = worker->database == demand->database && worker->owner == demand->owner;

        if (!OidIsValid(worker->database))
            continue;
        census.workers++;
        census.runners += OidIsValid(worker->owner);
        census.serving += serves;
        census.available += serves && worker->queue_id == 0;
        census.leaving += worker->dismissed_at > now - TURN_TIME;
    }
    return census;
}

/* How readily a worker gives up its slot. Zero is not at all. */
static int
readiness_to_leave(const Survey *survey, const Worker *worker, TimestampTz now)
{
    if (!OidIsValid(worker->database) || !worker->ready || worker->dismissed_at != 0)
        return 0;
    if (worker->in_calls)
        return now - worker->started_at > TURN_TIME_IN_CALLS &&
               now - starved_since > TURN_TIME_IN_CALLS;
    if (worker->idle)
        return 4;
    if (take_census(survey, &(Demand){worker->database, worker->owner}, now).serving > 1)
        return 3;
    return now - worker->started_at > TURN_TIME ? 2 : 0;
}

static void
dismiss_one(Survey *survey, bool runner_only, int least_readiness, TimestampTz now)
{
    Worker *chosen = NULL;
    int best = least_readiness;

    for (Worker *worker = survey->workers; worker < survey->workers + survey->worker_count;
         worker++)
    {
        int readiness = readiness_to_leave(survey, worker, now);

        if (readiness < best || (runner_only && !OidIsValid(worker->owner)) ||
            (chosen != NULL && readiness == best && chosen->started_at <= worker->started_at))
            continue;
        chosen = worker;
        best = readiness;
    }
    if (chosen == NULL)
        return;
    chosen->dismissed_at = now;
    registry_dismiss((int) (chosen - survey->workers), now);
}

static void
warn_of_no_slot(TimestampTz now)
{
    static TimestampTz warned_at;

    if (now - starved_since < WARN_AFTER || (warned_at != 0 && now - warned_at < WARN_EVERY))
        return;
    warned_at = now;
    ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
            errmsg("dlq has work waiting, but no background worker slot is free"),
            errhint("Raise max_worker_processes, and restart the server."));
}

static int
by_waiting_time(const ListCell *a, const ListCell *b)
{
    return timestamp_cmp_internal(((Demand *) lfirst(a))->since, ((Demand *) lfirst(b))->since);
}

/* Work that has no worker at all comes first, and others make way for it. */
static void
serve_unserved(Survey *survey, TimestampTz now)
{
    int starving = 0;
    ListCell *cell;

    foreach (cell, survey->demands)
    {
        const Demand *demand = lfirst(cell);
        Census census = take_census(survey, demand, now);
        bool at_runner_limit =
            OidIsValid(demand->owner) && census.runners >= registry_runner_limit();
        bool at_limit = at_runner_limit || census.workers >= registry_worker_limit();

        if (census.serving > 0 || (!at_limit && start_worker(demand, survey, now)))
            continue;
        if (starved_since == 0)
            starved_since = now;
        if (++starving > census.leaving)
            dismiss_one(survey, at_runner_limit, 1, now);
        if (!at_limit && census.workers == 0)
            warn_of_no_slot(now);
    }
    if (starving == 0)
        starved_since = 0;
}

static void
add_runners(Survey *survey, TimestampTz now)
{
    ListCell *cell;

    foreach (cell, survey->demands)
    {
        const Demand *demand = lfirst(cell);
        Census census = take_census(survey, demand, now);

        if (!OidIsValid(demand->owner) || census.available > 0 ||
            now - demand->due < WATCH_INTERVAL)
            continue;
        if (census.runners < registry_runner_limit() && census.workers < registry_worker_limit() &&
            start_worker(demand, survey, now))
            continue;
        if (census.leaving == 0)
            dismiss_one(survey, census.runners >= registry_runner_limit(), 4, now);
    }
}

/* Returns when to look again. */
static TimestampTz
look_around(TimestampTz now)
{
    Survey *survey = palloc(sizeof(Survey));

    forget_stopped_workers();
    if (registry_visit_is_due(now))
        registry_visit(list_databases(), now);
    registry_survey(now, survey);
    list_sort(survey->demands, by_waiting_time);
    serve_unserved(survey, now);
    if (starved_since == 0)
        add_runners(survey, now);

    Census census = take_census(survey, &(Demand){0}, now);
    if (census.runners > registry_runner_limit() + census.leaving)
        dismiss_one(survey, true, 1, now);
    return census.workers > 0 || starved_since != 0 ? Min(survey->next_due, now + WATCH_INTERVAL)
                                                    : survey->next_due;
}

void
dlq_launcher_main(Datum unused)
{
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGINT, SIG_IGN);
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
    BackgroundWorkerInitializeConnection(NULL, NULL, 0);
    pgstat_report_appname("dlq launcher");
    registry_launcher_attach();
    casualty_recover();

    MemoryContext scratch =
        AllocSetContextCreate(TopMemoryContext, "dlq launcher", ALLOCSET_DEFAULT_SIZES);
    for (;; MemoryContextReset(scratch))
    {
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
        if (ConfigReloadPending)
        {
            ConfigReloadPending = false;
            ProcessConfigFile(PGC_SIGHUP);
        }
        MemoryContextSwitchTo(scratch);

        TimestampTz now = GetCurrentTimestamp();
        TimestampTz next = now + USECS_PER_MINUTE;

        if (dlq_enabled)
        {
            TimestampTz due = look_around(now);
            next = Min(next, due);
        }
        /* While it is switched off, no commit need wake it. */
        registry_launcher_sleeps(dlq_enabled ? next : DT_NOBEGIN, dlq_enabled ? starved_since : 0);
        (void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                         TimestampDifferenceMilliseconds(now, next), PG_WAIT_EXTENSION);
    }
}
