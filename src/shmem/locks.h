/* dlq's short locks. pg_locks shows them as advisory, with an objsubid from 201. */
#ifndef DLQ_SHMEM_LOCKS_H
#define DLQ_SHMEM_LOCKS_H

typedef enum LockKind
{
    LOCK_SCAN = 201, /* a track's cursor is checked out */
    LOCK_GATE,       /* a queue's concurrency is being counted */
    LOCK_LANE,       /* a place in a lane is being drawn and written */
    LOCK_CASUALTIES, /* the jobs of dead runners are being dealt with */
    LOCK_SUSPECT     /* a job that may crash the server is running; one for the whole cluster */
} LockKind;

/* Exclusive, until released or the transaction ends. */
extern void lock_take(LockKind kind, uint32 id);
extern void lock_release(LockKind kind, uint32 id);

#endif
