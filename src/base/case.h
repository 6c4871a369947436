/* A case: a job in quarantine, and what is known and decided about it. */
#ifndef DLQ_BASE_CASE_H
#define DLQ_BASE_CASE_H

#include "base/job.h"

typedef enum CaseState
{
    CASE_OPEN,
    CASE_HELD,
    CASE_REPLAYING, /* a copy is in the outbox, and its progress is the truth */
    CASE_UNVERIFIED,
    CASE_DIVERGENT,
    CASE_CLOSED
} CaseState;

typedef enum Verdict
{
    VERDICT_NONE,
    VERDICT_CONVERGED,
    VERDICT_ACKNOWLEDGED,
    VERDICT_COMPENSATED,
    VERDICT_NO_EFFECT,
    VERDICT_RESOLVED,
    VERDICT_DIVERGENT,
    VERDICT_INCOMPLETE
} Verdict;

/* Error codes of cases that no failure opened. Their class is precondition. */
#define CODE_EXPIRED "expired"
#define CODE_SUPERSEDED "superseded"
#define CODE_CANCELLED "cancelled"

/* The columns of dlq.quarantine. */
typedef struct Case
{
    Job job; /* its payload is the original; its payload_version, the correction in force */
    TimestampTz quarantined_at;
    TimestampTz failed_at;
    int32 revision;
    int32 unknown_effects;
    TimestampTz held_until;
    TimestampTz closed_at;
    bool erased;
    pg_uuid_t reissued_as;
    pg_uuid_t reissue_digest; /* of the payload and key that await a second approver */
    const char *reissue_by;
    CaseState state;
    const char *step;
    const char *signature;
    const char *error_class;
    const char *error_code;
    const char *error;
    const char *contact;
    Verdict verdict;
    Jsonb *evidence;
} Case;

/* The state of an open case that is neither held nor being replayed. */
static inline CaseState
case_state_for(Verdict verdict)
{
    return verdict == VERDICT_DIVERGENT      ? CASE_DIVERGENT
           : verdict == VERDICT_ACKNOWLEDGED ? CASE_UNVERIFIED
                                             : CASE_OPEN;
}

/* Indexed by the enums, and ended by "". */
extern const char *const case_state_names[];
extern const char *const verdict_names[];

#endif
