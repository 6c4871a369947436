/* A job's ways into and out of quarantine. Cases passed in must be locked. */
#ifndef DLQ_ENGINE_QUARANTINE_H
#define DLQ_ENGINE_QUARANTINE_H

#include "base/case.h"
#include "policy/verdict.h"
#include "store/cases.h"

/* Mask a failure and add it to the job's history. With no failure, record a success. */
extern Attempt quarantine_record(Job *job, const Step *step, const Failure *failure);

/* Open the job's case, or return a replayed job to its own. The caller removes the job's row. */
extern void quarantine_enter(Job *job, const Step *step, const Attempt *failure);

/* A finished job's record at this step is divergent: open a new case, or its closed one. */
extern void quarantine_reopen(Case *kase, const Step *step, bool is_new);

extern char *quarantine_signature(const Step *step, const Attempt *failure);

/* A replayed job has done all that its mode asked: judge it, and close or reopen its case. */
extern void quarantine_return(Job *job, const Queue *queue);

/* Judge the case by its effects as they stand, set its state or close it, and save it. */
extern Judgement quarantine_conclude(Case *kase, const Queue *queue);

/* Close and save. The ordering key moves on, and keep_keys and keep_cases start to count. */
extern void quarantine_close(Case *kase, const Queue *queue, Verdict verdict, Jsonb *evidence);

/*
 * Copy the case into the outbox for a replay, below all live priorities. To compensate, first
 * set Effect.undoing on the effects to undo. With nothing left to run, it is only verified.
 */
extern void quarantine_revive(Case *kase, const Queue *queue, int64 replay_id, JobMode mode);

/* CODE_EXPIRED, CODE_SUPERSEDED, or NULL if the job's intent still stands. */
extern const char *quarantine_stale(const Job *job, const Queue *queue);

#endif
