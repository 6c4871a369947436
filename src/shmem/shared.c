/* Setting up shared memory, and its list of databases. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "shmem/shared.h"
#include "shmem/status.h"

Shared *shared;
HTAB *shared_tracks;
Slot *shared_own_slot;

bool dlq_enabled = true;
int dlq_max_workers = 4;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
request_memory(void)
{
    if (next_request_hook != NULL)
        next_request_hook();
    RequestAddinShmemSpace(sizeof(Shared) + hash_estimate_size(MAX_TRACKS, sizeof(Track)));
    RequestNamedLWLockTranche("dlq", 1);
}

static void
attach_memory(void)
{
    HASHCTL tracks = {.keysize = sizeof(TrackKey), .entrysize = sizeof(Track)};
    bool found;

    if (next_startup_hook != NULL)
        next_startup_hook();
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    shared = ShmemInitStruct("dlq", sizeof(Shared), &found);
    shared_tracks = ShmemInitHash("dlq tracks", MAX_TRACKS, MAX_TRACKS, &tracks,
                                  HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);
    if (!found)
    {
        memset(shared, 0, sizeof(Shared));
        shared->lock = &GetNamedLWLockTranche("dlq")->lock;
        pg_atomic_init_u64(&shared->tick, 0);
        pg_atomic_init_u32(&shared->casualty_count, 0);
        for (int i = 0; i < GENERATION_SLOTS; i++)
            pg_atomic_init_u32(&shared->generations[i], 1);
        for (int i = 0; i < PULL_SIGNALS; i++)
            ConditionVariableInit(&shared->pull_signals[i]);
    }
    LWLockRelease(AddinShmemInitLock);
}

void
registry_install(void)
{
    next_request_hook = shmem_request_hook;
    shmem_request_hook = request_memory;
    next_startup_hook = shmem_startup_hook;
    shmem_startup_hook = attach_memory;
}

Database *
shared_find_database(Oid oid)
{
    static int last;

    if (shared->databases[last].oid == oid)
        return &shared->databases[last];
    for (int i = 0; i < shared->database_count; i++)
        if (shared->databases[i].oid == oid)
            return &shared->databases[last = i];
    return NULL;
}

Database *
shared_add_database(Oid oid)
{
    Database *database = shared_find_database(oid);
    int at = 0;

    if (database != NULL)
        return database;
    while (at < MAX_DATABASES && OidIsValid(shared->databases[at].oid))
        at++;
    if (at == MAX_DATABASES)
    {
        /* Databases without the extension leave the list as they are visited. */
        shared->visit_all_at = Min(shared->visit_all_at, GetCurrentTimestamp() + USECS_PER_MINUTE);
        return NULL;
    }
    shared->database_count = Max(shared->database_count, at + 1);
    database = &shared->databases[at];

    /* Nothing is known about it, so every chore is due. */
    *database = (Database){.oid = oid, .sweeps_wanted = 1};
    dlist_init(&database->tracks);
    shared_wake(oid, InvalidOid, 0);
    return database;
}

void
shared_remove_database(Database *database)
{
    while (!dlist_is_empty(&database->tracks))
        track_remove(dlist_head_element(Track, node, &database->tracks));
    database->oid = InvalidOid;
}

uint32
shared_generation(Oid database)
{
    return pg_atomic_read_u32(&shared->generations[database % GENERATION_SLOTS]);
}

void
shared_set_chore(Database *database, Chore chore, TimestampTz at)
{
    if (at >= database->chores[chore])
        return;
    database->chores[chore] = at;
    shared_wake(database->oid, InvalidOid, at);
}

void
shared_wake(Oid database, Oid owner, TimestampTz at)
{
    bool served = false;

    for (int i = 0; i < shared->slot_count; i++)
    {
        Slot *slot = &shared->slots[i];

        if (slot->worker.database != database || slot->worker.owner != owner)
            continue;
        served = true;
        if (slot->worker.idle && slot->wakes_at > at)
        {
            slot->worker.idle = false;
            SetLatch(slot->latch);
            return;
        }
    }
    /* While any worker lives, the launcher looks by itself whether more are needed. */
    if (!served && shared->launcher_latch != NULL && shared->launcher_wakes_at > at &&
        shared->starved_since == 0)
    {
        shared->launcher_wakes_at = DT_NOBEGIN;
        SetLatch(shared->launcher_latch);
    }
}
