/* The waiting lists of ordering keys. */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/namespace.h"
#include "commands/sequence.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/digest.h"
#include "base/uuid.h"
#include "shmem/locks.h"
#include "shmem/wakeup.h"
#include "store/lanes.h"
#include "store/query.h"

static const Field entry_fields[] = {FIELD(LaneEntry, lane, FIELD_UUID),
                                     FIELD(LaneEntry, seq, FIELD_INT64),
                                     FIELD(LaneEntry, job_id, FIELD_UUID),
                                     {0}};
static const Field version_fields[] = {FIELD(LaneVersion, lane, FIELD_UUID),
                                       FIELD(LaneVersion, version, FIELD_INT64),
                                       FIELD(LaneVersion, at, FIELD_INT64),
                                       FIELD(LaneVersion, queue_id, FIELD_INT32),
                                       {0}};
static const Field bell_fields[] = {
    FIELD(Bell, bell_id, FIELD_UUID), FIELD(Bell, lane, FIELD_UUID), {0}};

static Table lane_table = {"lane", entry_fields, sizeof(LaneEntry)};
Table lane_version_table = {"lane_version", version_fields, sizeof(LaneVersion)};
Table bell_table = {"bell", bell_fields, sizeof(Bell)};

pg_uuid_t
lanes_lane_of(const Job *job)
{
    digest_begin();
    digest_int(job->queue_id);
    digest_text(VARDATA_ANY(job->ordering_key), VARSIZE_ANY_EXHDR(job->ordering_key));
    return digest_end();
}

int64
lanes_append(const pg_uuid_t *lane, const pg_uuid_t *job_id)
{
    LaneEntry entry = {.lane = *lane, .job_id = *job_id};
    Oid sequence = get_relname_relid("lane_seq", get_rel_namespace(table_oid(&lane_table)));
    uint32 lock_id;

    /* Otherwise an entry could appear in front of one that was already taken to be first. */
    memcpy(&lock_id, lane->data, sizeof(lock_id));
    lock_take(LOCK_LANE, lock_id);
    entry.seq = nextval_internal(sequence, false);
    table_insert(&lane_table, &entry);
    lock_release(LOCK_LANE, lock_id);
    return entry.seq;
}

static RowScan *
scan_lane(const pg_uuid_t *lane, StrategyNumber strategy, RegProcedure test, int64 seq)
{
    ScanKeyData keys[2];

    ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_UUID_EQ, UUIDPGetDatum(lane));
    ScanKeyInit(&keys[1], 2, strategy, test, Int64GetDatum(seq));
    return table_scan(&lane_table, keys, 2, ACCESS_DIRTY);
}

bool
lanes_remove(const pg_uuid_t *lane, int64 seq, LaneEntry *next)
{
    RowScan *scan = scan_lane(lane, BTGreaterEqualStrategyNumber, F_INT8GE, seq);
    bool found = scan_next(scan, next);

    if (found && next->seq == seq)
    {
        table_delete(&lane_table, &next->row);
        found = scan_next(scan, next);
    }
    scan_end(scan);
    /* That scan read the index before the delete, so it may have missed a newcomer. */
    return found || lanes_after(lane, seq, next);
}

static bool
neighbour(const pg_uuid_t *lane, int64 seq, bool before, LaneEntry *entry)
{
    RowScan *scan = before ? scan_lane(lane, BTLessStrategyNumber, F_INT8LT, seq)
                           : scan_lane(lane, BTGreaterStrategyNumber, F_INT8GT, seq);

    if (before)
        scan_backward(scan);

    bool found = scan_next(scan, entry);
    scan_end(scan);
    return found;
}

bool
lanes_before(const pg_uuid_t *lane, int64 seq, LaneEntry *entry)
{
    return neighbour(lane, seq, true, entry);
}

bool
lanes_after(const pg_uuid_t *lane, int64 seq, LaneEntry *entry)
{
    return neighbour(lane, seq, false, entry);
}

void
lanes_catch_up(const pg_uuid_t *lane)
{
    LaneEntry last;

    if (lanes_before(lane, PG_INT64_MAX, &last))
        query("SELECT setval('dlq.lane_seq', $1) FROM dlq.lane_seq WHERE last_value <= $1", "l",
              last.seq);
}

void
lanes_ring(const pg_uuid_t *lane)
{
    Bell bell = {.bell_id = uuid_at(wakeup_tick(GetCurrentTimestamp())), .lane = *lane};

    table_insert(&bell_table, &bell);
    wakeup_chore(CHORE_BELLS, 0);
}

RowScan *
lanes_scan_bells(const pg_uuid_t *after)
{
    ScanKeyData key;

    ScanKeyInit(&key, 1, BTGreaterStrategyNumber, F_UUID_GT,
                PointerGetDatum(memcpy(palloc(UUID_LEN), after, UUID_LEN)));
    return table_scan(&bell_table, &key, 1, ACCESS_READ);
}

int64
lanes_applied_version(const pg_uuid_t *lane)
{
    LaneVersion applied;

    return table_get(&lane_version_table, &(Datum){UUIDPGetDatum(lane)}, ACCESS_READ, &applied) ==
                   FOUND_ROW
               ? applied.version
               : NO_VERSION;
}

/* Only a lane's first job gets here, so there is one writer at a time. */
void
lanes_apply_version(const pg_uuid_t *lane, const Queue *queue, int64 version)
{
    LaneVersion applied;
    bool known = table_get(&lane_version_table, &(Datum){UUIDPGetDatum(lane)}, ACCESS_LOCK,
                           &applied) == FOUND_ROW;

    applied.lane = *lane;
    applied.version = known ? Max(applied.version, version) : version;
    applied.at = GetCurrentTimestamp();
    applied.queue_id = queue->id;
    if (known)
        table_update(&lane_version_table, &applied);
    else
        table_insert(&lane_version_table, &applied);
    wakeup_chore(CHORE_OLD_VERSIONS, applied.at + queue->keep_keys);
}
