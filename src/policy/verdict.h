/* What a job's effects and their probes' findings add up to. */
#ifndef DLQ_POLICY_VERDICT_H
#define DLQ_POLICY_VERDICT_H

#include "base/case.h"

typedef struct Judgement
{
    Verdict verdict;
    bool closes;
    Jsonb *evidence; /* {"steps": [{"step", "state", "proof", "finding", "records", "fields"}]} */
} Judgement;

extern Judgement verdict_judge(Job *job, const Queue *queue);

#endif
