/* Reads the configuration tables into the structs of base/definition.h. */
#include "postgres.h"

#include "access/genam.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/digest.h"
#include "base/duration.h"
#include "policy/classify.h"
#include "store/config_read.h"
#include "store/home.h"

typedef struct Reader
{
    Relation table;
    SysScanDesc scan;
    Snapshot snapshot;
} Reader;

Oid
config_relation(const char *name)
{
    return get_relname_relid(name, get_namespace_oid("dlq", true));
}

/* The latest commits. Unlike GetLatestSnapshot, this works in a parallel query too. */
static Snapshot
fresh_snapshot(void)
{
    return RegisterSnapshot(GetCatalogSnapshot(config_relation("queue")));
}

/*
 * A scan under an MVCC snapshot would take predicate locks, and a later definition could then
 * fail a serializable producer. So it gives every version, and read_next applies the snapshot.
 */
static Reader
read_begin(const char *table, const char *index, ScanKey key, Snapshot snapshot)
{
    Relation relation = table_open(config_relation(table), AccessShareLock);
    SysScanDesc scan = systable_beginscan(relation, config_relation(index), true, SnapshotAny,
                                          key != NULL ? 1 : 0, key);

    return (Reader){relation, scan, snapshot};
}

static Reader
read_by_id(const char *table, const char *index, const char *column, int32 id, Snapshot snapshot)
{
    ScanKeyData key;

    ScanKeyInit(&key, get_attnum(config_relation(table), column), BTEqualStrategyNumber, F_INT4EQ,
                Int32GetDatum(id));
    return read_begin(table, index, &key, snapshot);
}

/* Ends the scan after the last row. */
static bool
read_next(Reader *reader)
{
    while (systable_getnext(reader->scan) != NULL)
        if (table_tuple_satisfies_snapshot(reader->table, reader->scan->slot, reader->snapshot))
            return true;
    systable_endscan(reader->scan);
    table_close(reader->table, AccessShareLock);
    return false;
}

/* Zero for NULL, and for a column that a newer library knows before ALTER EXTENSION UPDATE. */
static Datum
get(const Reader *reader, const char *column)
{
    int number = SPI_fnumber(RelationGetDescr(reader->table), column);
    bool isnull = true;
    Datum value = number > 0 ? slot_getattr(reader->scan->slot, number, &isnull) : 0;

    return isnull ? 0 : value;
}

static bool
get_bool(const Reader *reader, const char *column)
{
    return DatumGetBool(get(reader, column));
}

static int32
get_int(const Reader *reader, const char *column)
{
    return DatumGetInt32(get(reader, column));
}

static double
get_double(const Reader *reader, const char *column)
{
    Datum value = get(reader, column);
    return value != 0 ? DatumGetFloat8(value) : 0;
}

static int64
get_duration(const Reader *reader, const char *column)
{
    Datum value = get(reader, column);
    return value != 0 ? duration_of(DatumGetIntervalP(value)) : 0;
}

static char *
get_string(const Reader *reader, const char *column)
{
    Datum value = get(reader, column);
    return value != 0 ? TextDatumGetCString(value) : NULL;
}

static Jsonb *
get_json(const Reader *reader, const char *column)
{
    Datum value = get(reader, column);
    return value != 0 ? DatumGetJsonbPCopy(value) : NULL;
}

static List *
get_strings(const Reader *reader, const char *column)
{
    Datum value = get(reader, column);
    List *strings = NIL;
    bool isnull;

    if (value == 0)
        return NIL;

    ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(value), 0, NULL);
    while (array_iterate(iterator, &value, &isnull))
        if (!isnull)
            strings = lappend(strings, TextDatumGetCString(value));
    array_free_iterator(iterator);
    return strings;
}

static Queue *
queue_of(const Reader *row)
{
    Queue *queue = palloc(sizeof(Queue));
    Whereabouts whereabouts = home_compare(get_json(row, "home"));

    *queue = (Queue){
        .id = get_int(row, "queue_id"),
        .name = get_string(row, "name"),
        .owner = DatumGetObjectId(get(row, "owner")),
        .contact = get_string(row, "contact"),
        .paused = get_bool(row, "paused") || whereabouts != AT_HOME,
        .copied = whereabouts == AWAY_COPIED,
        .failed_over = whereabouts == AWAY_FAILED_OVER,
        .sound_in = whereabouts != AT_HOME ? home_stamp() : 0,
        .retry = {.max_attempts = get_int(row, "max_attempts"),
                  .backoff = get_duration(row, "backoff"),
                  .backoff_factor = get_double(row, "backoff_factor"),
                  .max_backoff = get_duration(row, "max_backoff"),
                  .jitter = get_double(row, "jitter"),
                  .window = get_duration(row, "retry_window")},
        .timeout = get_duration(row, "timeout"),
        .concurrency = get_int(row, "concurrency"),
        .rate = get_double(row, "rate"),
        .expires_after = get_duration(row, "expires_after"),
        .keep_completed = get_duration(row, "keep_completed"),
        .keep_keys = get_duration(row, "keep_keys"),
        .keep_cases = get_duration(row, "keep_cases"),
        .redact = get_strings(row, "redact"),
        .criticality = get_double(row, "criticality"),
        .value_path = get_string(row, "value_path"),
        .second_approver = get_bool(row, "second_approver"),
        .replay_rate = get_double(row, "replay_rate"),
        .alert_queue = get_string(row, "alert_queue"),
        .escalate_after = get_duration(row, "escalate_after"),
    };
    return queue;
}

/* Read in one byte order, so that effect keys survive a restore on any machine. */
static uint64
salt_of(const char *step_name)
{
    uint64 salt = 0;

    digest_begin();
    digest_string(step_name);

    pg_uuid_t digest = digest_end();
    for (int i = 0; i < 8; i++)
        salt = salt << 8 | digest.data[i];
    return salt;
}

/* index holds the stored position until the steps are sorted. */
static Step
step_of(const Reader *row, Queue *queue)
{
    char *name = get_string(row, "name");
    int64 timeout = get_duration(row, "timeout");

    return (Step){
        .id = get_int(row, "step_id"),
        .name = name,
        .queue = queue,
        .index = get_int(row, "position"),
        .dropped = get_bool(row, "dropped"),
        .revision = get_int(row, "revision"),
        .key_salt = salt_of(name),
        .targets = {[ACTION_RUN] = {get_string(row, "handler"), get_string(row, "url"),
                                    get_json(row, "body")},
                    [ACTION_PROBE] = {get_string(row, "probe"), get_string(row, "probe_url"), NULL},
                    [ACTION_UNDO] = {get_string(row, "compensate"),
                                     get_string(row, "compensate_url"),
                                     get_json(row, "compensate_body")}},
        .timeout = timeout != 0 ? timeout : queue->timeout,
        .idempotent = get_bool(row, "idempotent"),
        .idempotent_for = get_duration(row, "idempotent_for"),
        .external = get_bool(row, "external"),
        .trust_ack = get_bool(row, "trust_ack"),
        .method = get_string(row, "method"),
        .headers = get_json(row, "headers"),
        .form_encoded = strcmp(get_string(row, "encoding"), "form") == 0,
        .error_code_path = get_string(row, "error_code_path"),
        .sign_with = get_strings(row, "sign_with"),
        .probe_path = get_string(row, "probe_path"),
        .probe_404 = get_bool(row, "probe_404"),
        .match = get_json(row, "match"),
        .probe_delay = get_duration(row, "probe_delay"),
    };
}

static int
compare_steps(const void *a, const void *b)
{
    return ((const Step *) a)->index - ((const Step *) b)->index;
}

static void
read_steps(Queue *queue, Snapshot snapshot)
{
    Reader reader = read_by_id("step", "step_name", "queue_id", queue->id, snapshot);
    int capacity = 2;

    queue->steps = palloc(capacity * sizeof(Step));
    while (read_next(&reader))
    {
        if (queue->step_count == capacity)
        {
            capacity *= 2;
            queue->steps = repalloc(queue->steps, capacity * sizeof(Step));
        }
        queue->steps[queue->step_count++] = step_of(&reader, queue);
    }
    qsort(queue->steps, queue->step_count, sizeof(Step), compare_steps);
    for (int i = 0; i < queue->step_count; i++)
        queue->steps[i].index = i;
}

static void
read_rules(Queue *queue, Snapshot snapshot)
{
    Reader reader = read_by_id("error_rule", "error_rule_pkey", "queue_id", queue->id, snapshot);

    while (read_next(&reader))
    {
        ErrorRule *rule = palloc(sizeof(ErrorRule));
        const char *error_class = get_string(&reader, "error_class");

        *rule = (ErrorRule){
            .code = get_string(&reader, "code"),
            .error_class = error_class != NULL ? class_parse(error_class) : CLASS_NONE,
            .max_attempts = get_int(&reader, "max_attempts"),
            .is_success = get_bool(&reader, "is_success"),
        };
        queue->rules = lappend(queue->rules, rule);
    }
}

static void
read_secrets(Queue *queue, Snapshot snapshot)
{
    Reader reader = read_by_id("secret", "secret_pkey", "queue_id", queue->id, snapshot);

    while (read_next(&reader))
    {
        Secret *secret = palloc(sizeof(Secret));

        *secret = (Secret){.name = get_string(&reader, "name"),
                           .value = get_string(&reader, "value"),
                           .origins = get_strings(&reader, "origins")};
        queue->secrets = lappend(queue->secrets, secret);
    }
}

Queue *
config_read_queue(int32 queue_id)
{
    Snapshot snapshot = fresh_snapshot();
    Reader reader = read_by_id("queue", "queue_pkey", "queue_id", queue_id, snapshot);
    Queue *queue = NULL;

    while (read_next(&reader))
        queue = queue_of(&reader);
    if (queue != NULL)
    {
        read_steps(queue, snapshot);
        read_rules(queue, snapshot);
        read_secrets(queue, snapshot);
    }
    UnregisterSnapshot(snapshot);

    /* A restore may have loaded the queue, and not yet its steps. */
    return queue != NULL && queue->step_count > 0 ? queue : NULL;
}

/* The queue_id of each row. Releases the reader's snapshot. */
static List *
queue_ids_of(Reader reader)
{
    List *ids = NIL;

    while (read_next(&reader))
        ids = lappend_int(ids, get_int(&reader, "queue_id"));
    UnregisterSnapshot(reader.snapshot);
    return ids;
}

static int32
queue_id_of(Reader reader)
{
    List *ids = queue_ids_of(reader);
    return ids != NIL ? linitial_int(ids) : 0;
}

int32
config_read_queue_id(const char *name)
{
    ScanKeyData key;

    ScanKeyEntryInitialize(&key, 0, get_attnum(config_relation("queue"), "name"),
                           BTEqualStrategyNumber, InvalidOid, DEFAULT_COLLATION_OID, F_TEXTEQ,
                           CStringGetTextDatum(name));
    return queue_id_of(read_begin("queue", "queue_name", &key, fresh_snapshot()));
}

int32
config_read_queue_id_of_step(int32 step_id)
{
    return queue_id_of(read_by_id("step", "step_pkey", "step_id", step_id, fresh_snapshot()));
}

List *
config_read_queue_ids(void)
{
    return queue_ids_of(read_begin("queue", "queue_pkey", NULL, fresh_snapshot()));
}

List *
config_read_grants(int32 queue_id)
{
    Reader reader = read_by_id("power", "power_pkey", "queue_id", queue_id, fresh_snapshot());
    List *grants = NIL;

    while (read_next(&reader))
    {
        Grant *grant = palloc(sizeof(Grant));

        *grant = (Grant){DatumGetObjectId(get(&reader, "role")), get_string(&reader, "power")};
        grants = lappend(grants, grant);
    }
    UnregisterSnapshot(reader.snapshot);
    return grants;
}
