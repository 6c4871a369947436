/* What retention removes, and when. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "engine/retention_rules.h"
#include "store/cases.h"
#include "store/config.h"
#include "store/query.h"

#define ITEMS_PER_SLICE 2000

#define AGED(column, field, kind)                                                                  \
    {                                                                                              \
        (#column), kind, offsetof(AgedRow, field), NULL                                            \
    }

static const Expiry never = {.at = DT_NOEND};

static const Field completed_fields[] = {AGED(job_id, id, FIELD_UUID),
                                         AGED(queue_id, queue_id, FIELD_INT32),
                                         AGED(finished_at, since, FIELD_INT64),
                                         {0}};
static const Field case_fields[] = {AGED(job_id, id, FIELD_UUID),
                                    AGED(queue_id, queue_id, FIELD_INT32),
                                    AGED(closed_at, since, FIELD_INT64),
                                    {0}};
static const Field version_fields[] = {AGED(lane, id, FIELD_UUID),
                                       AGED(queue_id, queue_id, FIELD_INT32),
                                       AGED(at, since, FIELD_INT64),
                                       {0}};
static const Field replay_fields[] = {AGED(replay_id, replay_id, FIELD_INT64),
                                      AGED(queue_id, queue_id, FIELD_INT32),
                                      AGED(finished_at, since, FIELD_INT64),
                                      AGED(reviewed_at, reviewed_at, FIELD_INT64),
                                      AGED(emergency, emergency, FIELD_DATUM),
                                      AGED(active, active, FIELD_BOOL),
                                      {0}};

static Table aged_completed = {"completed", completed_fields, sizeof(AgedRow), .partial = true};
static Table aged_cases = {"quarantine", case_fields, sizeof(AgedRow), .partial = true};
static Table aged_versions = {"lane_version", version_fields, sizeof(AgedRow), .partial = true};
static Table aged_replays = {"replay", replay_fields, sizeof(AgedRow), .partial = true};

/* NULL in a copy that is not resumed: a restore may not have brought all of its rows yet. */
static const Queue *
swept_queue(int32 queue_id)
{
    const Queue *queue = config_queue_by_id(queue_id);
    return queue != NULL && !queue->copied ? queue : NULL;
}

static Expiry
after(TimestampTz since, int64 keep)
{
    return (Expiry){.at = since + keep, .keep = keep};
}

static Expiry
completed_expiry(const SweptRow *row, TimestampTz now)
{
    const Queue *queue = swept_queue(row->aged.queue_id);
    return queue != NULL ? after(row->aged.since, queue->keep_completed) : never;
}

static Expiry
case_expiry(const SweptRow *row, TimestampTz now)
{
    const Queue *queue = row->aged.since != 0 ? swept_queue(row->aged.queue_id) : NULL;
    return queue != NULL ? after(row->aged.since, queue->keep_cases) : never;
}

static Expiry
key_expiry(const SweptRow *row, TimestampTz now)
{
    const Key *key = &row->key;
    const Queue *queue = key->queue_id != 0 ? swept_queue(key->queue_id) : NULL;
    if (key->queue_id != 0 && queue == NULL)
        return never;
    Expiry expiry = {.at = keys_lapse_time(key), .keep = queue != NULL ? queue->keep_keys : 0};
    /* The end of a job that is still open will ask for the next sweep. */
    return expiry.at > now || keys_is_lapsed(key, now) ? expiry : never;
}

/* An open job of the lane may yet turn out to be superseded, however long it has waited. */
static Expiry
version_expiry(const SweptRow *row, TimestampTz now)
{
    const Queue *queue = swept_queue(row->aged.queue_id);
    if (queue == NULL)
        return never;
    Expiry expiry = after(row->aged.since, queue->keep_keys);
    if (expiry.at <= now &&
        query("SELECT FROM dlq.lane WHERE lane = $1 LIMIT 1", "u", &row->aged.id).count > 0)
        return after(now, Max(queue->keep_keys, USECS_PER_MINUTE));
    return expiry;
}

static Expiry
replay_expiry(const SweptRow *row, TimestampTz now)
{
    const AgedRow *replay = &row->aged;
    const Queue *queue = swept_queue(replay->queue_id);
    if (queue == NULL || replay->active || replay->since == 0 ||
        (replay->emergency != 0 && replay->reviewed_at == 0))
        return never;
    return after(replay->since, queue->keep_cases);
}

static Removal
remove_row(Table *table, const SweptRow *row)
{
    return table_try_delete(table, &row->aged.row) ? REMOVAL_DONE : REMOVAL_BUSY;
}

static Removal
remove_job(Table *table, const SweptRow *row)
{
    Removal removal = remove_row(table, row);
    if (removal == REMOVAL_DONE)
        cases_forget_history(&row->aged.id);
    return removal;
}

static Removal
remove_replay(Table *table, const SweptRow *row)
{
    int64 id = row->aged.replay_id;
    Rows gone = query("DELETE FROM dlq.replay_item WHERE ctid = ANY (ARRAY("
                      "  SELECT ctid FROM dlq.replay_item WHERE replay_id = $1"
                      "  ORDER BY job_id LIMIT $2 FOR UPDATE SKIP LOCKED))",
                      "li", id, ITEMS_PER_SLICE);
    if (gone.count == ITEMS_PER_SLICE)
        return REMOVAL_PARTLY;
    if (query("SELECT FROM dlq.replay_item WHERE replay_id = $1 LIMIT 1", "l", id).count > 0)
        return REMOVAL_BUSY;
    return remove_row(table, row);
}

const RetentionRule retention_rules[RETAINED_COUNT] = {
    {CHORE_OLD_JOBS, &aged_completed, completed_expiry, remove_job},
    {CHORE_OLD_KEYS, &key_table, key_expiry, remove_row},
    {CHORE_OLD_VERSIONS, &aged_versions, version_expiry, remove_row},
    {CHORE_OLD_CASES, &aged_cases, case_expiry, remove_job},
    {CHORE_OLD_REPLAYS, &aged_replays, replay_expiry, remove_replay},
};
