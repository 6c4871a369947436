/* Telling a database from its copies. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/pg_sequence.h"
#include "commands/extension.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/catcache.h"
#include "utils/syscache.h"

#include "base/json.h"
#include "store/config_read.h"
#include "store/home.h"
#include "store/query.h"

/* What pg_upgrade leaves a cluster on. */
#define FIRST_TIMELINE 1

typedef struct Home
{
    int64 installation; /* drawn by CREATE EXTENSION: a dump or a subscriber has another */
    int64 database;     /* a template's clone has another */
    int64 system;       /* pg_upgrade and pg_createsubscriber change it */
    int64 extension;    /* its oid, which only the first of those two changes */
    int64 timeline;
    int64 backup; /* where the base backup that this server started from began, or 0 */
} Home;

static int64
installation(void)
{
    HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(config_relation("installation")));

    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "sequence dlq.installation does not exist");

    int64 nonce = ((Form_pg_sequence) GETSTRUCT(tuple))->seqstart;
    ReleaseSysCache(tuple);
    return nonce;
}

/* A base backup that is simply started keeps its timeline. Only its label tells it from a crash. */
static int64
backup_start(void)
{
    FILE *label = AllocateFile(BACKUP_LABEL_OLD, "r");
    uint32 high = 0;
    uint32 low = 0;

    if (label == NULL && errno != ENOENT)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not open file \"%s\": %m", BACKUP_LABEL_OLD));
    if (label == NULL)
        return 0;

    bool parsed = fscanf(label, "START WAL LOCATION: %X/%X", &high, &low) == 2;
    FreeFile(label);
    return parsed ? (int64) ((uint64) high << 32 | low) : 0;
}

static Home
here(void)
{
    return (Home){.installation = installation(),
                  .database = MyDatabaseId,
                  .system = (int64) GetSystemIdentifier(),
                  .extension = get_extension_oid("dlq", false),
                  .timeline = RecoveryInProgress() ? 0 : GetWALInsertionTimeLine(),
                  .backup = backup_start()};
}

Jsonb *
home_here(void)
{
    Home home = here();
    JsonBuilder builder = {0};

    json_open_object(&builder, NULL);
    json_put_int(&builder, "installation", home.installation);
    json_put_int(&builder, "database", home.database);
    json_put_int(&builder, "system", home.system);
    json_put_int(&builder, "extension", home.extension);
    json_put_int(&builder, "timeline", home.timeline);
    json_put_int(&builder, "backup", home.backup);
    json_close_object(&builder);
    return json_finish(&builder);
}

int64
home_stamp(void)
{
    Home home = here();

    return (int64) (hash_bytes_extended((const unsigned char *) &home, sizeof(home), 0) | 1);
}

static bool
is_subscriber(void)
{
    CatCList *subscriptions =
        SearchSysCacheList1(SUBSCRIPTIONRELMAP, ObjectIdGetDatum(config_relation("outbox")));
    bool any = subscriptions->n_members > 0;

    ReleaseSysCacheList(subscriptions);
    return any;
}

Whereabouts
home_compare(Jsonb *home)
{
    Home now = here();
    bool same_system = json_get_int(home, "system") == now.system;

    if (json_get_int(home, "installation") != now.installation ||
        json_get_int(home, "database") != now.database ||
        (!same_system && (json_get_int(home, "extension") == now.extension || is_subscriber())))
        return AWAY_COPIED;
    if (now.timeline == 0)
        return AT_HOME;
    if (now.timeline != (same_system ? json_get_int(home, "timeline") : FIRST_TIMELINE) ||
        (now.backup != 0 && now.backup != json_get_int(home, "backup")))
        return AWAY_FAILED_OVER;
    return AT_HOME;
}

/* Never backwards, as other queues may be drawing from it. */
#define ADVANCE(sequence, highest)                                                                 \
    query("SELECT setval('dlq." sequence "', n) FROM dlq." sequence ", (SELECT " highest ") h (n)" \
          " WHERE n > last_value - (NOT is_called)::integer",                                      \
          "")

void
home_advance_sequences(void)
{
    /* A dropped queue's id lives on in the audit log, and must not go to another owner's queue. */
    ADVANCE("queue_queue_id_seq",
            "greatest(max(queue_id), (SELECT max(queue_id) FROM dlq.audit)) FROM dlq.queue");
    ADVANCE("step_id", "max(step_id) FROM dlq.step");
    ADVANCE("error_rule_rule_id_seq", "max(rule_id) FROM dlq.error_rule");
    ADVANCE("replay_seq", "max(replay_id) FROM dlq.replay");
    ADVANCE("lane_seq", "max(seq) FROM dlq.lane");
}
