/* Live and completed jobs. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/uuid.h"
#include "shmem/wakeup.h"
#include "store/config.h"
#include "store/job_fields.h"
#include "store/outbox.h"

/* How soon to look again at a row that someone else, perhaps not dlq, has locked. */
#define BUSY_ROW_DELAY (2 * USECS_PER_SEC)

static const Field outbox_fields[] = {
    OPEN_JOB_FIELDS,
    FIELD(Job, due_at, FIELD_INT64),
    FIELD(Job, run_at, FIELD_INT64),
    FIELD(Job, sound_in, FIELD_INT64),
    FIELD(Job, mode, FIELD_INT32),
    FIELD(Job, probes, FIELD_INT32),
    FIELD(Job, step_since, FIELD_INT64),
    FIELD(Job, started_at, FIELD_INT64),
    FIELD(Job, suspect, FIELD_BOOL),
    FIELD(Job, exhausted, FIELD_BOOL),
    FIELD(Job, has_history, FIELD_BOOL),
    FIELD(Job, worker, FIELD_STRING),
    FIELD(Job, budgets, FIELD_VARLENA),
    {0},
};
static const Field completed_fields[] = {
    JOB_FIELDS, FIELD(Job, cancelled, FIELD_BOOL), FIELD(Job, erased, FIELD_BOOL), {0}};

Table outbox_table = {"outbox", outbox_fields, sizeof(Job), "outbox_due"};
Table completed_table = {"completed", completed_fields, sizeof(Job)};

void (*outbox_listener)(const Job *job);

static Executor
executor_of(const Step *step, int32 track)
{
    const Target *target = &step->targets[track_action(track)];

    if (track_holder(track) != HOLDER_NONE && !queue_is_away(step->queue))
        return EXECUTOR_DISPATCHER;
    if (step->queue->paused)
        return EXECUTOR_NOBODY;
    if (step->dropped || target->url != NULL)
        return EXECUTOR_DISPATCHER;
    if (target->function != NULL)
        return EXECUTOR_RUNNER;
    return track_action(track) == ACTION_RUN ? EXECUTOR_PULL : EXECUTOR_DISPATCHER;
}

Route
outbox_route(int32 track)
{
    /* Read first, so that the route is never older than it says. Uncommitted ones never count. */
    uint32 generation = wakeup_config_is_changing() ? 0 : wakeup_config_generation();
    const Step *step = config_step(track_step(track));

    if (step == NULL)
        return (Route){.executor = EXECUTOR_NOBODY, .generation = generation};
    return (Route){executor_of(step, track), step->queue->owner, step->queue->id, generation};
}

static Note *
note_for(const Job *job)
{
    Route route = outbox_route(job->track);
    return wakeup_note(job->track, &route);
}

void
outbox_give_back(const Job *job)
{
    Mark mark = mark_of_job(job);

    if (job->due_at != 0)
        cursor_add(&note_for(job)->on_commit, &mark);
}

static inline void
announce(const Job *job)
{
    outbox_give_back(job);
    if (unlikely(outbox_listener != NULL) && job->due_at != 0)
        outbox_listener(job);
}

/* Where this process last put a leased job. Whoever leases one mostly settles it too. */
static ItemPointer
last_place(const pg_uuid_t *job_id)
{
    static ItemPointerData places[1 << 14];

    return &places[(job_id->data[UUID_LEN - 2] << 8 | job_id->data[UUID_LEN - 1]) %
                   lengthof(places)];
}

Found
outbox_get(const pg_uuid_t *job_id, Access access, Job *job)
{
    ItemPointer place = last_place(job_id);

    if (access == ACCESS_READ && ItemPointerIsValid(place))
    {
        ItemPointerData tid = *place;

        ItemPointerSetInvalid(place);
        if (table_peek_at(&outbox_table, &tid, job) && uuid_same(&job->job_id, job_id))
            return FOUND_ROW;
    }

    Found found = table_get(&outbox_table, &(Datum){UUIDPGetDatum(job_id)}, access, job);

    /* Scans pass over a locked row, so it is ours to point them back at it. */
    if (found == FOUND_ROW && (access == ACCESS_LOCK || access == ACCESS_TRY_LOCK))
        outbox_give_back(job);
    return found;
}

void
outbox_insert(Job *job)
{
    job_pack(job);
    announce(job);
    table_insert(&outbox_table, job);
    job->removed = false;
}

void
outbox_insert_many(Job *jobs, int count)
{
    /* They share a track and a priority, and the first is due first. */
    announce(&jobs[0]);
    for (int i = 1; outbox_listener != NULL && i < count; i++)
        outbox_listener(&jobs[i]);
    table_insert_many(&outbox_table, jobs, count);
}

void
outbox_save(Job *job)
{
    if (job->removed)
    {
        outbox_insert(job);
        return;
    }
    job_pack(job);
    announce(job);
    table_update(&outbox_table, job);
}

void
outbox_remove(Job *job)
{
    if (!job->removed)
        table_delete(&outbox_table, &job->row);
    job->removed = true;
}

static bool
passed_over(void)
{
    wakeup_chore(CHORE_SWEEP, GetCurrentTimestamp() + BUSY_ROW_DELAY);
    return false;
}

/* Such a job's row is all that keeps its key alive. */
static bool
outlives_key(const Job *job)
{
    const Queue *queue = job->key != NULL ? config_queue_by_id(job->queue_id) : NULL;

    return queue != NULL &&
           GetCurrentTimestamp() + queue->timeout - job->enqueued_at >= queue->keep_keys;
}

static bool
try_delete(Job *job)
{
    /* Deleting would drop toasted values that putting the job back would have to copy. */
    job->removed =
        !job->row.toasted && !outlives_key(job) && table_try_delete(&outbox_table, &job->row);
    return job->removed;
}

bool
outbox_try_remove(Job *job)
{
    Mark mark = mark_of_job(job);

    cursor_add(&note_for(job)->on_abort, &mark);
    return try_delete(job);
}

bool
outbox_take(Job *job, bool remove)
{
    if (remove && try_delete(job))
        return true;

    Found found = table_try_lock(&outbox_table, &job->row);
    return found == FOUND_BUSY ? passed_over() : found == FOUND_ROW;
}

bool
outbox_try_save(Job *job)
{
    job_pack(job);
    if (!table_try_update(&outbox_table, job))
        return passed_over();
    if (track_holder(job->track) != HOLDER_NONE)
        *last_place(&job->job_id) = job->row.tid;
    announce(job);
    return true;
}

void
outbox_note_lease_ended(const Job *job)
{
    note_for(job)->frees_permit = true;
}

Found
completed_get(const pg_uuid_t *job_id, Access access, Job *job)
{
    return table_get(&completed_table, &(Datum){UUIDPGetDatum(job_id)}, access, job);
}

void
completed_insert(Job *job, const Queue *queue)
{
    Job copy;

    job_pack(job);
    copy = *job;
    table_insert(&completed_table, &copy);
    wakeup_chore(CHORE_OLD_JOBS, job->finished_at + queue->keep_completed);
}
