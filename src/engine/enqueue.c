/* Putting new jobs in the outbox. */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/uuid.h"
#include "engine/enqueue.h"
#include "engine/order.h"
#include "shmem/wakeup.h"
#include "store/keys.h"
#include "store/outbox.h"

#define ROWS_AT_ONCE 500
#define BYTES_AT_ONCE ((Size) 256 * 1024)

void
enqueue_check_size(const char *what, const void *value, Size limit)
{
    if (value != NULL && VARSIZE_ANY_EXHDR(value) > limit)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
               "Keep large data in a table of its own, and pass its id or hash.",
               "%s is %zu bytes, over the limit of %zu", what, (Size) VARSIZE_ANY_EXHDR(value),
               limit);
}

void
enqueue_check_key(const char *what, const text *key)
{
    enqueue_check_size(what, key, MAX_KEY_BYTES);
    /* An unset variable must not make all jobs duplicates of the first. */
    if (key != NULL && VARSIZE_ANY_EXHDR(key) == 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Pass a text that names the intent.", "%s is empty",
               what);
}

static void
check_message(const Message *message)
{
    enqueue_check_size("payload", message->payload, MAX_PAYLOAD_BYTES);
    enqueue_check_size("headers", message->headers, MAX_HEADERS_BYTES);
    enqueue_check_key("key", message->key);
    enqueue_check_key("ordering_key", message->ordering_key);
    if (message->headers != NULL && !JB_ROOT_IS_OBJECT(message->headers))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "For example: '{\"correlation_id\": \"abc\"}'.",
               "headers must be a JSON object");
    if (message->has_version && message->ordering_key == NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Add ordering_key => the id of the aggregate.",
               "version needs an ordering_key");
    if (message->run_at == DT_NOEND)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give a time, or pause the queue with dlq_pause.",
               "run_at must not be infinity");
}

static Job
new_job(const Queue *queue, const Message *message, TimestampTz now)
{
    const Step *step = queue->steps;
    TimestampTz tick = wakeup_tick(now);

    while (step->dropped && step->index + 1 < queue->step_count)
        step++;
    return (Job){
        .job_id = message->job_id != NULL ? *message->job_id : uuid_at(tick),
        .enqueued_at = tick,
        .due_at = Max(message->run_at, now),
        .queue_id = queue->id,
        .sound_in = queue->sound_in,
        .track = track_of(step->id, HOLDER_NONE, ACTION_RUN),
        .priority = Max(message->priority, REPLAY_PRIORITY + 1),
        .version = message->has_version ? message->version : NO_VERSION,
        .key = message->key,
        .ordering_key = message->ordering_key,
        .headers = message->headers,
        .payload = JsonbPGetDatum(message->payload),
    };
}

/* False for a duplicate, and then job_id becomes the first job's. */
static bool
claim_key(const Queue *queue, Job *job)
{
    Key holder;
    Key key = {.hash = keys_hash_for_queue(queue, job->key),
               .at = job->enqueued_at,
               .queue_id = queue->id,
               .fingerprint = digest_json(job_payload(job)),
               .job_id = job->job_id};

    if (keys_claim(&key, &holder))
        return true;
    /* The key is left out of the message: it may hold personal data, and errors are logged. */
    if (uuid_is_set(&holder.fingerprint) && !uuid_same(&holder.fingerprint, &key.fingerprint))
        ereport(
            ERROR, errcode(ERRCODE_DLQ_CONFLICT),
            errmsg("this key was already used in queue \"%s\" with another payload", queue->name),
            errdetail("It belongs to job %s.", uuid_print(&holder.job_id)),
            errhint("Send the same payload again, or use a new key for a new intent."),
            errhidecaller());
    job->job_id = holder.job_id;
    return false;
}

pg_uuid_t
enqueue_one(const Queue *queue, const Message *message)
{
    check_message(message);

    Job job = new_job(queue, message, GetCurrentTimestamp());
    if (job.key != NULL && !claim_key(queue, &job))
        return job.job_id;
    if (message->replaces != NULL)
        order_hand_over(message->replaces, &job);
    if (job.ordering_key != NULL)
        order_enter(&job);
    outbox_insert(&job);
    return job.job_id;
}

void
enqueue_many(const Queue *queue, Jsonb *payloads, text **keys, pg_uuid_t *ids)
{
    MemoryContext chunk =
        AllocSetContextCreate(CurrentMemoryContext, "dlq enqueue", ALLOCSET_DEFAULT_SIZES);
    Job *jobs = palloc(ROWS_AT_ONCE * sizeof(Job));
    MemoryContext caller = MemoryContextSwitchTo(chunk);

    for (uint32 next = 0; next < JB_ROOT_COUNT(payloads); MemoryContextReset(chunk))
    {
        TimestampTz now = GetCurrentTimestamp();
        Size bytes = 0;
        int count = 0;

        for (; next < JB_ROOT_COUNT(payloads) && count < ROWS_AT_ONCE && bytes < BYTES_AT_ONCE;
             next++)
        {
            Message message = {.payload = json_element(payloads, next),
                               .key = keys != NULL ? keys[next] : NULL};
            Job *job = &jobs[count];

            check_message(&message);
            *job = new_job(queue, &message, now);
            count += job->key == NULL || claim_key(queue, job);
            bytes += VARSIZE(message.payload);
            ids[next] = job->job_id;
        }
        if (count > 0)
            outbox_insert_many(jobs, count);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(chunk);
    pfree(jobs);
}
