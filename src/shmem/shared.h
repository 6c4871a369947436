/* The layout of dlq's shared memory. It holds only hints: the tables are the truth. */
#ifndef DLQ_SHMEM_SHARED_H
#define DLQ_SHMEM_SHARED_H

#include "lib/ilist.h"
#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "utils/hsearch.h"

#include "shmem/casualty.h"
#include "shmem/passes.h"
#include "shmem/registry.h"
#include "shmem/tracks.h"
#include "shmem/wakeup.h"

/* Past these, the entry needed latest is dropped, and found again by a sweep in time. */
#define MAX_DATABASES 4096
#define MAX_TRACKS 16384

#define GENERATION_SLOTS 256
#define PULL_SIGNALS 64
#define MAX_CASUALTIES MAX_WORKERS

typedef struct Database
{
    Oid oid;
    dlist_head tracks; /* least recently served first */
    TimestampTz chores[CHORE_COUNT];
    Pass passes[RETAINED_COUNT];
    uint32 sweeps_wanted; /* grows at the start, and when jobs may have come in unannounced */
    uint32 sweeps_done;
    int holds; /* statements that need its workers out of the way */
    int failed_starts;
    TimestampTz not_before; /* for its dispatcher, after a failed start */
    TimestampTz served_at;  /* when its last dispatcher left */
} Database;

typedef struct TrackKey
{
    Oid database;
    int32 track;
} TrackKey;

typedef struct Track
{
    TrackKey key;
    dlist_node node;
    Route route;
    Cursor cursor;
    int reserved; /* permits of the queue's concurrency that open transactions hold */
    int failed_starts;
    TimestampTz not_before;      /* after a failed start */
    TimestampTz throttled_until; /* by concurrency; lifted when a permit comes back */
    TimestampTz refused_at;      /* when it last found no permit; 0 once it has had one */
    TimestampTz token_at;        /* when the rate allows the next job */
    double token_spacing;        /* the rate that token_at was worked out from, in microseconds */
    uint32 token_generation;
    TimestampTz served_at;
} Track;

typedef struct Slot
{
    Worker worker;
    Latch *latch;
    TimestampTz wakes_at; /* when idle */
} Slot;

typedef struct Shared
{
    LWLock *lock; /* guards all but the atomics */
    pg_atomic_uint64 tick;
    pg_atomic_uint32 generations[GENERATION_SLOTS];
    pg_atomic_uint32 casualty_count;
    ConditionVariable pull_signals[PULL_SIGNALS];
    int launcher_pid;
    Latch *launcher_latch;
    TimestampTz launcher_wakes_at;
    TimestampTz starved_since;
    TimestampTz visit_all_at; /* when to look at every database again */
    bool prune;               /* a worker failed to start, so its database may be gone */
    bool flight_log_read;
    TimestampTz crashed_at; /* when it was read, if it named any job */
    Casualty casualties[MAX_CASUALTIES];
    int slot_count; /* the highest ever used, plus one */
    Slot slots[MAX_WORKERS];
    Database databases[MAX_DATABASES]; /* free if oid is invalid */
    int database_count;                /* likewise a high-water mark */
} Shared;

extern Shared *shared;
extern HTAB *shared_tracks;
extern Slot *shared_own_slot; /* NULL outside dlq's workers */

#define shared_lock(mode) LWLockAcquire(shared->lock, mode)
#define shared_unlock() LWLockRelease(shared->lock)

/* The rest need the lock, exclusively if they change anything. */
extern Database *shared_find_database(Oid oid);
extern Database *shared_add_database(Oid oid); /* NULL if there is no room */
extern void shared_remove_database(Database *database);
extern uint32 shared_generation(Oid database);
extern void shared_set_chore(Database *database, Chore chore, TimestampTz at);

/* See that a runner of this owner, or with none the dispatcher, is awake by that time. */
extern void shared_wake(Oid database, Oid owner, TimestampTz at);

extern Track *track_find(Oid database, int32 id);
extern Track *track_add(Database *database, int32 id, const Route *route, TimestampTz wake_at);
extern void track_remove(Track *track);
extern void track_lower(Database *database, int32 id, const Route *route, const Cursor *cursor);
extern void track_release(Database *database, int32 queue_id);
extern Executor track_executor(const Track *track);
extern TimestampTz track_due_time(const Track *track);
extern bool limits_allow_runner(const Track *track); /* one more, on the track's queue */

#endif
