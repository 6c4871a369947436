/* The launcher's side of the registry: what is due, and which slots are taken. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"

#include "shmem/shared.h"
#include "shmem/status.h"

/* The logical replication launcher, our own, and one errand. */
#define PROCESSES_LEFT_FREE 3

int
registry_worker_limit(void)
{
    return Min(Max(max_worker_processes - PROCESSES_LEFT_FREE, 2), MAX_WORKERS);
}

int
registry_runner_limit(void)
{
    return Min(dlq_max_workers, registry_worker_limit() - 1);
}

static void
on_launcher_exit(int code, Datum unused)
{
    LWLockReleaseAll();
    shared_lock(LW_EXCLUSIVE);
    shared->launcher_pid = 0;
    shared->launcher_latch = NULL;
    shared_unlock();
}

void
registry_launcher_attach(void)
{
    before_shmem_exit(on_launcher_exit, 0);
    shared_lock(LW_EXCLUSIVE);
    shared->launcher_pid = MyProcPid;
    shared->launcher_latch = MyLatch;
    /* No one would notice if a start that the last launcher asked for never came. */
    for (int i = 0; i < shared->slot_count; i++)
        if (shared->slots[i].worker.pid == 0)
            shared->slots[i].worker.database = InvalidOid;
    shared_unlock();
}

bool
registry_visit_is_due(TimestampTz now)
{
    shared_lock(LW_EXCLUSIVE);
    bool due = shared->visit_all_at <= now || shared->prune;
    shared->prune = false;
    shared_unlock();
    return due;
}

void
registry_visit(List *databases, TimestampTz now)
{
    ListCell *cell;

    shared_lock(LW_EXCLUSIVE);
    for (int i = 0; i < shared->database_count; i++)
    {
        Database *database = &shared->databases[i];

        if (OidIsValid(database->oid) && database->holds == 0 && database->failed_starts > 0 &&
            !list_member_oid(databases, database->oid))
            shared_remove_database(database);
    }
    if (shared->visit_all_at <= now)
    {
        shared->visit_all_at = DT_NOEND;
        foreach (cell, databases)
            shared_add_database(lfirst_oid(cell));
    }
    shared_unlock();
}

static void
add_demand(Survey *survey, Demand demand, TimestampTz due, TimestampTz now)
{
    if (due > now)
    {
        survey->next_due = Min(survey->next_due, due);
        return;
    }
    demand.since = Max(demand.since, due);
    demand.due = Max(due, 0);
    for (int i = list_length(survey->demands) - 1; i >= 0; i--)
    {
        Demand *known = list_nth(survey->demands, i);

        if (known->database != demand.database)
            break;
        if (known->owner == demand.owner)
        {
            known->since = Min(known->since, demand.since);
            known->due = Min(known->due, demand.due);
            return;
        }
    }
    survey->demands =
        lappend(survey->demands, memcpy(palloc(sizeof(demand)), &demand, sizeof(demand)));
}

static void
survey_database(Survey *survey, Database *database, TimestampTz now)
{
    TimestampTz dispatcher_due = DT_NOEND;
    dlist_iter iterator;

    for (int i = 0; i < CHORE_COUNT; i++)
        dispatcher_due = Min(dispatcher_due, database->chores[i]);
    dlist_foreach (iterator, &database->tracks)
    {
        const Track *track = dlist_container(Track, node, iterator.cur);

        if (track_executor(track) == EXECUTOR_DISPATCHER)
            dispatcher_due = Min(dispatcher_due, track_due_time(track));
        else if (track_executor(track) == EXECUTOR_RUNNER && limits_allow_runner(track))
            add_demand(survey, (Demand){database->oid, track->route.owner, track->served_at},
                       track_due_time(track), now);
    }
    /* A dead runner's lease is not left to run out. */
    for (uint32 i = 0; i < pg_atomic_read_u32(&shared->casualty_count); i++)
        if (shared->casualties[i].database == database->oid && shared->casualties[i].leased)
            add_demand(survey, (Demand){database->oid, shared->casualties[i].owner}, 0, now);
    add_demand(survey, (Demand){database->oid, InvalidOid, database->served_at},
               Max(dispatcher_due, database->not_before), now);
}

void
registry_survey(TimestampTz now, Survey *survey)
{
    survey->demands = NIL;
    shared_lock(LW_EXCLUSIVE);
    /* From here on, any commit wakes the launcher again. */
    shared->launcher_wakes_at = DT_NOEND;
    survey->next_due = shared->visit_all_at;
    survey->worker_count = shared->slot_count;
    for (int i = 0; i < shared->slot_count; i++)
        survey->workers[i] = shared->slots[i].worker;
    for (int i = 0; i < shared->database_count; i++)
        if (OidIsValid(shared->databases[i].oid) && shared->databases[i].holds == 0)
            survey_database(survey, &shared->databases[i], now);
    shared_unlock();
}

void
registry_launcher_sleeps(TimestampTz until, TimestampTz starved_since)
{
    shared_lock(LW_EXCLUSIVE);
    shared->launcher_wakes_at = until;
    shared->starved_since = starved_since;
    shared_unlock();
}

int
registry_reserve(const Demand *demand, TimestampTz now, uint32 *serial)
{
    int at = 0;

    shared_lock(LW_EXCLUSIVE);
    const Database *database = shared_find_database(demand->database);
    while (at < MAX_WORKERS && OidIsValid(shared->slots[at].worker.database))
        at++;
    if (at == MAX_WORKERS || database == NULL || database->holds > 0)
        at = -1;
    else
    {
        *serial = shared->slots[at].worker.serial + 1;
        shared->slots[at] = (Slot){.worker = {.database = demand->database,
                                              .owner = demand->owner,
                                              .serial = *serial,
                                              .started_at = now}};
        shared->slot_count = Max(shared->slot_count, at + 1);
    }
    shared_unlock();
    return at;
}

void
registry_abandon(int slot, uint32 serial)
{
    shared_lock(LW_EXCLUSIVE);
    Worker *worker = &shared->slots[slot].worker;
    if (worker->serial == serial && worker->pid == 0)
        worker->database = InvalidOid;
    shared_unlock();
}

static void
dismiss(Slot *slot, TimestampTz now)
{
    if (slot->worker.dismissed_at == 0)
        slot->worker.dismissed_at = now;
    if (slot->latch != NULL)
        SetLatch(slot->latch);
}

void
registry_dismiss(int slot, TimestampTz now)
{
    shared_lock(LW_EXCLUSIVE);
    dismiss(&shared->slots[slot], now);
    shared_unlock();
}

void
registry_evict_owner(Oid owner)
{
    shared_lock(LW_EXCLUSIVE);
    for (Slot *slot = shared->slots; slot < shared->slots + shared->slot_count; slot++)
        if (OidIsValid(slot->worker.owner) && (slot->worker.owner == owner || !OidIsValid(owner)))
            dismiss(slot, 1);
    shared_unlock();
}

void
registry_hold(Oid oid, int change)
{
    shared_lock(LW_EXCLUSIVE);
    Database *database = change > 0 ? shared_add_database(oid) : shared_find_database(oid);
    if (database != NULL)
    {
        database->holds = Max(database->holds + change, 0);
        /* The statement may have mended whatever kept its workers from starting. */
        database->not_before = 0;
    }
    if (shared->launcher_latch != NULL)
        SetLatch(shared->launcher_latch);
    shared_unlock();
}

void
registry_drop_database(Oid oid)
{
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_find_database(oid);
    if (database != NULL)
        shared_remove_database(database);
    shared_unlock();
}

List *
registry_evict(Oid database, bool urgent)
{
    List *pids = NIL;

    shared_lock(LW_EXCLUSIVE);
    for (int i = 0; i < shared->slot_count; i++)
    {
        Slot *slot = &shared->slots[i];

        if (slot->worker.database != database || slot == shared_own_slot)
            continue;
        slot->worker.urgent |= urgent;
        dismiss(slot, 1);
        pids = lappend_int(pids, slot->worker.pid);
    }
    shared_unlock();
    return pids;
}
