/* The tracks that have jobs: their cursors, and who serves them. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "shmem/shared.h"

#define THROTTLE_TIME 100000

Track *
track_find(Oid database, int32 id)
{
    return hash_search(shared_tracks, &(TrackKey){database, id}, HASH_FIND, NULL);
}

void
track_remove(Track *track)
{
    dlist_delete(&track->node);
    hash_search(shared_tracks, &track->key, HASH_REMOVE, NULL);
}

/* Drop the track that is needed latest, unless that is the newcomer. */
static bool
make_room(TimestampTz wake_at)
{
    Track *latest = NULL;
    Database *home = NULL;
    dlist_iter iterator;

    for (int i = 0; i < shared->database_count && wake_at != DT_NOEND; i++)
    {
        if (!OidIsValid(shared->databases[i].oid))
            continue;
        dlist_foreach (iterator, &shared->databases[i].tracks)
        {
            Track *track = dlist_container(Track, node, iterator.cur);

            if (track->reserved > 0 || cursor_wake_time(&track->cursor) <= wake_at)
                continue;
            latest = track;
            home = &shared->databases[i];
            wake_at = cursor_wake_time(&track->cursor);
        }
    }
    if (latest == NULL)
        return false;
    shared_set_chore(home, CHORE_SWEEP, wake_at);
    track_remove(latest);
    return true;
}

Track *
track_add(Database *database, int32 id, const Route *route, TimestampTz wake_at)
{
    TrackKey key = {database->oid, id};
    Track *track = track_find(database->oid, id);

    if (track == NULL)
    {
        if (hash_get_num_entries(shared_tracks) >= MAX_TRACKS && !make_room(wake_at))
        {
            shared_set_chore(database, CHORE_SWEEP, wake_at);
            return NULL;
        }
        track = hash_search(shared_tracks, &key, HASH_ENTER, NULL);
        *track = (Track){.key = key, .route = *route};
        dlist_push_tail(&database->tracks, &track->node);
    }
    if (route->generation == shared_generation(database->oid))
        track->route = *route;
    return track;
}

Executor
track_executor(const Track *track)
{
    return track->route.generation == shared_generation(track->key.database) ? track->route.executor
                                                                             : EXECUTOR_DISPATCHER;
}

TimestampTz
track_due_time(const Track *track)
{
    TimestampTz due = cursor_wake_time(&track->cursor);

    /* New definitions may have another rate, which the next claim finds out. */
    if (track->token_generation == shared_generation(track->key.database))
        due = Max(due, track->token_at);
    due = Max(due, track->throttled_until);
    return Max(due, track->not_before);
}

static void
wake_executor(const Track *track)
{
    Executor executor = track_executor(track);

    if (track->cursor.count > 0 && (executor == EXECUTOR_DISPATCHER || executor == EXECUTOR_RUNNER))
        shared_wake(track->key.database,
                    executor == EXECUTOR_RUNNER ? track->route.owner : InvalidOid,
                    track_due_time(track));
}

void
track_lower(Database *database, int32 id, const Route *route, const Cursor *cursor)
{
    Track *track = track_add(database, id, route, cursor_wake_time(cursor));

    if (track == NULL)
        return;
    cursor_merge(&track->cursor, cursor);
    wake_executor(track);
}

void
track_release(Database *database, int32 queue_id)
{
    dlist_iter iterator;

    dlist_foreach (iterator, &database->tracks)
    {
        Track *track = dlist_container(Track, node, iterator.cur);

        if (track->route.queue_id != queue_id || track->throttled_until == 0)
            continue;
        track->throttled_until = 0;
        wake_executor(track);
    }
}

void
tracks_check_out(int32 id, const Route *route, Cursor *cursor)
{
    /* Made first: nothing may fail between taking the cursor and noting it. */
    Note *note = wakeup_note(id, route);

    *cursor = note->on_commit;
    shared_lock(LW_EXCLUSIVE);
    Track *track = track_find(MyDatabaseId, id);
    if (track != NULL)
    {
        cursor_merge(cursor, &track->cursor);
        cursor_merge(&note->on_abort, &track->cursor);
        /* A track that was served a moment ago stays listed, although it looks empty. */
        if (track->cursor.count > 0)
            track->served_at = Max(track->served_at, GetCurrentTimestamp());
        track->cursor.count = 0;
    }
    shared_unlock();
}

void
tracks_put_back(int32 id, const Route *route, const Cursor *cursor)
{
    if (cursor->count == 0)
        return;
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_add_database(MyDatabaseId);
    if (database != NULL)
        track_lower(database, id, route, cursor);
    shared_unlock();
}

void
tracks_route(int32 id, const Route *route)
{
    shared_lock(LW_EXCLUSIVE);
    Track *track = track_find(MyDatabaseId, id);
    if (track != NULL && route->generation == shared_generation(MyDatabaseId))
    {
        track->route = *route;
        wake_executor(track);
    }
    shared_unlock();
}

bool
tracks_may_have_jobs(int32 id)
{
    if (wakeup_find_note(id) != NULL)
        return true;
    shared_lock(LW_SHARED);
    bool listed = track_find(MyDatabaseId, id) != NULL;
    shared_unlock();
    return listed;
}

TimestampTz
tracks_due_time(int32 id)
{
    shared_lock(LW_SHARED);
    Track *track = track_find(MyDatabaseId, id);
    TimestampTz due = track != NULL ? track_due_time(track) : DT_NOEND;
    shared_unlock();
    return due;
}

void
tracks_throttle(int32 id, TimestampTz now)
{
    shared_lock(LW_EXCLUSIVE);
    Track *track = track_find(MyDatabaseId, id);
    if (track != NULL)
        track->throttled_until = now + THROTTLE_TIME;
    shared_unlock();
}

void
tracks_unthrottle(int32 queue_id)
{
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_find_database(MyDatabaseId);
    if (database != NULL)
        track_release(database, queue_id);
    shared_unlock();
}

bool
tracks_are_swept(void)
{
    shared_lock(LW_SHARED);
    Database *database = shared_find_database(MyDatabaseId);
    bool swept = database != NULL && database->sweeps_done == database->sweeps_wanted;
    shared_unlock();
    return swept;
}

uint32
tracks_begin_sweep(void)
{
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_add_database(MyDatabaseId);
    uint32 round = database != NULL ? database->sweeps_wanted : 0;
    shared_unlock();
    return round;
}

void
tracks_end_sweep(uint32 round)
{
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_find_database(MyDatabaseId);
    if (database != NULL && database->sweeps_wanted == round)
        database->sweeps_done = round;
    shared_unlock();
}

void
tracks_listen(int32 queue_id)
{
    ConditionVariablePrepareToSleep(&shared->pull_signals[queue_id % PULL_SIGNALS]);
}

void
tracks_sleep(int32 queue_id, long timeout_ms)
{
    if (timeout_ms > 0)
        ConditionVariableTimedSleep(&shared->pull_signals[queue_id % PULL_SIGNALS], timeout_ms,
                                    PG_WAIT_EXTENSION);
    ConditionVariableCancelSleep();
}
