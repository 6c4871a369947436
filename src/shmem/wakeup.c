/* Telling the workers about this transaction's changes, when it ends. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "shmem/shared.h"

static HTAB *notes_by_track;
static Note *notes; /* all of them, as a list */
static Note *last_used;
static TimestampTz chores[CHORE_COUNT];
static bool chores_wanted;
static bool config_changing;

Note *
wakeup_note(int32 track, const Route *route)
{
    if (last_used == NULL || last_used->track != track)
    {
        bool found;

        if (notes_by_track == NULL)
            notes_by_track = hash_create(
                "dlq notes", 16, &(HASHCTL){.keysize = sizeof(int32), .entrysize = sizeof(Note)},
                HASH_ELEM | HASH_BLOBS);
        last_used = hash_search(notes_by_track, &track, HASH_ENTER, &found);
        if (!found)
        {
            *last_used = (Note){.track = track, .next = notes};
            notes = last_used;
        }
    }
    last_used->route = *route;
    last_used->touched_in = Max(last_used->touched_in, GetCurrentSubTransactionId());
    return last_used;
}

const Note *
wakeup_find_note(int32 track)
{
    return notes != NULL ? hash_search(notes_by_track, &track, HASH_FIND, NULL) : NULL;
}

void
wakeup_chore(Chore chore, TimestampTz at)
{
    for (int i = 0; !chores_wanted && i < CHORE_COUNT; i++)
        chores[i] = DT_NOEND;
    chores_wanted = true;
    chores[chore] = Min(chores[chore], at);
}

void
wakeup_config_changed(void)
{
    config_changing = true;
}

bool
wakeup_config_is_changing(void)
{
    return config_changing;
}

uint32
wakeup_config_generation(void)
{
    return shared_generation(MyDatabaseId);
}

TimestampTz
wakeup_tick(TimestampTz now)
{
    uint64 last = pg_atomic_read_u64(&shared->tick);
    uint64 next;

    do
        next = Max((uint64) now, last + 1);
    while (!pg_atomic_compare_exchange_u64(&shared->tick, &last, next));
    return (TimestampTz) next;
}

static void
announce_definitions(Database *database)
{
    dlist_iter iterator;

    pg_atomic_fetch_add_u32(&shared->generations[MyDatabaseId % GENERATION_SLOTS], 1);
    if (database == NULL)
        return;
    database->sweeps_wanted++; /* a queue that resumes may have been restored with its jobs */
    for (int i = 0; i < CHORE_COUNT; i++)
        shared_set_chore(database, i, 0);
    /* The new definitions may lift whatever held a track back. */
    dlist_foreach (iterator, &database->tracks)
    {
        Track *track = dlist_container(Track, node, iterator.cur);

        track->not_before = track->throttled_until = 0;
    }
}

/* Returns the pull signals to give, as a bit mask. */
static uint64
deliver_notes(Database *database, bool committed)
{
    uint64 signals = 0;

    for (Note *note = notes; note != NULL; note = note->next)
    {
        Track *track = note->reserved > 0 ? track_find(MyDatabaseId, note->track) : NULL;

        if (track != NULL)
            track->reserved = Max(track->reserved - note->reserved, 0);
        if (!committed)
            cursor_merge(&note->on_commit, &note->on_abort);
        if (note->on_commit.count > 0)
            track_lower(database, note->track, &note->route, &note->on_commit);
        if ((note->on_commit.count > 0 && note->route.executor == EXECUTOR_PULL) ||
            note->frees_permit)
            signals |= UINT64CONST(1) << note->route.queue_id % PULL_SIGNALS;
    }
    /* Last, so that the leases which replace reservations are there to be counted. */
    for (Note *note = notes; note != NULL; note = note->next)
        if (note->frees_permit)
            track_release(database, note->route.queue_id);
    return signals;
}

static void
give_signals(uint64 signals)
{
    for (int i = 0; signals != 0; i++, signals >>= 1)
        if (signals & 1)
            ConditionVariableBroadcast(&shared->pull_signals[i]);
}

/* By now others can see the outcome, so a worker that is woken finds what it was woken for. */
static void
deliver(bool committed)
{
    uint64 signals = committed && config_changing ? PG_UINT64_MAX : 0;

    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_add_database(MyDatabaseId);
    if (committed && config_changing)
        announce_definitions(database);
    if (database != NULL)
        signals |= deliver_notes(database, committed);
    for (int i = 0; database != NULL && chores_wanted && i < CHORE_COUNT; i++)
        shared_set_chore(database, i, chores[i]);
    shared_unlock();
    give_signals(signals);
}

static void
on_transaction_end(XactEvent event, void *unused)
{
    if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
        return;
    if (notes == NULL && !chores_wanted && !config_changing)
        return;

    if (event == XACT_EVENT_PREPARE)
        for (Note *note = notes; note != NULL; note = note->next)
            note->on_commit.count = note->on_abort.count = 0;
    deliver(event == XACT_EVENT_COMMIT);

    while (notes != NULL)
    {
        int32 track = notes->track;

        notes = notes->next;
        hash_search(notes_by_track, &track, HASH_REMOVE, NULL);
    }
    last_used = NULL;
    chores_wanted = config_changing = false;
}

static void
on_subtransaction_end(SubXactEvent event, SubTransactionId ended, SubTransactionId parent,
                      void *unused)
{
    if (event != SUBXACT_EVENT_ABORT_SUB)
        return;
    /* What it took is back in place, whatever becomes of the transaction. */
    for (Note *note = notes; note != NULL; note = note->next)
        if (note->touched_in >= ended)
            cursor_merge(&note->on_commit, &note->on_abort);
}

void
wakeup_prepared_ended(void)
{
    TimestampTz soon = GetCurrentTimestamp() + USECS_PER_SEC / 10;

    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_find_database(MyDatabaseId);
    if (database != NULL)
        database->sweeps_wanted++;
    /* The sweep routes tracks afresh. The other chores can share one run among many commits. */
    for (int i = 0; database != NULL && i < CHORE_COUNT; i++)
        shared_set_chore(database, i, i == CHORE_SWEEP ? 0 : soon);
    shared_unlock();
    give_signals(PG_UINT64_MAX);
}

void
wakeup_install(void)
{
    RegisterXactCallback(on_transaction_end, NULL);
    RegisterSubXactCallback(on_subtransaction_end, NULL);
}
