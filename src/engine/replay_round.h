/* One round of a replay: count the jobs that have ended, then send more. Private to replay*.c. */
#ifndef DLQ_ENGINE_REPLAY_ROUND_H
#define DLQ_ENGINE_REPLAY_ROUND_H

#include "base/case.h"
#include "store/replays.h"

/* The most jobs in flight. It bounds the work of a round, and of a stop. */
#define MAX_WAVE 1000

/* Outcomes of items that did not run to their end. The others are verdicts, or the next two. */
#define OUTCOME_CHANGED "left out: changed"
#define OUTCOME_BLOCKED "left out: blocked"
#define OUTCOME_TAKEN_BACK "not sent"
#define OUTCOME_FAILED "failed"
#define OUTCOME_CONFLICT "conflict"

typedef struct Round
{
    Replay *replay; /* locked */
    const Queue *queue;
    ReplayOptions options;
    TimestampTz now;
    bool at_once; /* ignore pauses, delays and rates */

    pg_uuid_t flying[MAX_WAVE]; /* Replay.in_flight, unpacked */
    int flying_count;
    int canaries_flying;
    int ended;        /* in this round */
    int succeeded;    /* of those */
    int64 latency;    /* of one that succeeded; 0 if none did */
    bool moved;       /* a job was sent, counted or left out */
    bool out_of_time; /* feeding stopped, with more to send */
} Round;

/* replay_progress.c. The tally gives a reason to stop, or NULL. */
extern bool replay_has_news(const Replay *replay); /* would a tally find anything? */
extern const char *replay_tally(Round *round);
extern void replay_end_item(ReplayItem *item, const char *outcome, bool failed);

/* replay_feed.c. Feeding gives how many it dealt with, and sets Replay.waiting_for. */
extern int replay_feed(Round *round, int limit);
extern void replay_take_back(Round *round);
extern bool replay_take_back_one(Round *round, const pg_uuid_t *job_id, const char *outcome);

/* replay_pace.c. Sends what the wave, the rate and live jobs allow; gives when to try again. */
extern TimestampTz replay_pace(Round *round);

#endif
