/* How fast a queue's jobs may start, how many at once, and on how many runners. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "shmem/limits.h"
#include "shmem/shared.h"

/* Unused time is saved up only briefly, so that there is no burst after a lull. */
#define SAVED_TIME 20000

/* A pull consumer that asks this often counts as being at work all along. */
#define POLL_TIME (2 * USECS_PER_SEC)

#define MAX_SPACING ((double) USECS_PER_DAY * DAYS_PER_YEAR)

static int
spend_tokens(Track *track, int wanted, TimestampTz now)
{
    TimestampTz saved_since = now - SAVED_TIME;

    /* dlq's own workers come back on time. One that polls gets what its jobs have waited for. */
    if (track->route.executor == EXECUTOR_PULL && now - track->token_at < POLL_TIME)
    {
        TimestampTz due = cursor_wake_time(&track->cursor);

        saved_since = Max(Min(saved_since, due), now - USECS_PER_SEC);
    }
    track->token_at = Max(track->token_at, saved_since);
    wanted = (int) Min(wanted, 1 + (now - track->token_at) / track->token_spacing);
    track->token_at += (int64) ceil(wanted * track->token_spacing);
    return wanted;
}

int
limits_take_tokens(int32 id, const Route *route, double rate, int wanted, TimestampTz now)
{
    double spacing = Min(USECS_PER_SEC / rate, MAX_SPACING);
    int granted = 0;

    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_add_database(MyDatabaseId);
    Track *track = database != NULL ? track_add(database, id, route, now) : NULL;
    if (track != NULL)
    {
        /* A changed rate counts from the last job. */
        if (track->token_at != 0)
            track->token_at += (int64) (spacing - track->token_spacing);
        track->token_spacing = spacing;
        track->token_generation = shared_generation(MyDatabaseId);
        if (track->token_at <= now)
            granted = spend_tokens(track, wanted, now);
    }
    shared_unlock();
    return granted;
}

void
limits_return_tokens(int32 id, int count)
{
    shared_lock(LW_EXCLUSIVE);
    Track *track = track_find(MyDatabaseId, id);
    if (track != NULL)
        track->token_at -= (int64) (count * track->token_spacing);
    shared_unlock();
}

void
limits_reserve(int32 id, const Route *route, int permits)
{
    Note *note = wakeup_note(id, route);

    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_add_database(MyDatabaseId);
    Track *track = database != NULL ? track_add(database, id, route, DT_NOBEGIN) : NULL;
    if (track != NULL)
    {
        track->refused_at = 0;
        track->reserved += permits;
        note->reserved += permits;
        note->frees_permit |= permits > 0;
    }
    shared_unlock();
}

int
limits_count_reserved(int32 queue_id)
{
    dlist_iter iterator;
    int count = 0;

    shared_lock(LW_SHARED);
    Database *database = shared_find_database(MyDatabaseId);
    if (database != NULL)
        dlist_foreach (iterator, &database->tracks)
        {
            const Track *track = dlist_container(Track, node, iterator.cur);

            if (track->route.queue_id != queue_id || track->reserved == 0)
                continue;

            const Note *own = wakeup_find_note(track->key.track);
            count += track->reserved - (own != NULL ? own->reserved : 0);
        }
    shared_unlock();
    return count;
}

void
limits_refuse(int32 id, TimestampTz now)
{
    tracks_throttle(id, now);
    shared_lock(LW_EXCLUSIVE);
    Track *track = track_find(MyDatabaseId, id);
    if (track != NULL)
        track->refused_at = now;
    shared_unlock();
}

bool
limits_was_refused(int32 id, TimestampTz now)
{
    shared_lock(LW_SHARED);
    const Track *track = track_find(MyDatabaseId, id);
    bool waits = track != NULL && track->refused_at > now - POLL_TIME &&
                 cursor_wake_time(&track->cursor) <= now;
    shared_unlock();
    return waits;
}

/* A queue's first runner may be the server's last. A further one always leaves another free. */
bool
limits_allow_runner(const Track *track)
{
    int on_queue = 0;
    int at_work = 0;
    int in_calls = 0;

    for (int i = 0; i < shared->slot_count; i++)
    {
        const Worker *worker = &shared->slots[i].worker;

        on_queue +=
            worker->database == track->key.database && worker->queue_id == track->route.queue_id;
        at_work += worker->queue_id != 0;
        in_calls += worker->in_calls;
    }
    return on_queue == 0 ||
           at_work + 1 < Min(registry_runner_limit(), registry_worker_limit() - in_calls);
}
