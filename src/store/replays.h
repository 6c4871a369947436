/* Replays, and the jobs of their plans. */
#ifndef DLQ_STORE_REPLAYS_H
#define DLQ_STORE_REPLAYS_H

#include "base/compat.h"
#include "store/table.h"

typedef enum ReplayState
{
    REPLAY_PREVIEW, /* never stored */
    REPLAY_PLANNED,
    REPLAY_SCHEDULED,
    REPLAY_RUNNING,
    REPLAY_STOPPED,
    REPLAY_FINISHED
} ReplayState;

/* A replay's action is one of the first two. */
typedef enum Remedy
{
    REMEDY_REPLAY,
    REMEDY_COMPENSATE,
    REMEDY_CLOSE,
    REMEDY_INVESTIGATE
} Remedy;

#define REMEDY_COUNT 4

/* Why a running replay is sending nothing just now. */
typedef enum Delay
{
    DELAY_NONE,
    DELAY_CANARIES,
    DELAY_PAUSE,
    DELAY_LIVE_JOBS,
    DELAY_LOCKED_CASE,
    DELAY_ORDERING_KEY
} Delay;

/* The columns of dlq.replay. */
typedef struct Replay
{
    RowId row;
    int64 replay_id;
    TimestampTz created_at;
    TimestampTz approved_at;
    TimestampTz start_at;
    TimestampTz started_at;
    TimestampTz finished_at;
    TimestampTz reviewed_at;
    int32 queue_id;
    bool active;
    bool alerted;
    ReplayState state;
    Remedy action;
    const char *reason;
    const char *planned_by;
    const char *approved_by;
    const char *emergency;
    const char *reviewed_by;
    const char *stop_reason;

    int64 jobs;
    int64 decided[REMEDY_COUNT];
    const char *step_revisions;
    Jsonb *options;
    Datum report;

    int64 fed;
    int64 succeeded;
    int64 failed;
    int64 left_out;
    int64 effects_avoided;
    bytea *in_flight;
    Jsonb *untried;

    int32 wave;
    int32 recent_ended;
    int32 recent_failed;
    int64 usual_latency;
    TimestampTz fed_at;
    TimestampTz next_at;
    Delay waiting_for;
} Replay;

/* Replay.options, unpacked. */
typedef struct ReplayOptions
{
    double rate; /* 0: the queue's */
    int32 canary;
    double max_error_rate;
    List *steps;  /* of char *: the only ones to compensate */
    List *accept; /* of char *: the steps that an approval must name */
} ReplayOptions;

/* The columns of dlq.replay_item. */
typedef struct ReplayItem
{
    RowId row;
    int64 replay_id;
    pg_uuid_t job_id;
    TimestampTz ended_at;
    int32 position;
    int32 revision;
    bool canary;
    bool failed;
    Remedy decision;
    const char *signature;
    const char *why;
    const char *outcome;
} ReplayItem;

extern const char *const replay_state_names[];
extern const char *const remedy_names[];

extern Table replay_table;
extern Table replay_item_table;

extern int64 replays_next_id(void);
extern Found replays_get(int64 replay_id, Access access, Replay *replay);
extern bool replays_get_item(int64 replay_id, const pg_uuid_t *job_id, ReplayItem *item);

/* Is this replay running the job's case now? If so, ordered says whether it has an ordering key. */
extern bool replays_has_case(int64 replay_id, const pg_uuid_t *job_id, bool *ordered);

/* The active replays after an id, and a replay's items after a position, in order. */
extern RowScan *replays_scan_active(int64 after);
extern RowScan *replays_scan_items(int64 replay_id, int64 after);

extern Jsonb *replays_pack_options(const ReplayOptions *options);
extern ReplayOptions replays_options(const Replay *replay);

/* Changes whenever one of the queue's steps does. */
extern char *replays_step_revisions(const Queue *queue);

static inline int64
replay_to_send(const Replay *replay)
{
    return replay->jobs - replay->decided[REMEDY_INVESTIGATE];
}

static inline int
replay_in_flight(const Replay *replay)
{
    return replay->in_flight == NULL ? 0 : (int) (VARSIZE_ANY_EXHDR(replay->in_flight) / UUID_LEN);
}

#endif
