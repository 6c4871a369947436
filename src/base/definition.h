/* A queue's definition, as the engine sees it. Durations are in microseconds. */
#ifndef DLQ_BASE_DEFINITION_H
#define DLQ_BASE_DEFINITION_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "base/errors.h"

/* Follows the name of a dropped step, once a new step has taken that name. */
#define DROPPED_MARK " (dropped "

/* What a job may ask of a step. The values are stored, as part of a track. */
typedef enum Action
{
    ACTION_RUN,
    ACTION_PROBE,
    ACTION_UNDO
} Action;

#define ACTION_COUNT 3

/* How an action is carried out. With neither set, a run is pulled and the others are missing. */
typedef struct Target
{
    char *function; /* a schema-qualified signature */
    char *url;      /* a template */
    Jsonb *body;    /* a template; NULL sends the payload */
} Target;

typedef struct Secret
{
    char *name;
    char *value;
    List *origins; /* of char *: where the queue's steps pointed when it was set */
} Secret;

typedef struct Step
{
    int32 id;
    char *name;
    struct Queue *queue;
    int index;       /* in queue->steps */
    bool dropped;    /* keeps its place, so that a job that raced the drop moves on */
    int32 revision;  /* grows with each change; replay plans pin it */
    uint64 key_salt; /* from the name; sets this step's effect keys apart */
    Target targets[ACTION_COUNT];
    int64 timeout; /* the queue's, unless the step has its own */
    bool idempotent;
    int64 idempotent_for;
    bool external; /* a SQL handler that may act outside its transaction */
    bool trust_ack;
    char *method;
    Jsonb *headers; /* an object of templates */
    bool form_encoded;
    char *error_code_path;
    List *sign_with; /* of char *: secret names */
    char *probe_path;
    bool probe_404;
    Jsonb *match;
    int64 probe_delay;
} Step;

typedef struct ErrorRule
{
    char *code;             /* NULL in a rule for a whole class */
    ErrorClass error_class; /* CLASS_NONE in a rule that leaves a code's class alone */
    int32 max_attempts;     /* 0: no budget of its own */
    bool is_success;
} ErrorRule;

typedef struct RetryPolicy
{
    int32 max_attempts;
    int64 backoff;
    double backoff_factor;
    int64 max_backoff;
    double jitter;
    int64 window;
} RetryPolicy;

typedef struct Queue
{
    int32 id;
    char *name;
    Oid owner;
    char *contact;
    bool paused;      /* by dlq_pause, or because of one of the next two */
    bool copied;      /* defined in another database, of which this is a copy */
    bool failed_over; /* last seen on another timeline */
    int64 sound_in;   /* while either holds, what its new jobs are stamped with */
    RetryPolicy retry;
    int64 timeout;
    int32 concurrency;   /* 0: no limit */
    double rate;         /* 0: no limit */
    int64 expires_after; /* 0: never */
    int64 keep_completed;
    int64 keep_keys;
    int64 keep_cases;
    List *redact; /* of char *: jsonpaths */
    double criticality;
    char *value_path;
    bool second_approver;
    double replay_rate;
    char *alert_queue;
    int64 escalate_after;
    int step_count;
    Step *steps;   /* in order, dropped ones too */
    List *rules;   /* of ErrorRule */
    List *secrets; /* of Secret */
} Queue;

/* Its rows may be behind or still arriving, so no worker may change them. */
static inline bool
queue_is_away(const Queue *queue)
{
    return queue->copied || queue->failed_over;
}

static inline bool
step_has(const Step *step, Action action)
{
    return step->targets[action].function != NULL || step->targets[action].url != NULL;
}

/* Does the action commit together with the record of it? */
static inline bool
step_is_transactional(const Step *step, Action action)
{
    return step->targets[action].function != NULL && (action == ACTION_PROBE || !step->external);
}

#endif
