/* Relations that stay open for the rest of the transaction, as opening costs as much as a read. */
#ifndef DLQ_STORE_HANDLE_H
#define DLQ_STORE_HANDLE_H

#include "storage/lock.h"
#include "utils/rel.h"

typedef struct Handle
{
    Oid oid;
    uint64 era; /* the rest is good only while this is handle_era */
    LOCKMASK locks;
    Relation relation;
} Handle;

extern uint64 handle_era;

static inline bool
handle_is_open(const Handle *handle, LOCKMODE mode)
{
    return handle->era == handle_era && (handle->locks & LOCKBIT_ON(mode)) != 0;
}

/* For a relation just locked in this mode. The caller does not close it. */
extern Relation handle_adopt(Handle *handle, LOCKMODE mode);

/* The same, taking the lock too, for a relation that cannot be dropped meanwhile. */
extern Relation handle_open(Handle *handle, LOCKMODE mode);

/* Call before any DDL, which refuses a relation that is open. */
extern void handle_close_all(void);

#endif
