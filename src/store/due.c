/* Finding the jobs of a track in the index outbox_due. */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"

#include "shmem/locks.h"
#include "store/due.h"
#include "store/outbox.h"

#define BYTES_AT_ONCE ((Size) 4 * 1024 * 1024)

enum
{
    KEY_TRACK = 1,
    KEY_PRIORITY,
    KEY_DUE_AT,
    KEY_ENQUEUED_AT
};

/* One pass over a cursor. With no place for jobs, it counts them and takes none. */
typedef struct Pass
{
    int32 track;
    TimestampTz until;
    int limit;
    Job *jobs;
    int count;
    Size bytes; /* of results and headers; a large payload is read only when it is used */
    Cursor left;
} Pass;

static void
key_on_track(ScanKey key, int32 track)
{
    ScanKeyInit(key, KEY_TRACK, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(track));
}

RowScan *
due_scan_track(int32 track)
{
    ScanKeyData key;

    key_on_track(&key, track);
    return table_scan(&outbox_table, &key, 1, ACCESS_READ);
}

static bool
first_row(ScanKey keys, int key_count, Job *job)
{
    RowScan *scan = table_scan(&outbox_table, keys, key_count, ACCESS_READ);
    bool found = scan_next(scan, job);

    scan_end(scan);
    return found;
}

static bool
first_below(int32 track, int32 priority, Job *job)
{
    ScanKeyData keys[2];

    key_on_track(&keys[0], track);
    ScanKeyInit(&keys[1], KEY_PRIORITY, BTLessStrategyNumber, F_INT4LT, Int32GetDatum(priority));
    return first_row(keys, 2, job);
}

static Size
bytes_read(const Job *job)
{
    return (job->progress != NULL ? VARSIZE(job->progress) : 0) +
           (job->headers != NULL ? VARSIZE(job->headers) : 0);
}

/* Reads the mark's own priority, and leaves a mark at the first job that stays. */
static void
read_priority(Pass *pass, const Mark *mark)
{
    ScanKeyData keys[3];
    ScanKeyData from[2];
    Job job;

    key_on_track(&keys[0], pass->track);
    ScanKeyInit(&keys[1], KEY_PRIORITY, BTEqualStrategyNumber, F_INT4EQ,
                Int32GetDatum(mark->priority));
    ScanKeyEntryInitialize(&from[0], SK_ROW_MEMBER, KEY_DUE_AT, BTGreaterEqualStrategyNumber,
                           TIMESTAMPTZOID, InvalidOid, F_TIMESTAMPTZ_CMP,
                           Int64GetDatum(mark->due_at));
    ScanKeyEntryInitialize(&from[1], SK_ROW_MEMBER | SK_ROW_END, KEY_ENQUEUED_AT,
                           BTGreaterEqualStrategyNumber, TIMESTAMPTZOID, InvalidOid,
                           F_TIMESTAMPTZ_CMP, Int64GetDatum(mark->enqueued_at));
    keys[2] = (ScanKeyData){.sk_flags = SK_ROW_HEADER,
                            .sk_attno = KEY_DUE_AT,
                            .sk_strategy = BTGreaterEqualStrategyNumber,
                            .sk_argument = PointerGetDatum(from)};

    bool counting = pass->jobs == NULL;
    RowScan *scan = table_scan(&outbox_table, keys, 3, counting ? ACCESS_SNAPSHOT : ACCESS_READ);
    for (bool stays = false; (counting || !stays) && scan_next(scan, &job);)
    {
        Mark at = mark_of_job(&job);
        bool wanted = pass->count < pass->limit && job.due_at <= pass->until;

        if (!stays && (stays = counting || !wanted))
            cursor_add(&pass->left, &at);
        if (!wanted)
            break;
        if (!counting)
            pass->jobs[pass->count] = job;
        pass->count++;
        if (!counting && (pass->bytes += bytes_read(&job)) > BYTES_AT_ONCE)
            pass->limit = pass->count;
    }
    scan_end(scan);
}

static void
read_mark(Pass *pass, Mark mark)
{
    Job next;

    while (pass->count < pass->limit && mark.wake_at <= pass->until)
    {
        read_priority(pass, &mark);
        if (!mark.open || !first_below(pass->track, mark.priority, &next))
            return;
        mark = mark_of_job(&next);
        mark.open = true;
        mark.wake_at = DT_NOBEGIN;
    }
    cursor_add(&pass->left, &mark);
}

static int
run_pass(Pass *pass)
{
    Route route = outbox_route(pass->track);
    Cursor cursor;

    lock_take(LOCK_SCAN, pass->track);
    tracks_check_out(pass->track, &route, &cursor);
    for (int i = 0; i < cursor.count; i++)
        read_mark(pass, cursor.marks[i]);
    tracks_put_back(pass->track, &route, &pass->left);
    lock_release(LOCK_SCAN, pass->track);
    return pass->count;
}

int
due_take(int32 track, TimestampTz until, int limit, Job *jobs)
{
    return run_pass(&(Pass){.track = track, .until = until, .limit = limit, .jobs = jobs});
}

int
due_count(int32 track, int limit)
{
    return run_pass(&(Pass){.track = track, .until = DT_NOEND, .limit = limit});
}

static void
sweep_track(Job *first)
{
    int32 track = first->track;
    Route route = outbox_route(track);
    Cursor cursor = {0};
    Job job = *first;

    do
    {
        Mark mark = mark_of_job(&job);

        if (cursor.count == CURSOR_MARKS)
            mark = mark_from_priority(job.priority);
        cursor_add(&cursor, &mark);
    } while (!cursor.marks[cursor.count - 1].open && first_below(track, job.priority, &job));
    tracks_put_back(track, &route, &cursor);
}

List *
due_sweep(void)
{
    List *tracks = NIL;
    Job job = {.track = -1};
    ScanKeyData key;

    uint32 round = tracks_begin_sweep();
    for (;;)
    {
        ScanKeyInit(&key, KEY_TRACK, BTGreaterStrategyNumber, F_INT4GT, Int32GetDatum(job.track));
        if (!first_row(&key, 1, &job))
            break;
        tracks = lappend_int(tracks, job.track);
        sweep_track(&job);
    }
    tracks_end_sweep(round);
    return tracks;
}
