/* What dispatchers and runners have in common. */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/memory.h"
#include "call/watchdog.h"
#include "shmem/status.h"
#include "store/table.h"
#include "store/version.h"
#include "worker/worker.h"

#define PAUSE_AFTER_ERROR_MS 500

static MemoryContext scratch;
static MemoryContext errors;
static bool durable;
static bool installed = true;

static void
check_version(void *unused)
{
    version_require();
}

static void
pin_setting(const char *name, const char *value)
{
    SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
}

/* The timers' handlers read MyProc, which is gone well before the process is. */
static void
stop_timers(int code, Datum unused)
{
    disable_all_timeouts(false);
}

Worker
worker_start(int slot)
{
    Worker self;
    uint32 serial;

    memcpy(&serial, MyBgworkerEntry->bgw_extra, sizeof(serial));
    if (!registry_attach(slot, serial, &self))
        proc_exit(0);
    memory_expect_batches();
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
    BackgroundWorkerInitializeConnectionByOid(self.database, self.owner, COMPAT_BYPASS_LOGIN);
    before_shmem_exit(stop_timers, 0);

    pin_setting("default_transaction_isolation", "read committed");
    pin_setting("application_name", MyBgworkerEntry->bgw_type);
    if (!OidIsValid(self.owner))
    {
        /* A dispatcher is a superuser, in a database whose settings its owner chooses. */
        pin_setting("search_path", "pg_catalog, pg_temp");
        pin_setting("lock_timeout", "5s");
    }
    scratch = AllocSetContextCreate(TopMemoryContext, "dlq worker", ALLOCSET_DEFAULT_SIZES);
    errors = AllocSetContextCreate(TopMemoryContext, "dlq errors", ALLOCSET_SMALL_SIZES);

    ErrorData *error = worker_transact(check_version, NULL);
    if (error != NULL)
        ReThrowError(error);
    /* Not being ready, it is tried again less and less often. */
    if (installed && DefaultXactReadOnly)
        proc_exit(0);
    registry_set_ready();
    return self;
}

bool
worker_check_in(void)
{
    ResetLatch(MyLatch);
    /* A cancel that comes between two jobs has nothing to cancel. */
    QueryCancelPending = false;
    CHECK_FOR_INTERRUPTS();
    if (ConfigReloadPending)
    {
        ConfigReloadPending = false;
        ProcessConfigFile(PGC_SIGHUP);
    }
    return !installed || !dlq_enabled || DefaultXactReadOnly || registry_self().dismissed_at != 0;
}

void
worker_commit_durably(void)
{
    durable = true;
}

static void
after_commit(int configured, const sigset_t *cancel)
{
    synchronous_commit = configured;
    if (durable)
        sigprocmask(SIG_UNBLOCK, cancel, NULL);
}

/*
 * A SQL step's write and its record are lost together in a crash, so most commits need not wait.
 * One that must wait cannot be cancelled: a cancelled wait for a standby would look like success.
 */
static void
commit(void)
{
    int configured = synchronous_commit;
    sigset_t cancel;

    sigemptyset(&cancel);
    sigaddset(&cancel, SIGINT);
    if (durable)
    {
        sigprocmask(SIG_BLOCK, &cancel, NULL);
        QueryCancelPending = false;
    }
    synchronous_commit = !durable                               ? SYNCHRONOUS_COMMIT_OFF
                         : configured == SYNCHRONOUS_COMMIT_OFF ? SYNCHRONOUS_COMMIT_ON
                                                                : configured;
    PG_TRY();
    {
        CommitTransactionCommand();
    }
    PG_CATCH();
    {
        after_commit(configured, &cancel);
        PG_RE_THROW();
    }
    PG_END_TRY();
    after_commit(configured, &cancel);

    /* If that wait ended because this process is to die, it does so before it acts. */
    QueryCancelPending = false;
    CHECK_FOR_INTERRUPTS();
}

static void
transact(void (*work)(void *), void *argument)
{
    uint32 generation = wakeup_config_generation();

    durable = false;
    SetCurrentStatementStartTimestamp();
    StartTransactionCommand();
    MemoryContextSwitchTo(scratch);
    installed = table_installed();
    PushActiveSnapshot(GetTransactionSnapshot());
    if (installed)
        work(argument);
    else
        registry_forget_database(MyDatabaseId, generation);
    PopActiveSnapshot();
    commit();
}

ErrorData *
worker_transact(void (*work)(void *), void *argument)
{
    ErrorData *volatile error = NULL;

    MemoryContextReset(scratch);
    PG_TRY();
    {
        transact(work, argument);
    }
    PG_CATCH();
    {
        HOLD_INTERRUPTS();
        watchdog_disarm();
        MemoryContextSwitchTo(errors);
        error = CopyErrorData();
        FlushErrorState();
        AbortOutOfAnyTransaction();
        RESUME_INTERRUPTS();
    }
    PG_END_TRY();
    MemoryContextSwitchTo(TopMemoryContext);
    if (error == NULL)
        MemoryContextReset(errors);
    /* Without these, autovacuum would never learn of the dead rows. */
    pgstat_report_stat(false);
    return error;
}

void
worker_complain(ErrorData *error)
{
    if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
        return;
    error->elevel = WARNING;
    ThrowErrorData(error);
    (void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PAUSE_AFTER_ERROR_MS,
                     PG_WAIT_EXTENSION);
}

long
worker_prepare_to_sleep(TimestampTz now, TimestampTz until)
{
    long pending_ms = pgstat_report_stat(false);
    long sleep_ms = TimestampDifferenceMilliseconds(now, until);

    pgstat_report_activity(STATE_IDLE, NULL);
    /* Statistics are sent at most once a second, so the sleep is cut short for any left over. */
    return pending_ms > 0 ? Min(sleep_ms, 1000) : sleep_ms;
}
