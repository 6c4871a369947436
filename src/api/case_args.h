/* For functions that take a job, signature or replay: finding it, the power and the audit row. */
#ifndef DLQ_API_CASE_ARGS_H
#define DLQ_API_CASE_ARGS_H

#include "fmgr.h"

#include "api/rights.h"
#include "engine/locate.h"
#include "store/replays.h"

typedef struct CaseCall
{
    Place place;
    Case kase;
    const Queue *queue;
    const char *id;     /* printed */
    const char *reason; /* masked */
} CaseCall;

/* Any job, not locked. Refuses an unknown one, or a caller without the power. */
extern void case_args_find(CaseCall *call, const pg_uuid_t *job_id, Power power);

/* The same, but gives false for an unknown one. */
extern bool case_args_try_find(CaseCall *call, const pg_uuid_t *job_id, Power power);

/* Lock what was found. Refuses a case that is being replayed. */
extern void case_args_lock(CaseCall *call);

/* Both, for an open case only. */
extern void case_args_open(CaseCall *call, const pg_uuid_t *job_id, Power power);

extern void case_args_refuse_live(const CaseCall *call);
extern void case_args_refuse_replaying(const CaseCall *call);

/* Refuses a value that was copied from a view, as "[masked]" would be sent for the real thing. */
extern void case_args_refuse_masked(const CaseCall *call, const char *name, Jsonb *value);

/* The first argument, which must not be NULL. */
extern const pg_uuid_t *case_args_id(FunctionCallInfo fcinfo);

/* A required argument in lower case, without the spaces around it. */
extern char *case_args_word(FunctionCallInfo fcinfo, int n, const char *name);

/* Read a signature's cause, and require the power on its queue. */
extern const Queue *case_args_cause(const char *signature, Power power, Access access,
                                    Cause *cause);

/* The same for a replay. The power is checked before any lock is taken. */
extern const Queue *case_args_replay(int64 replay_id, Power power, Access access, Replay *replay);

/* Keep the reason, without what it repeats of the job's secrets, or of extra's. */
extern void case_args_reason(CaseCall *call, const char *reason, Jsonb *extra);
extern void case_args_audit(const CaseCall *call, const char *action, Jsonb *detail);

/* Refuses a caller who has the power on no queue. */
extern void case_args_require_somewhere(Power power);

/* Refuses a read-only transaction. If body fails, its arguments stay out of the server log. */
extern Datum case_args_write(FunctionCallInfo fcinfo, const char *name, PGFunction body);

/* Defines the SQL function dlq_<name>, whose body follows. */
#define CASE_FUNCTION(name)                                                                        \
    static Datum call_##name(PG_FUNCTION_ARGS);                                                    \
    PG_FUNCTION_INFO_V1(dlq_##name);                                                               \
    Datum dlq_##name(PG_FUNCTION_ARGS)                                                             \
    {                                                                                              \
        return case_args_write(fcinfo, "dlq_" #name "()", call_##name);                            \
    }                                                                                              \
    static Datum call_##name(PG_FUNCTION_ARGS)

#endif
