/* Relations that stay open for the rest of the transaction. */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "store/handle.h"

uint64 handle_era = 1;

/* Their references belong to the top transaction, so that they outlive a portal. */
static List *open_relations;

void
handle_close_all(void)
{
    ResourceOwner caller = CurrentResourceOwner;
    ListCell *cell;

    if (open_relations == NIL)
        return;
    CurrentResourceOwner = TopTransactionResourceOwner;
    foreach (cell, open_relations)
        RelationClose(lfirst(cell));
    CurrentResourceOwner = caller;
    list_free(open_relations);
    open_relations = NIL;
    handle_era++;
}

static void
on_transaction_event(XactEvent event, void *unused)
{
    handle_close_all();
}

/* Locks go with the subtransaction, and so may the relation itself. */
static void
on_subtransaction_event(SubXactEvent event, SubTransactionId self, SubTransactionId parent,
                        void *unused)
{
    if (event == SUBXACT_EVENT_ABORT_SUB)
        handle_close_all();
}

static Relation
open_for_transaction(Oid oid)
{
    static bool watching;

    if (!watching)
    {
        RegisterXactCallback(on_transaction_event, NULL);
        RegisterSubXactCallback(on_subtransaction_event, NULL);
        watching = true;
    }

    ResourceOwner owner = CurrentResourceOwner;
    CurrentResourceOwner = TopTransactionResourceOwner;
    Relation relation = relation_open(oid, NoLock);
    CurrentResourceOwner = owner;

    MemoryContext context = MemoryContextSwitchTo(TopTransactionContext);
    open_relations = lappend(open_relations, relation);
    MemoryContextSwitchTo(context);
    return relation;
}

Relation
handle_adopt(Handle *handle, LOCKMODE mode)
{
    if (handle->era != handle_era)
        *handle = (Handle){handle->oid, handle_era, 0, open_for_transaction(handle->oid)};
    handle->locks |= LOCKBIT_ON(mode);
    return handle->relation;
}

Relation
handle_open(Handle *handle, LOCKMODE mode)
{
    if (likely(handle_is_open(handle, mode)))
        return handle->relation;
    LockRelationOid(handle->oid, mode);
    return handle_adopt(handle, mode);
}
