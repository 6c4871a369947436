/* The tracks of this database that have jobs: their cursors, and who serves them. */
#ifndef DLQ_SHMEM_TRACKS_H
#define DLQ_SHMEM_TRACKS_H

#include "shmem/cursor.h"

typedef enum Executor
{
    EXECUTOR_DISPATCHER, /* which also routes a track whose route is out of date */
    EXECUTOR_RUNNER,
    EXECUTOR_PULL,
    EXECUTOR_NOBODY /* the queue is paused */
} Executor;

typedef struct Route
{
    Executor executor;
    Oid owner; /* of a runner */
    int32 queue_id;
    uint32 generation; /* of the definitions that it was worked out from */
} Route;

/*
 * Take a track's cursor out, with what this transaction has added. The caller scans, puts back
 * what it did not use, and is then answerable for the rows that it read. If its transaction
 * aborts, all of it goes back. Scanners take LOCK_SCAN first, so that none finds it empty.
 */
extern void tracks_check_out(int32 id, const Route *route, Cursor *cursor);
extern void tracks_put_back(int32 id, const Route *route, const Cursor *cursor);

extern void tracks_route(int32 id, const Route *route);

/* False only if it surely has none. */
extern bool tracks_may_have_jobs(int32 id);

/* When the track is next worth a look. DT_NOEND if it is empty. */
extern TimestampTz tracks_due_time(int32 id);

/* Leave the track alone until its queue gives up a permit, or a short time has passed. */
extern void tracks_throttle(int32 id, TimestampTz now);
extern void tracks_unthrottle(int32 queue_id);

/* Have the cursors been checked against the table since jobs last came in unannounced? */
extern bool tracks_are_swept(void);
extern uint32 tracks_begin_sweep(void);
extern void tracks_end_sweep(uint32 round);

/* For a waiting claim: listen, look for jobs, then sleep until a commit or the time given. */
extern void tracks_listen(int32 queue_id);
extern void tracks_sleep(int32 queue_id, long timeout_ms);

#endif
