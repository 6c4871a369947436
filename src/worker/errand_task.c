/* An errand's work itself, which is the same in the worker and inline. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/pgstat_internal.h"

#include "base/compat.h"
#include "base/json.h"
#include "call/guard.h"
#include "call/handler.h"
#include "call/http.h"
#include "worker/errand_internal.h"

static void
set_locally(const char *name, const char *value)
{
    set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

void
errand_limit_transaction(void)
{
    /* The caller may hold the very lock, and no deadlock check knows that it is waiting for us. */
    set_locally("lock_timeout", "500ms");
    set_locally("track_counts", "on");
}

static bool
is_users_table(Oid table)
{
    return !IsCatalogRelationOid(table) && get_rel_relkind(table) == RELKIND_RELATION &&
           get_rel_persistence(table) != RELPERSISTENCE_TEMP;
}

/* The server counts rows for each open subtransaction, those of triggers and cascades too. */
static Jsonb *
count_writes(void)
{
    PgStat_SubXactStatus *level = pgstat_get_xact_stack_level(GetCurrentTransactionNestLevel());
    JsonBuilder writes = {0};

    json_open_object(&writes, NULL);
    for (PgStat_TableXactStatus *counts = level->first; counts != NULL; counts = counts->next)
    {
        Oid table = compat_counted_table(counts->parent);

        if (!is_users_table(table))
            continue;
        json_open_object(
            &writes, DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(table))));
        json_put_int(&writes, "inserted", counts->tuples_inserted);
        json_put_int(&writes, "updated", counts->tuples_updated);
        json_put_int(&writes, "deleted", counts->tuples_deleted);
        if (counts->truncdropped)
            json_put_bool(&writes, "truncated", true);
        json_close_object(&writes);
    }
    json_close_object(&writes);
    return json_finish(&writes);
}

static void
call_and_count(void *arg)
{
    ErrandTask *task = arg;

    task->outcome.result = handler_call(&task->intent);
    task->writes = count_writes();
}

static void
try_handler(ErrandTask *task)
{
    ErrorData *volatile error = NULL;

    guard_set_rehearsing(true);
    PG_TRY();
    {
        error = handler_protect(call_and_count, task);
    }
    PG_FINALLY();
    {
        guard_set_rehearsing(false);
    }
    PG_END_TRY();
    task->outcome.failed = error != NULL;
    if (error != NULL)
        handler_describe_error(&task->intent, error, &task->outcome.failure);
}

static void
try_request(ErrandTask *task)
{
    HttpCall *call = http_prepare(&task->intent, NULL, &task->outcome.failure);

    task->outcome.failed = call == NULL;
    if (call != NULL)
        http_free(call);
}

void
errand_carry_out(ErrandTask *task)
{
    bool over_http = task->intent.step->targets[task->intent.action].url != NULL;

    if (task->verb == ERRAND_TRY)
        (over_http ? try_request : try_handler)(task);
    else
        (over_http ? http_call : handler_try)(&task->intent, &task->outcome);
}
