/* What the two ends of an errand share. */
#ifndef DLQ_WORKER_ERRAND_INTERNAL_H
#define DLQ_WORKER_ERRAND_INTERNAL_H

#include "lib/stringinfo.h"
#include "port/atomics.h"
#include "storage/shm_mq.h"

#include "base/outcome.h"

#define ERRAND_QUEUE_BYTES ((Size) 64 * 1024)

/* Whoever moves it away from idle has won: the caller to give work, or the worker to leave. */
typedef enum ErrandState
{
    ERRAND_IDLE,
    ERRAND_BUSY,
    ERRAND_GONE
} ErrandState;

/* The shared segment. Its two message queues follow it. */
typedef struct ErrandShared
{
    Oid database;
    Oid owner;
    pg_atomic_uint32 state;
    bool connected;
    char last_words[256]; /* the error that ended the worker */
} ErrandShared;

/* A request starts with one of these. Each gets one reply. */
typedef enum ErrandVerb
{
    ERRAND_PROBE = 'p',
    ERRAND_TRY = 't',
    ERRAND_ROLL_BACK = 'r'
} ErrandVerb;

static inline shm_mq *
errand_requests(ErrandShared *shared)
{
    return (shm_mq *) ((char *) shared + MAXALIGN(sizeof(ErrandShared)));
}

static inline shm_mq *
errand_replies(ErrandShared *shared)
{
    return (shm_mq *) ((char *) errand_requests(shared) + ERRAND_QUEUE_BYTES);
}

static inline bool
errand_leave_idle(ErrandShared *shared, ErrandState state)
{
    uint32 idle = ERRAND_IDLE;
    return pg_atomic_compare_exchange_u32(&shared->state, &idle, state);
}

/* One piece of work, and what came of it. */
typedef struct ErrandTask
{
    ErrandVerb verb;
    Intent intent;
    Outcome outcome;
    Jsonb *writes;
} ErrandTask;

/* errand_task.c: as the owner, inside a transaction. */
extern void errand_limit_transaction(void);
extern void errand_carry_out(ErrandTask *task);

/* errand_wire.c. Reading a request gives no step if its definition is not the caller's. */
extern void errand_write_request(StringInfo message, const ErrandTask *task);
extern void errand_read_request(StringInfo message, ErrandTask *task);
extern void errand_write_reply(StringInfo message, const ErrandTask *task);
extern void errand_read_reply(StringInfo message, ErrandTask *task);

#endif
