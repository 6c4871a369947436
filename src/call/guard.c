/*
 * Watching what an owner's function does beyond writing rows. This catches honest mistakes that
 * would repeat an effect; it is no sandbox.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/prepare.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/portal.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/errors.h"
#include "call/guard.h"

static bool in_use; /* in this process; others pay nothing for the function hook */
static bool on;
static bool confined;
static bool in_rehearsal;
static bool dirty;
static List *created; /* relations, by a call in an application's session */

static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type next_function_hook;
static object_access_hook_type next_access_hook;
static ExecutorStart_hook_type next_start_hook;
static ExecutorEnd_hook_type next_end_hook;

static void
refuse_escape(const char *what, const char *name)
{
    refuse(ERRCODE_FEATURE_NOT_SUPPORTED,
           "Mark the step with dlq_define_step(..., external => true), and dlq will not repeat it "
           "by accident.",
           "a step that is not external must not use %s \"%s\": no rollback would undo it", what,
           name);
}

static bool
is_in_outside_library(HeapTuple function)
{
    bool is_null;
    Datum path = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_probin, &is_null);
    const char *library = is_null ? "" : TextDatumGetCString(path);

    if (last_dir_separator(library) != NULL)
        library = last_dir_separator(library) + 1;
    return strcmp(library, "dblink") == 0 || strcmp(library, "http") == 0;
}

static bool
is_untrusted(Oid language)
{
    HeapTuple tuple = SearchSysCache1(LANGOID, ObjectIdGetDatum(language));
    Form_pg_language form = (Form_pg_language) GETSTRUCT(tuple);
    bool untrusted = form->lanispl && !form->lanpltrusted;

    ReleaseSysCache(tuple);
    return untrusted;
}

static bool
can_escape(Oid function)
{
    HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(tuple))
        return false;

    Oid language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
    bool escapes = language == ClanguageId ? is_in_outside_library(tuple) : is_untrusted(language);

    ReleaseSysCache(tuple);
    return escapes;
}

static bool
needs_function_hook(Oid function)
{
    return (next_needs_hook != NULL && next_needs_hook(function)) ||
           (in_use && can_escape(function));
}

/* This hook sees triggers, and calls that PL/pgSQL has cached. */
static void
on_function(FmgrHookEventType event, FmgrInfo *function, Datum *state)
{
    if (event == FHET_START && confined && can_escape(function->fn_oid))
        refuse_escape("function", get_func_name(function->fn_oid));
    if (next_function_hook != NULL)
        next_function_hook(event, function, state);
}

/* A session's lock would pass to the next job, and a commit folds equal notifications into one. */
static bool
reaches_next_job(Oid function)
{
    switch (function)
    {
        case F_PG_ADVISORY_LOCK_INT8:
        case F_PG_ADVISORY_LOCK_INT4_INT4:
        case F_PG_ADVISORY_LOCK_SHARED_INT8:
        case F_PG_ADVISORY_LOCK_SHARED_INT4_INT4:
        case F_PG_TRY_ADVISORY_LOCK_INT8:
        case F_PG_TRY_ADVISORY_LOCK_INT4_INT4:
        case F_PG_TRY_ADVISORY_LOCK_SHARED_INT8:
        case F_PG_TRY_ADVISORY_LOCK_SHARED_INT4_INT4:
        case F_PG_NOTIFY:
            return true;
        default:
            return false;
    }
}

static void
note_created(Oid relation)
{
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

    created = lappend_oid(created, relation);
    MemoryContextSwitchTo(caller);
}

/* And this one sees built-in functions. */
static void
on_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
    if (next_access_hook != NULL)
        next_access_hook(access, catalog, object, column, argument);
    if (on && access == OAT_POST_CREATE && catalog == RelationRelationId && column == 0 &&
        !IsBackgroundWorker)
        note_created(object);
    if (!on || access != OAT_FUNCTION_EXECUTE)
        return;
    dirty |= reaches_next_job(object);
    if (!confined)
        return;
    if (object == F_LO_EXPORT)
        refuse_escape("function", "lo_export");
    if (in_rehearsal && (object == F_SETVAL_REGCLASS_INT8 || object == F_SETVAL_REGCLASS_INT8_BOOL))
        refuse(ERRCODE_DLQ_NOT_IN_DRY_RUN, "A replay will run it.",
               "a dry run cannot take setval() back");
}

static void
check_target(Oid table)
{
    if (get_rel_relkind(table) == RELKIND_FOREIGN_TABLE)
        refuse_escape("foreign table", get_rel_name(table));
}

static void
on_executor_start(QueryDesc *query, int flags)
{
    ListCell *cell;

    if (confined)
        foreach (cell, query->plannedstmt->resultRelations)
        {
            const RangeTblEntry *target = rt_fetch(lfirst_int(cell), query->plannedstmt->rtable);

            if (target->relkind == RELKIND_FOREIGN_TABLE)
                check_target(target->relid);
        }
    (next_start_hook != NULL ? next_start_hook : standard_ExecutorStart)(query, flags);
}

/* Which partitions an insert reaches is known only now; the remote side has not committed yet. */
static void
on_executor_end(QueryDesc *query)
{
    ListCell *cell;

    if (confined)
        foreach (cell, query->estate->es_tuple_routing_result_relations)
            check_target(RelationGetRelid(((ResultRelInfo *) lfirst(cell))->ri_RelationDesc));
    (next_end_hook != NULL ? next_end_hook : standard_ExecutorEnd)(query);
}

static void
check_inline_code(const DoStmt *statement)
{
    ListCell *cell;

    foreach (cell, statement->args)
    {
        const DefElem *option = lfirst(cell);
        Oid language = strcmp(option->defname, "language") != 0
                           ? InvalidOid
                           : GetSysCacheOid1(LANGNAME, Anum_pg_language_oid,
                                             CStringGetDatum(strVal(option->arg)));

        if (OidIsValid(language) && is_untrusted(language))
            refuse_escape("language", strVal(option->arg));
    }
}

/* These commands reach partitions without the executor. */
static void
check_family(const RangeVar *name)
{
    Oid table = RangeVarGetRelid(name, NoLock, true);
    ListCell *cell;

    if (OidIsValid(table))
        foreach (cell, name->inh ? find_all_inheritors(table, NoLock, NULL) : list_make1_oid(table))
            check_target(lfirst_oid(cell));
}

static void
check_utility(Node *statement)
{
    const CopyStmt *copy = IsA(statement, CopyStmt) ? (CopyStmt *) statement : NULL;
    ListCell *cell;

    if (IsA(statement, DoStmt))
        check_inline_code((DoStmt *) statement);
    else if (IsA(statement, TruncateStmt))
        foreach (cell, ((TruncateStmt *) statement)->relations)
            check_family(lfirst(cell));
    else if (copy != NULL && copy->filename != NULL && (copy->is_program || !copy->is_from))
        refuse_escape("command", "COPY");
    else if (copy != NULL && copy->is_from)
        check_family(copy->relation);
}

void
guard_see_utility(Node *statement)
{
    if (!on)
        return;
    if (confined)
        check_utility(statement);
    /* Settings are put back after each call, and the others here leave nothing behind. */
    dirty |= !IsA(statement, VariableSetStmt) && !IsA(statement, CallStmt) &&
             !IsA(statement, DoStmt) && !IsA(statement, LockStmt);
}

void
guard_enter(bool may_escape)
{
    in_use = on = true;
    confined = !may_escape;
}

void
guard_leave(void)
{
    on = confined = false;
}

bool
guard_is_on(void)
{
    return on;
}

void
guard_set_rehearsing(bool rehearsing)
{
    in_rehearsal = rehearsing;
}

bool
guard_session_is_dirty(void)
{
    PortalHashTableDeleteAll();
    dirty = dirty || (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE);
    return dirty;
}

bool
guard_session_needs_cleaning(void)
{
    return dirty;
}

void
guard_clean_session(void)
{
    PortalHashTableDeleteAll();
    DropAllPreparedStatements();
    ResetTempTableNamespace();
    dirty = false;
}

void
guard_drop_temporary(void)
{
    ListCell *cell;

    foreach (cell, created)
    {
        ObjectAddress relation = {RelationRelationId, lfirst_oid(cell)};
        char kind = get_rel_relkind(relation.objectId);

        if ((kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
             kind == RELKIND_VIEW) &&
            get_rel_persistence(relation.objectId) == RELPERSISTENCE_TEMP)
        {
            performDeletion(&relation, DROP_CASCADE, PERFORM_DELETION_QUIETLY);
            CommandCounterIncrement();
        }
    }
    list_free(created);
    created = NIL;
}

void
guard_install(void)
{
    next_needs_hook = needs_fmgr_hook;
    needs_fmgr_hook = needs_function_hook;
    next_function_hook = fmgr_hook;
    fmgr_hook = on_function;
    next_access_hook = object_access_hook;
    object_access_hook = on_access;
    next_start_hook = ExecutorStart_hook;
    ExecutorStart_hook = on_executor_start;
    next_end_hook = ExecutorEnd_hook;
    ExecutorEnd_hook = on_executor_end;
}
