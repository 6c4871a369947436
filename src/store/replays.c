/* Replays and their items. */
#include "postgres.h"

#include "access/stratnum.h"
#include "lib/stringinfo.h"
#include "utils/float.h"
#include "utils/fmgroids.h"

#include "base/case.h"
#include "base/json.h"
#include "store/query.h"
#include "store/replays.h"

const char *const replay_state_names[] = {"preview", "planned",  "scheduled", "running",
                                          "stopped", "finished", ""};
const char *const remedy_names[] = {"replay", "compensate", "close", "investigate", ""};
static const char *const delay_names[] = {
    NULL, "canaries", "paused queue", "live jobs", "locked case", "ordering key", ""};

static const Field replay_fields[] = {
    FIELD(Replay, replay_id, FIELD_INT64),
    FIELD(Replay, created_at, FIELD_INT64),
    FIELD(Replay, approved_at, FIELD_INT64),
    FIELD(Replay, start_at, FIELD_INT64),
    FIELD(Replay, started_at, FIELD_INT64),
    FIELD(Replay, finished_at, FIELD_INT64),
    FIELD(Replay, reviewed_at, FIELD_INT64),
    FIELD(Replay, queue_id, FIELD_INT32),
    FIELD(Replay, active, FIELD_BOOL),
    FIELD(Replay, alerted, FIELD_BOOL),
    {"state", FIELD_NAMED, offsetof(Replay, state), replay_state_names},
    {"action", FIELD_NAMED, offsetof(Replay, action), remedy_names},
    FIELD(Replay, reason, FIELD_STRING),
    FIELD(Replay, planned_by, FIELD_STRING),
    FIELD(Replay, approved_by, FIELD_STRING),
    FIELD(Replay, emergency, FIELD_STRING),
    FIELD(Replay, reviewed_by, FIELD_STRING),
    FIELD(Replay, stop_reason, FIELD_STRING),
    FIELD(Replay, jobs, FIELD_INT64),
    {"to_replay", FIELD_INT64, offsetof(Replay, decided[REMEDY_REPLAY]), NULL},
    {"to_compensate", FIELD_INT64, offsetof(Replay, decided[REMEDY_COMPENSATE]), NULL},
    {"to_close", FIELD_INT64, offsetof(Replay, decided[REMEDY_CLOSE]), NULL},
    {"to_investigate", FIELD_INT64, offsetof(Replay, decided[REMEDY_INVESTIGATE]), NULL},
    FIELD(Replay, step_revisions, FIELD_STRING),
    FIELD(Replay, options, FIELD_VARLENA),
    FIELD(Replay, report, FIELD_DATUM),
    FIELD(Replay, fed, FIELD_INT64),
    FIELD(Replay, succeeded, FIELD_INT64),
    FIELD(Replay, failed, FIELD_INT64),
    FIELD(Replay, left_out, FIELD_INT64),
    FIELD(Replay, effects_avoided, FIELD_INT64),
    FIELD(Replay, in_flight, FIELD_VARLENA),
    FIELD(Replay, untried, FIELD_VARLENA),
    FIELD(Replay, wave, FIELD_INT32),
    FIELD(Replay, recent_ended, FIELD_INT32),
    FIELD(Replay, recent_failed, FIELD_INT32),
    FIELD(Replay, usual_latency, FIELD_INT64),
    FIELD(Replay, fed_at, FIELD_INT64),
    FIELD(Replay, next_at, FIELD_INT64),
    {"waiting_for", FIELD_NAMED, offsetof(Replay, waiting_for), delay_names},
    {0}};

static const Field item_fields[] = {
    FIELD(ReplayItem, replay_id, FIELD_INT64),
    FIELD(ReplayItem, job_id, FIELD_UUID),
    FIELD(ReplayItem, ended_at, FIELD_INT64),
    FIELD(ReplayItem, position, FIELD_INT32),
    FIELD(ReplayItem, revision, FIELD_INT32),
    FIELD(ReplayItem, canary, FIELD_BOOL),
    FIELD(ReplayItem, failed, FIELD_BOOL),
    {"decision", FIELD_NAMED, offsetof(ReplayItem, decision), remedy_names},
    FIELD(ReplayItem, signature, FIELD_STRING),
    FIELD(ReplayItem, why, FIELD_STRING),
    FIELD(ReplayItem, outcome, FIELD_STRING),
    {0}};

Table replay_table = {
    .name = "replay",
    .fields = replay_fields,
    .row_size = sizeof(Replay),
    .index = "replay_active",
};

Table replay_item_table = {
    .name = "replay_item",
    .fields = item_fields,
    .row_size = sizeof(ReplayItem),
    .index = "replay_item_order",
};

/* Watching a wave must not read its jobs' headers and results. */
static const Field case_state_fields[] = {
    {"state", FIELD_NAMED, offsetof(Case, state), case_state_names},
    {"replay_id", FIELD_INT64, offsetof(Case, job.replay_id), NULL},
    {"ordering_key", FIELD_DATUM, offsetof(Case, job.ordering_key), NULL},
    {0}};

static Table case_state_table = {
    .name = "quarantine",
    .fields = case_state_fields,
    .row_size = sizeof(Case),
    .partial = true,
};

bool
replays_has_case(int64 replay_id, const pg_uuid_t *job_id, bool *ordered)
{
    Datum key = UUIDPGetDatum(job_id);
    Case kase;

    if (table_get(&case_state_table, &key, ACCESS_READ, &kase) != FOUND_ROW)
        return false;
    *ordered = kase.job.ordering_key != NULL;
    return kase.state == CASE_REPLAYING && kase.job.replay_id == replay_id;
}

int64
replays_next_id(void)
{
    Rows rows = query("SELECT nextval('dlq.replay_seq')", "");
    return rows_int64(&rows, 0, 0);
}

Found
replays_get(int64 replay_id, Access access, Replay *replay)
{
    Datum key = Int64GetDatum(replay_id);
    return table_get(&replay_table, &key, access, replay);
}

bool
replays_get_item(int64 replay_id, const pg_uuid_t *job_id, ReplayItem *item)
{
    Datum key[] = {UUIDPGetDatum(job_id), Int64GetDatum(replay_id)};
    return table_get(&replay_item_table, key, ACCESS_READ, item) == FOUND_ROW;
}

RowScan *
replays_scan_active(int64 after)
{
    ScanKeyData key;
    ScanKeyInit(&key, 1, BTGreaterStrategyNumber, F_INT8GT, Int64GetDatum(after));
    return table_scan(&replay_table, &key, 1, ACCESS_READ);
}

RowScan *
replays_scan_items(int64 replay_id, int64 after)
{
    ScanKeyData keys[2];
    ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(replay_id));
    ScanKeyInit(&keys[1], 2, BTGreaterStrategyNumber, F_INT4GT, Int32GetDatum((int32) after));
    return table_scan(&replay_item_table, keys, 2, ACCESS_READ);
}

static void
put_names(JsonBuilder *builder, const char *key, List *names)
{
    ListCell *cell;
    json_open_object(builder, key);
    foreach (cell, names)
        json_put_bool(builder, lfirst(cell), true);
    json_close_object(builder);
}

Jsonb *
replays_pack_options(const ReplayOptions *options)
{
    JsonBuilder builder = {0};
    json_open_object(&builder, NULL);
    json_put_text(&builder, "rate", float8out_internal(options->rate));
    json_put_int(&builder, "canary", options->canary);
    json_put_text(&builder, "max_error_rate", float8out_internal(options->max_error_rate));
    put_names(&builder, "steps", options->steps);
    put_names(&builder, "accept", options->accept);
    json_close_object(&builder);
    return json_finish(&builder);
}

ReplayOptions
replays_options(const Replay *replay)
{
    return (ReplayOptions){
        .rate = strtod(json_get_text(replay->options, "rate"), NULL),
        .canary = (int32) json_get_int(replay->options, "canary"),
        .max_error_rate = strtod(json_get_text(replay->options, "max_error_rate"), NULL),
        .steps = json_keys(json_get_json(replay->options, "steps")),
        .accept = json_keys(json_get_json(replay->options, "accept")),
    };
}

char *
replays_step_revisions(const Queue *queue)
{
    StringInfoData revisions;
    initStringInfo(&revisions);
    for (int i = 0; i < queue->step_count; i++)
        if (!queue->steps[i].dropped)
            appendStringInfo(&revisions, "%d.%d ", queue->steps[i].id, queue->steps[i].revision);
    return revisions.data;
}
