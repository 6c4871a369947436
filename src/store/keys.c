/* Idempotency keys, for dlq_enqueue and dlq_once alike. */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/digest.h"
#include "shmem/wakeup.h"
#include "store/cases.h"
#include "store/config.h"
#include "store/keys.h"
#include "store/outbox.h"

#define RARE_DUPLICATES 32

static const Field key_fields[] = {
    FIELD(Key, hash, FIELD_UUID),
    FIELD(Key, at, FIELD_INT64),
    FIELD(Key, queue_id, FIELD_INT32),
    FIELD(Key, fingerprint, FIELD_UUID),
    FIELD(Key, job_id, FIELD_UUID),
    FIELD(Key, result, FIELD_VARLENA),
    {0},
};

Table key_table = {"key", key_fields, sizeof(Key)};

pg_uuid_t
keys_hash_for_queue(const Queue *queue, const text *key)
{
    digest_begin();
    digest_int(queue->id);
    digest_text(VARDATA_ANY(key), VARSIZE_ANY_EXHDR(key));
    return digest_end();
}

pg_uuid_t
keys_hash_for_scope(const text *scope, const text *key)
{
    digest_begin();
    digest_int(0);
    digest_text(VARDATA_ANY(scope), VARSIZE_ANY_EXHDR(scope));
    digest_text(VARDATA_ANY(key), VARSIZE_ANY_EXHDR(key));
    return digest_end();
}

/* A key lives this much longer than asked, so that a job which ends soon need not update it. */
static int64
slack(const Queue *queue)
{
    return queue->keep_keys / 100;
}

TimestampTz
keys_lapse_time(const Key *key)
{
    const Queue *queue = key->queue_id != 0 ? config_queue_by_id(key->queue_id) : NULL;

    return queue != NULL ? key->at + queue->keep_keys + slack(queue) : key->at;
}

bool
keys_is_lapsed(const Key *key, TimestampTz now)
{
    Job job;
    Case kase;

    if (keys_lapse_time(key) > now)
        return false;
    /* In this order, a job on its way into quarantine is seen in one table or the other. */
    return key->queue_id == 0 ||
           (outbox_get(&key->job_id, ACCESS_READ, &job) == FOUND_NOTHING &&
            (cases_get(&key->job_id, ACCESS_READ, &kase) == FOUND_NOTHING || kase.closed_at != 0));
}

Found
keys_get(const pg_uuid_t *hash, Access access, Key *key)
{
    return table_get(&key_table, &(Datum){UUIDPGetDatum(hash)}, access, key);
}

/* False if it is to be looked at again. */
static bool
holder_stands(Key *holder)
{
    if (TransactionIdIsValid(holder->row.writer))
    {
        XactLockTableWait(holder->row.writer, NULL, NULL, XLTW_None);
        return false;
    }
    if (keys_is_lapsed(holder, GetCurrentTimestamp()))
    {
        /* A job that ended just now has updated its key, and then this lock finds nothing. */
        if (table_get_at(&key_table, &holder->row.tid, ACCESS_LOCK, holder) == FOUND_ROW)
            table_delete(&key_table, &holder->row);
        return false;
    }
    if (IsolationUsesXactSnapshot() && !table_transaction_sees(&key_table, &holder->row))
        refuse(ERRCODE_T_R_SERIALIZATION_FAILURE, "Run the transaction again.",
               "could not serialize access: a concurrent transaction took this idempotency key");
    return true;
}

bool
keys_claim(Key *key, Key *holder)
{
    static int new_in_a_row;

    /* An insert finds a duplicate too, at the cost of a dead row. */
    for (bool look = new_in_a_row < RARE_DUPLICATES || XactReadOnly;; look = true)
    {
        if (look && keys_get(&key->hash, ACCESS_DIRTY, holder) == FOUND_ROW)
        {
            new_in_a_row = 0;
            if (holder_stands(holder))
                return false;
        }
        else if (table_insert_new(&key_table, key))
        {
            new_in_a_row = Min(new_in_a_row + 1, RARE_DUPLICATES);
            wakeup_chore(CHORE_OLD_KEYS, keys_lapse_time(key));
            return true;
        }
    }
}

static bool
lock_key_of(const Job *job, const Queue *queue, Key *key)
{
    pg_uuid_t hash = keys_hash_for_queue(queue, job->key);

    return keys_get(&hash, ACCESS_LOCK, key) == FOUND_ROW &&
           memcmp(&key->job_id, &job->job_id, UUID_LEN) == 0;
}

void
keys_job_ended(const Job *job, const Queue *queue, TimestampTz now)
{
    Key key;

    if (job->key == NULL || now - job->enqueued_at < slack(queue) || !lock_key_of(job, queue, &key))
        return;
    key.at = now;
    table_update(&key_table, &key);
    wakeup_chore(CHORE_OLD_KEYS, keys_lapse_time(&key));
}

void
keys_free(const Job *job, const Queue *queue)
{
    Key key;

    if (job->key != NULL && lock_key_of(job, queue, &key))
        table_delete(&key_table, &key.row);
}
