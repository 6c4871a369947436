/* A worker's own slot, and how it finds its next piece of work. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "shmem/shared.h"
#include "shmem/status.h"

/* No one wakes a runner when another leaves room for it. */
#define NO_ROOM_RETRY 100000

#define FIRST_START_DELAY 100000
#define MAX_START_DELAY (10 * USECS_PER_SEC)

static TimestampTz
after_failed_start(int *failures, TimestampTz now)
{
    *failures = Min(*failures + 1, 16);
    return now + Min((int64) FIRST_START_DELAY << (*failures - 1), MAX_START_DELAY);
}

/* A worker that cannot connect, or finds the database read-only, is not started again at once. */
static void
note_start(const Worker *worker, TimestampTz now)
{
    Database *database = shared_find_database(worker->database);
    dlist_iter iterator;

    if (database == NULL)
        return;
    if (!OidIsValid(worker->owner))
    {
        if (worker->ready)
            database->failed_starts = 0;
        else
            database->not_before = after_failed_start(&database->failed_starts, now);
        return;
    }
    /* Its casualties no longer call for a runner of their own. */
    for (uint32 i = 0; !worker->ready && i < pg_atomic_read_u32(&shared->casualty_count); i++)
        if (shared->casualties[i].owner == worker->owner)
            shared->casualties[i].leased = false;
    dlist_foreach (iterator, &database->tracks)
    {
        Track *track = dlist_container(Track, node, iterator.cur);

        if (track->route.executor != EXECUTOR_RUNNER || track->route.owner != worker->owner)
            continue;
        if (worker->ready)
            track->failed_starts = 0;
        else
            track->not_before = after_failed_start(&track->failed_starts, now);
    }
}

static void
on_worker_exit(int code, Datum unused)
{
    Worker *worker = &shared_own_slot->worker;
    TimestampTz now = GetCurrentTimestamp();

    LWLockReleaseAll();
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_find_database(worker->database);
    if (!worker->ready)
    {
        note_start(worker, now);
        shared->prune = true;
    }
    if (database != NULL && !OidIsValid(worker->owner))
    {
        database->served_at = now;
        /* It may have died in a chore, or with calls in flight. */
        if (code != 0)
            memset(database->chores, 0, sizeof(database->chores));
    }
    *shared_own_slot = (Slot){.worker.serial = worker->serial};
    if (shared->launcher_latch != NULL)
        SetLatch(shared->launcher_latch);
    shared_unlock();
}

bool
registry_attach(int slot, uint32 serial, Worker *worker)
{
    shared_lock(LW_EXCLUSIVE);
    Slot *own = &shared->slots[slot];
    if (OidIsValid(own->worker.database) && own->worker.serial == serial)
    {
        own->worker.pid = MyProcPid;
        own->latch = MyLatch;
        shared_own_slot = own;
        *worker = own->worker;
    }
    shared_unlock();
    if (shared_own_slot != NULL)
        before_shmem_exit(on_worker_exit, 0);
    return shared_own_slot != NULL;
}

void
registry_set_ready(void)
{
    shared_lock(LW_EXCLUSIVE);
    shared_own_slot->worker.ready = true;
    note_start(&shared_own_slot->worker, 0);
    shared_unlock();
}

void
registry_set_in_calls(bool in_calls)
{
    /* One byte with one writer, which the launcher only takes as a hint. */
    shared_own_slot->worker.in_calls = in_calls;
}

Worker
registry_self(void)
{
    return *(volatile Worker *) &shared_own_slot->worker;
}

void
registry_forget_database(Oid oid, uint32 generation)
{
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_find_database(oid);
    if (database != NULL && database->holds == 0 && generation == shared_generation(oid))
        shared_remove_database(database);
    shared_unlock();
}

static bool
is_mine(const Track *track, const Worker *worker)
{
    if (!OidIsValid(worker->owner))
        return track_executor(track) == EXECUTOR_DISPATCHER;
    return track_executor(track) == EXECUTOR_RUNNER && track->route.owner == worker->owner;
}

static Track *
pick_track(Database *database, const Worker *worker, TimestampTz now, TimestampTz *wake_at)
{
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, &database->tracks)
    {
        Track *track = dlist_container(Track, node, iterator.cur);

        if (track->cursor.count == 0 && track->reserved == 0 && track->token_at <= now &&
            track->served_at < now - USECS_PER_SEC)
            track_remove(track);
        else if (!is_mine(track, worker))
            continue;
        else if (track_due_time(track) > now)
            *wake_at = Min(*wake_at, track_due_time(track));
        else if (OidIsValid(worker->owner) && !limits_allow_runner(track))
            *wake_at = Min(*wake_at, now + NO_ROOM_RETRY);
        else
        {
            track->served_at = now;
            dlist_move_tail(&database->tracks, &track->node);
            return track;
        }
    }
    return NULL;
}

int32
registry_next_track(TimestampTz now, TimestampTz *wake_at)
{
    Worker *worker = &shared_own_slot->worker;
    bool runner = OidIsValid(worker->owner);

    *wake_at = DT_NOEND;
    shared_lock(LW_EXCLUSIVE);
    worker->queue_id = 0;

    Database *database = shared_find_database(MyDatabaseId);
    Track *track = database != NULL ? pick_track(database, worker, now, wake_at) : NULL;
    int32 id = track != NULL ? track->key.track : 0;

    if (track != NULL && runner)
        worker->queue_id = track->route.queue_id;
    for (int i = 0; database != NULL && !runner && i < CHORE_COUNT; i++)
        *wake_at = Min(*wake_at, database->chores[i]);
    worker->idle = track == NULL && *wake_at > now;
    shared_own_slot->wakes_at = *wake_at;
    shared_unlock();
    return id;
}

bool
registry_take_chore(Chore chore, TimestampTz now)
{
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_find_database(MyDatabaseId);
    bool due = database != NULL && database->chores[chore] <= now;
    if (due)
    {
        database->chores[chore] = DT_NOEND;
        shared_own_slot->worker.idle = false;
    }
    shared_unlock();
    return due;
}

void
registry_end_chore(Chore chore, TimestampTz next)
{
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_find_database(MyDatabaseId);
    if (database != NULL)
        shared_set_chore(database, chore, next);
    shared_unlock();
}

WorkerStatus
status_of_workers(void)
{
    shared_lock(LW_SHARED);
    WorkerStatus status = {.launcher_pid = shared->launcher_pid,
                           .starved_since = shared->starved_since};
    for (int i = 0; i < shared->slot_count; i++)
    {
        const Worker *worker = &shared->slots[i].worker;

        if (worker->database == MyDatabaseId && OidIsValid(worker->owner))
            status.runners++;
        else if (worker->database == MyDatabaseId)
            status.dispatcher_pid = worker->pid;
    }
    shared_unlock();
    return status;
}

int64
status_live_lag(TimestampTz now)
{
    TimestampTz oldest = now;
    dlist_iter iterator;

    shared_lock(LW_SHARED);
    Database *database = shared_find_database(MyDatabaseId);
    if (database != NULL)
        dlist_foreach (iterator, &database->tracks)
        {
            const Track *track = dlist_container(Track, node, iterator.cur);
            const Mark *first = &track->cursor.marks[0];
            Executor executor = track->route.executor;

            /* A track that waits for its own limits is not waiting for a worker. */
            if (track->cursor.count > 0 && first->priority != REPLAY_PRIORITY &&
                first->wake_at != DT_NOBEGIN && track->token_at < now - USECS_PER_SEC &&
                track_due_time(track) <= now &&
                (executor == EXECUTOR_RUNNER || executor == EXECUTOR_DISPATCHER))
                oldest = Min(oldest, first->wake_at);
        }
    shared_unlock();
    return now - oldest;
}
