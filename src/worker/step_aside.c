/* Getting the workers out of the way of statements that they would block or outlive. */
#include "postgres.h"

#include <signal.h>

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "shmem/registry.h"
#include "worker/step_aside.h"

/* How long a job or a call may take to end, before its worker is terminated. */
#define GRACE_MS 2000
#define GIVE_UP_MS 10000
#define POLL_MS 5

static List *held; /* databases, until this transaction ends */
static Oid dropped;
static List *altered_roles; /* whose settings it changes; InvalidOid stands for all */

static void
release_holds(XactEvent event, void *unused)
{
    ListCell *cell;

    if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
        return;
    /* First, or the launcher could start a worker for it in between. */
    if (OidIsValid(dropped) && event == XACT_EVENT_COMMIT)
        registry_drop_database(dropped);
    foreach (cell, held)
        registry_hold(lfirst_oid(cell), -1);
    if (event == XACT_EVENT_COMMIT)
        foreach (cell, altered_roles)
            registry_evict_owner(lfirst_oid(cell));
    list_free(held);
    list_free(altered_roles);
    held = altered_roles = NIL;
    dropped = InvalidOid;
}

static void
remember(List **list, Oid oid)
{
    static bool registered;
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

    if (!registered)
        RegisterXactCallback(release_holds, NULL);
    registered = true;
    *list = lappend_oid(*list, oid);
    MemoryContextSwitchTo(caller);
}

static void
hold(Oid database)
{
    remember(&held, database);
    registry_hold(database, 1);
}

static bool
allows_connections(Oid database)
{
    HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
    bool allows = HeapTupleIsValid(tuple) && ((Form_pg_database) GETSTRUCT(tuple))->datallowconn;

    if (HeapTupleIsValid(tuple))
        ReleaseSysCache(tuple);
    return allows;
}

static void
clear_out(Oid database)
{
    ListCell *cell;
    List *pids;

    /* A hold ends with a visit, which a database such as template0 would refuse. */
    if (allows_connections(database))
        hold(database);
    for (int waited = 0;
         waited < GIVE_UP_MS && (pids = registry_evict(database, waited >= GRACE_MS)) != NIL;
         waited += POLL_MS)
    {
        foreach (cell, pids)
            if (waited >= GRACE_MS && lfirst_int(cell) != 0)
                kill(lfirst_int(cell), SIGTERM);
        list_free(pids);
        (void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MS, PG_WAIT_EXTENSION);
        CHECK_FOR_INTERRUPTS();
    }
}

static Oid
owned_database(const char *name)
{
    Oid database = name != NULL ? get_database_oid(name, true) : InvalidOid;

    return OidIsValid(database) && compat_owns_database(database, GetUserId()) ? database
                                                                               : InvalidOid;
}

static const DefElem *
option_named(List *options, const char *name)
{
    ListCell *cell;

    foreach (cell, options)
        if (strcmp(((DefElem *) lfirst(cell))->defname, name) == 0)
            return lfirst(cell);
    return NULL;
}

static Oid
template_of(const CreatedbStmt *statement)
{
    DefElem *option = (DefElem *) option_named(statement->options, "template");
    const char *name = option != NULL && option->arg != NULL ? defGetString(option) : "template1";
    HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(get_database_oid(name, true)));
    HeapTuple role = SearchSysCache1(AUTHOID, ObjectIdGetDatum(GetUserId()));
    Oid database = InvalidOid;

    if (HeapTupleIsValid(tuple) && HeapTupleIsValid(role) &&
        (superuser() || ((Form_pg_authid) GETSTRUCT(role))->rolcreatedb))
    {
        Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);

        database = form->datistemplate ? form->oid : owned_database(name);
    }
    if (HeapTupleIsValid(tuple))
        ReleaseSysCache(tuple);
    if (HeapTupleIsValid(role))
        ReleaseSysCache(role);
    return database;
}

static bool
names_dlq(List *names)
{
    ListCell *cell;

    foreach (cell, names)
        if (strcmp(strVal(lfirst(cell)), "dlq") == 0)
            return true;
    return false;
}

/* Only if the caller has the right to run the statement, or anyone could stop the workers. */
static Oid
database_in_the_way(Node *statement)
{
    switch (nodeTag(statement))
    {
        case T_DropdbStmt:
            return owned_database(((DropdbStmt *) statement)->dbname);
        case T_CreatedbStmt:
            return template_of((CreatedbStmt *) statement);
        case T_RenameStmt:
            return ((RenameStmt *) statement)->renameType == OBJECT_DATABASE
                       ? owned_database(((RenameStmt *) statement)->subname)
                       : InvalidOid;
        case T_AlterDatabaseStmt:
            return option_named(((AlterDatabaseStmt *) statement)->options, "tablespace") != NULL
                       ? owned_database(((AlterDatabaseStmt *) statement)->dbname)
                       : InvalidOid;
        case T_DropStmt:
            return ((DropStmt *) statement)->removeType == OBJECT_EXTENSION && superuser() &&
                           names_dlq(((DropStmt *) statement)->objects)
                       ? MyDatabaseId
                       : InvalidOid;
        case T_AlterExtensionStmt:
            return superuser() && strcmp(((AlterExtensionStmt *) statement)->extname, "dlq") == 0
                       ? MyDatabaseId
                       : InvalidOid;
        default:
            return InvalidOid;
    }
}

void
step_aside_before(Node *statement)
{
    Oid database = RecoveryInProgress() ? InvalidOid : database_in_the_way(statement);

    if (!OidIsValid(database))
        return;
    clear_out(database);
    if (IsA(statement, DropdbStmt) && held != NIL)
        dropped = database;
}

void
step_aside_after(Node *statement)
{
    Oid database = InvalidOid;

    /* Workers read these settings only when they connect. */
    if (IsA(statement, AlterDatabaseSetStmt))
        database = get_database_oid(((AlterDatabaseSetStmt *) statement)->dbname, true);
    else if (IsA(statement, AlterDatabaseStmt))
        database = get_database_oid(((AlterDatabaseStmt *) statement)->dbname, true);
    else if (IsA(statement, AlterRoleSetStmt))
    {
        const RoleSpec *role = ((AlterRoleSetStmt *) statement)->role;

        remember(&altered_roles, role != NULL ? get_rolespec_oid(role, false) : InvalidOid);
    }
    if (OidIsValid(database))
    {
        hold(database);
        list_free(registry_evict(database, false));
    }

    if (IsA(statement, TransactionStmt) &&
        (((TransactionStmt *) statement)->kind == TRANS_STMT_COMMIT_PREPARED ||
         ((TransactionStmt *) statement)->kind == TRANS_STMT_ROLLBACK_PREPARED))
        wakeup_prepared_ended();
}
