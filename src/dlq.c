/* The library's entry point: settings and hooks. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "api/secret_log.h"
#include "call/guard.h"
#include "call/handler_log.h"
#include "call/http.h"
#include "engine/copies.h"
#include "shmem/status.h"
#include "store/audit.h"
#include "store/handle.h"
#include "store/version.h"
#include "worker/step_aside.h"
#include "worker/worker.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

static ProcessUtility_hook_type next_utility_hook;

static void
on_utility(PlannedStmt *planned, const char *source, bool read_only, ProcessUtilityContext context,
           ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *destination,
           QueryCompletion *completion)
{
    Node *statement = planned->utilityStmt;

    guard_see_utility(statement);
    step_aside_before(statement);
    handle_close_all();

    /* A procedure that commits may free its own statement. */
    bool lasts = !IsA(statement, CallStmt) && !IsA(statement, DoStmt);
    (next_utility_hook != NULL ? next_utility_hook : standard_ProcessUtility)(
        planned, source, read_only, context, parameters, environment, destination, completion);
    if (lasts)
        step_aside_after(statement);
}

static void
define_settings(void)
{
    DefineCustomBoolVariable("dlq.enabled", "Runs jobs in background workers.",
                             "When off, jobs wait. Enqueueing, claims and dlq_run still work.",
                             &dlq_enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
    DefineCustomIntVariable("dlq.max_workers", "Sets how many workers may run SQL steps at once.",
                            "They count towards max_worker_processes.", &dlq_max_workers, 4, 1,
                            MAX_WORKERS, PGC_SIGHUP, 0, NULL, NULL, NULL);
    version_define_settings();
    http_define_settings();
    audit_define_settings();
    copies_define_settings();
    MarkGUCPrefixReserved("dlq");
}

static void
refuse_unless_preloaded(void)
{
    StringInfoData others;
    List *libraries;
    ListCell *cell;

    if (process_shared_preload_libraries_in_progress)
        return;
    initStringInfo(&others);
    SplitDirectoriesString(pstrdup(shared_preload_libraries_string), ',', &libraries);
    foreach (cell, libraries)
        appendStringInfo(&others, "%s, ", quote_literal_cstr(lfirst(cell)));
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("dlq must be in shared_preload_libraries"),
            errhint("Run ALTER SYSTEM SET shared_preload_libraries = %s'dlq'; then restart the "
                    "server (pg_ctl restart), and run CREATE EXTENSION dlq again.",
                    others.data));
}

void
_PG_init(void)
{
    /* pg_upgrade loads the library to see that it is there, and nothing may run during it. */
    if (!IsBinaryUpgrade)
        refuse_unless_preloaded();
    if (!process_shared_preload_libraries_in_progress)
        return;

    define_settings();
    registry_install();
    wakeup_install();
    guard_install();
    handler_log_install();
    secret_log_install();
    next_utility_hook = ProcessUtility_hook;
    ProcessUtility_hook = on_utility;
    if (!IsBinaryUpgrade)
        launcher_register();
}
