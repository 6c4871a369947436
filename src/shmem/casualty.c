/* Which job a runner was in when it died. */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "shmem/shared.h"

/* Base backups leave this directory out. */
#define FLIGHT_LOG PG_STAT_TMP_DIR "/dlq.running"
#define FLIGHT_LOG_SIZE (MAX_WORKERS * sizeof(Casualty))

#define RECENT_TIME USECS_PER_MINUTE

static volatile Casualty *own;

static Casualty *
map_flight_log(void)
{
    int file = OpenTransientFile(FLIGHT_LOG, O_RDWR | O_CREAT | PG_BINARY);
    void *records = MAP_FAILED;

    /* Allocated now, since a write to a hole on a full disk would be a bus error. */
    if (file >= 0 && (errno = posix_fallocate(file, 0, FLIGHT_LOG_SIZE)) == 0)
        records = mmap(NULL, FLIGHT_LOG_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (records == MAP_FAILED)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not map file \"%s\": %m", FLIGHT_LOG));
    CloseTransientFile(file);
    return records;
}

static void
post(volatile Casualty *record)
{
    uint32 count = pg_atomic_read_u32(&shared->casualty_count);

    if (record->blame != BLAME_NONE && count < MAX_CASUALTIES)
    {
        shared->casualties[count] = *record;
        pg_atomic_write_u32(&shared->casualty_count, count + 1);
    }
    record->blame = BLAME_NONE;
}

void
casualty_recover(void)
{
    if (shared->flight_log_read)
        return;

    Casualty *records = map_flight_log();
    bool cause_is_known = false;

    for (int i = 0; i < MAX_WORKERS; i++)
        cause_is_known |= records[i].blame != BLAME_NONE && !records[i].bystander;
    shared_lock(LW_EXCLUSIVE);
    for (int i = 0; i < MAX_WORKERS; i++)
    {
        /* Otherwise a bystander may be the cause, as through its parallel worker. */
        if (cause_is_known && records[i].bystander && !records[i].leased)
            records[i].blame = BLAME_NONE;
        post(&records[i]);
    }
    if (pg_atomic_read_u32(&shared->casualty_count) > 0)
        shared->crashed_at = GetCurrentTimestamp();
    shared->flight_log_read = true;
    shared_unlock();
    munmap(records, FLIGHT_LOG_SIZE);
}

/* It needs no lock, as the time is set before any runner starts. */
bool
casualty_crash_is_recent(void)
{
    return shared->crashed_at != 0 && GetCurrentTimestamp() < shared->crashed_at + RECENT_TIME;
}

/* This runs before the transaction aborts, so no other runner can have taken the job yet. */
static void
on_runner_exit(int code, Datum unused)
{
    if (own->blame == BLAME_NONE)
        return;
    LWLockReleaseAll();
    shared_lock(LW_EXCLUSIVE);
    post(own);
    shared_unlock();
}

static void
on_crash_of_another(SIGNAL_ARGS)
{
    own->bystander = true;
    SignalHandlerForCrashExit(postgres_signal_arg);
}

void
casualty_attach(int slot, Oid owner)
{
    own = &map_flight_log()[slot];
    *own = (Casualty){.database = MyDatabaseId, .owner = owner};
    before_shmem_exit(on_runner_exit, 0);
    pqsignal(SIGQUIT, on_crash_of_another);
}

void
casualty_enter(const pg_uuid_t *job_id, int32 track, Blame blame)
{
    own->job_id = *job_id;
    own->track = track;
    own->leased = track_holder(track) == HOLDER_LEASE;
    own->blame = blame;
}

void
casualty_blame(Blame blame)
{
    if (own->blame != BLAME_NONE)
        own->blame = blame;
}

void
casualty_leave(void)
{
    own->blame = BLAME_NONE;
}

static Casualty *
first_of_owner(void)
{
    for (uint32 i = 0; i < pg_atomic_read_u32(&shared->casualty_count); i++)
        if (shared->casualties[i].database == MyDatabaseId &&
            shared->casualties[i].owner == own->owner)
            return &shared->casualties[i];
    return NULL;
}

bool
casualty_next(Casualty *casualty)
{
    if (pg_atomic_read_u32(&shared->casualty_count) == 0)
        return false;
    shared_lock(LW_SHARED);
    const Casualty *first = first_of_owner();
    if (first != NULL)
        *casualty = *first;
    shared_unlock();
    return first != NULL;
}

void
casualty_forget(const Casualty *casualty)
{
    shared_lock(LW_EXCLUSIVE);
    for (uint32 i = 0; i < pg_atomic_read_u32(&shared->casualty_count); i++)
        if (memcmp(&shared->casualties[i].job_id, &casualty->job_id, UUID_LEN) == 0)
        {
            shared->casualties[i] =
                shared->casualties[pg_atomic_sub_fetch_u32(&shared->casualty_count, 1)];
            break;
        }
    shared_unlock();
}
