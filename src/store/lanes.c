/* The waiting lists of ordering keys. */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/xact.h"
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
Table lane_version_table = {"lane_version", version_fields, sizeof(LaneVersion), .churns = true};
Table bell_table = {"bell", bell_fields, sizeof(Bell)};

/* No entry below seq is left. Under an old snapshot, each look would read all the dead ones. */
typedef struct Floor
{
    Oid table;
    pg_uuid_t lane;
    int64 seq;
} Floor;

static Floor floors[1024];
static TransactionId removed_in;
static int64 last_drawn;

static uint32
short_hash(const pg_uuid_t *lane)
{
    uint32 hash;

    memcpy(&hash, lane->data, sizeof(hash));
    return hash;
}

static int64
draw_seq(void)
{
    Oid sequence = get_relname_relid("lane_seq", get_rel_namespace(table_oid(&lane_table)));

    return last_drawn = nextval_internal(sequence, false);
}

static int64
floor_of(const pg_uuid_t *lane)
{
    const Floor *known = &floors[short_hash(lane) % lengthof(floors)];

    return uuid_same(&known->lane, lane) && known->table == table_oid(&lane_table) ? known->seq : 0;
}

static void
raise_floor(const pg_uuid_t *lane, int64 seq)
{
    /* What this transaction has removed may yet come back. */
    if (!TransactionIdIsValid(removed_in) || removed_in != GetTopTransactionIdIfAny())
        floors[short_hash(lane) % lengthof(floors)] = (Floor){table_oid(&lane_table), *lane, seq};
}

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

    /* Otherwise an entry could appear in front of one that was already taken to be first. */
    lock_take(LOCK_LANE, short_hash(lane));
    entry.seq = draw_seq();
    table_insert(&lane_table, &entry);
    lock_release(LOCK_LANE, short_hash(lane));
    return entry.seq;
}

/* Over the entries with low <= seq < high. */
static RowScan *
scan_lane(const pg_uuid_t *lane, int64 low, int64 high)
{
    ScanKeyData keys[3];

    ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_UUID_EQ, UUIDPGetDatum(lane));
    ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(low));
    ScanKeyInit(&keys[2], 2, BTLessStrategyNumber, F_INT8LT, Int64GetDatum(high));
    return table_scan(&lane_table, keys, high == PG_INT64_MAX ? 2 : 3, ACCESS_DIRTY);
}

static bool
read_one(RowScan *scan, LaneEntry *entry)
{
    bool found = scan_next(scan, entry);

    scan_end(scan);
    return found;
}

bool
lanes_remove(const pg_uuid_t *lane, int64 seq, LaneEntry *next)
{
    RowScan *scan = scan_lane(lane, seq, PG_INT64_MAX);
    bool found = scan_next(scan, next);

    removed_in = GetTopTransactionId();
    if (found && next->seq == seq)
    {
        table_delete(&lane_table, &next->row);
        found = scan_next(scan, next);
    }
    scan_end(scan);
    /* That scan read the index before the delete, so it may have missed a newcomer. */
    return found || read_one(scan_lane(lane, seq + 1, PG_INT64_MAX), next);
}

bool
lanes_before(const pg_uuid_t *lane, int64 seq, LaneEntry *entry)
{
    RowScan *scan = scan_lane(lane, floor_of(lane), seq);

    scan_backward(scan);
    if (read_one(scan, entry))
        return true;
    if (seq == last_drawn)
        raise_floor(lane, seq);
    return false;
}

bool
lanes_first(const pg_uuid_t *lane, LaneEntry *entry)
{
    int64 low = floor_of(lane);

    if (!read_one(scan_lane(lane, low, PG_INT64_MAX), entry))
        return false;
    if (entry->seq > low)
    {
        /* In a copy, the sequence may be behind the entries. */
        int64 drawn = draw_seq();

        raise_floor(lane, Min(entry->seq, drawn));
    }
    return true;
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
