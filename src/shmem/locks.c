/* dlq's short locks. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"

#include "shmem/locks.h"

static LOCKTAG
tag_of(LockKind kind, uint32 id)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, kind == LOCK_SUSPECT ? InvalidOid : MyDatabaseId, 0, id, kind);
    return tag;
}

void
lock_take(LockKind kind, uint32 id)
{
    LOCKTAG tag = tag_of(kind, id);

    (void) LockAcquire(&tag, ExclusiveLock, false, false);
}

void
lock_release(LockKind kind, uint32 id)
{
    LOCKTAG tag = tag_of(kind, id);

    LockRelease(&tag, ExclusiveLock, false);
}
