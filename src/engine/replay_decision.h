/* What a replay should do with one case, from what is on record. The dry run comes after. */
#ifndef DLQ_ENGINE_REPLAY_DECISION_H
#define DLQ_ENGINE_REPLAY_DECISION_H

#include "base/case.h"
#include "store/replays.h"

typedef struct Order
{
    Remedy action; /* replay or compensate */
    List *steps;   /* of char *: the only ones to compensate */
    bool by_name;  /* the caller named this one job */
} Order;

typedef struct Ruling
{
    Remedy decision;
    const char *why; /* holds none of the job's data */
} Ruling;

extern Ruling replay_decide(Case *kase, const Queue *queue, const Order *order);
extern bool replay_would_undo(const Effect *effect, List *steps);

/* Is an open job ahead of this one under its ordering key? seq, if given, gets its lane_seq. */
extern bool replay_predecessor(const Job *job, int64 *seq);

#endif
