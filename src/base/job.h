/* A job, and the record of what it has done. */
#ifndef DLQ_BASE_JOB_H
#define DLQ_BASE_JOB_H

#include "storage/itemptr.h"

#include "base/finding.h"
#include "base/outcome.h"

/* Where a struct was read from. Every struct that maps to a row starts with one. */
typedef struct RowId
{
    ItemPointerData tid;
    TransactionId writer; /* an open transaction that is inserting, changing or deleting it */
    bool toasted;
} RowId;

/* Who has the job now. The values are stored, as part of a track. */
typedef enum Holder
{
    HOLDER_NONE,  /* waiting for its action */
    HOLDER_LEASE, /* a pull worker, or a runner in an external SQL step */
    HOLDER_CALL,  /* the dispatcher, over HTTP */
    HOLDER_LANE   /* blocked behind its ordering key, with no due time */
} Holder;

/* A track is all the jobs that wait for the same thing: one range of the index outbox_due. */
#define track_of(step_id, holder, action) ((step_id) << 4 | (holder) << 2 | (action))
#define track_step(track) ((track) >> 4)
#define track_holder(track) ((Holder) ((track) >> 2 & 3))
#define track_action(track) ((Action) (3 & (track)))

/* Replayed jobs run below all live ones. */
#define REPLAY_PRIORITY PG_INT32_MIN

/* The values are stored. */
typedef enum JobMode
{
    MODE_RUN,
    MODE_VERIFY,         /* all steps are done, and a replay is asking their probes */
    MODE_COMPENSATE,     /* undoing everything; the case then closes */
    MODE_COMPENSATE_SOME /* undoing chosen steps; the case stays open */
} JobMode;

typedef enum EffectState
{
    EFFECT_ABSENT,
    EFFECT_DONE,
    EFFECT_UNKNOWN,
    EFFECT_COMPENSATED
} EffectState;

/* Why a done effect is believed. */
typedef enum Proof
{
    PROOF_ACK,         /* the destination, a worker, a probe or a person said so */
    PROOF_TRANSACTION, /* it committed with this record */
    PROOF_RULING       /* a person overruled a divergence; its probe is not asked again */
} Proof;

/* A step that the job has reached. One under a lease has no effect here until it is settled. */
typedef struct Effect
{
    const char *step;
    EffectState state;
    Proof proof;
    bool undoing;          /* to be compensated; if unknown, the doubt is about the compensation */
    int32 generation;      /* compensations so far; each gives the step a new effect key */
    int32 payload_version; /* the one that was sent */
    TimestampTz sent_at;   /* the first send that may have landed */
    TimestampTz ended_at;  /* the end of the latest; probe_delay counts from here */
    Finding finding;       /* the latest probe's */
    Jsonb *evidence;
    Jsonb *result;
} Effect;

/*
 * Set by a worker that could run the next job of an ordering key at once. If that job would become
 * due on this track, it is taken and put here instead, and the worker must settle it.
 */
typedef struct Heir
{
    int32 track;
    int32 priority;
    struct Job *job;
} Heir;

/* The columns of dlq.outbox. Zero or NULL stands for SQL's NULL, except in version. */
typedef struct Job
{
    RowId row;
    pg_uuid_t job_id;
    TimestampTz enqueued_at;
    TimestampTz due_at;
    TimestampTz run_at;
    int32 queue_id;
    int32 track;
    int32 priority;
    int32 attempt;
    JobMode mode;
    int32 probes;
    int64 fence;
    TimestampTz step_since;
    TimestampTz started_at;
    TimestampTz finished_at;
    int64 version;
    int64 lane_seq;
    int64 replay_id;
    int64 sound_in;
    int32 payload_version;
    bool suspect;
    bool exhausted;
    bool has_history;
    bool cancelled; /* in dlq.completed, like erased */
    bool erased;
    char *worker;
    Jsonb *budgets;
    Jsonb *progress; /* read and written through the functions below */
    text *key;
    text *ordering_key;
    Jsonb *headers;
    Datum payload; /* may be toasted, so that moving a job on does not copy it */

    Heir *heir;
    bool removed;  /* its outbox row is deleted already, in the hope that it finishes */
    bool unpacked; /* effects has taken over from progress */
    List *effects;
} Job;

static inline Jsonb *
job_payload(const Job *job)
{
    return DatumGetJsonbP(job->payload);
}

/* Effects, in the order reached. They may be changed in place; the store packs them. */
extern List *job_effects(Job *job);
extern Effect *job_effect(Job *job, const char *step);     /* NULL if not reached */
extern Effect *job_add_effect(Job *job, const char *step); /* the one there, or a new absent one */
extern int job_count_effects(Job *job, EffectState state);
extern bool job_may_have_acted(Job *job); /* some effect is done or unknown */
extern void job_pack(Job *job);

extern const char *effect_state_name(EffectState state);
extern const char *proof_name(Proof proof);
extern const char *action_name(Action action);

/* The index of a name in a list that ends with "", or 0. */
extern int name_lookup(const char *const *names, const char *name);

#endif
