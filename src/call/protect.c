/* Catching an error, and undoing the work that raised it. */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "call/protect.h"

ErrorData *
protect(void (*work)(void *), void *argument, void (*on_error)(void))
{
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    ErrorData *volatile error = NULL;

    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(context);
    PG_TRY();
    {
        work(argument);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        if (on_error != NULL)
            on_error();
        MemoryContextSwitchTo(context);
        error = CopyErrorData();
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
    }
    PG_END_TRY();
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = owner;
    return error;
}
