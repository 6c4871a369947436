/* Running replays. A replay only feeds the outbox, and watches what comes of its jobs. */
#ifndef DLQ_ENGINE_REPLAY_H
#define DLQ_ENGINE_REPLAY_H

#include "store/replays.h"

#define PLAN_LIFETIME USECS_PER_DAY

/* The dispatcher's chore. Gives when it next wants to run, or DT_NOEND. */
extern TimestampTz replay_chore(TimestampTz now);

/* For dlq_run: send the next wave of the queue's approved replays. True if any did something. */
extern bool replay_run_inline(const Queue *queue);

/* Both take a locked replay, and save it. The first sends its first wave in this transaction. */
extern void replay_start_now(Replay *replay, const Queue *queue);
extern void replay_stop(Replay *replay, const Queue *queue, const char *reason);

#endif
