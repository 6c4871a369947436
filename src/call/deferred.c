/* Deferred constraints and triggers. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/resowner.h"

#include "base/compat.h"
#include "call/deferred.h"

bool
deferred_are_pending(void)
{
    Relation catalog = table_open(TriggerRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
    bool pending = false;

    for (HeapTuple tuple; !pending && (tuple = systable_getnext(scan)) != NULL;)
    {
        Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);

        pending = trigger->tgdeferrable && AfterTriggerPendingOnRel(trigger->tgrelid);
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return pending;
}

static void
set_all_immediate(void)
{
    AfterTriggerSetState(makeNode(ConstraintsSetStmt));
}

void
deferred_try(void)
{
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;

    BeginInternalSubTransaction(NULL);
    PG_TRY();
    {
        set_all_immediate();
    }
    PG_FINALLY();
    {
        RollbackAndReleaseCurrentSubTransaction();
        MemoryContextSwitchTo(context);
        CurrentResourceOwner = owner;
    }
    PG_END_TRY();
}

void
deferred_fire(void)
{
    /* This frees fired events that a savepoint could bring back, so it is only for a worker. */
    if (IsBackgroundWorker)
    {
        AfterTriggerFireDeferred();
        return;
    }
    set_all_immediate();
    /* Only the trigger queue is told of a rollback: it restores the modes and drops the events. */
    AfterTriggerEndSubXact(false);
    AfterTriggerBeginSubXact();
}
