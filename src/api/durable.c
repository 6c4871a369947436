/* A commit that the client will act on. */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "api/durable.h"

static bool required;
static bool cancel_is_fatal;

/* A cancelled wait for a standby reports success. A terminated one closes the connection. */
static void
on_transaction_event(XactEvent event, void *unused)
{
    if (event == XACT_EVENT_PRE_COMMIT && required && SyncRepRequested() &&
        *SyncRepStandbyNames != '\0' && MyBackendType == B_BACKEND)
    {
        cancel_is_fatal = true;
        pqsignal(SIGINT, die);
        CHECK_FOR_INTERRUPTS();
    }
    else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
    {
        if (cancel_is_fatal)
            pqsignal(SIGINT, StatementCancelHandler);
        required = cancel_is_fatal = false;
    }
}

void
durable_require(void)
{
    static bool watching;

    if (!watching)
        RegisterXactCallback(on_transaction_event, NULL);
    watching = required = true;

    if (synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
        set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
                          true, 0, false);
    ForceSyncCommit();
    /* A later error in the same pipeline must not take it back. */
    if (!IsTransactionBlock())
        MyXactFlags |= XACT_FLAGS_NEEDIMMEDIATECOMMIT;
}
