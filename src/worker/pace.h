/* What a runner has learnt about a track: how many of its jobs may share a transaction. */
#ifndef DLQ_WORKER_PACE_H
#define DLQ_WORKER_PACE_H

/* A batch takes no further job after this long, in microseconds. */
#define BATCH_TIME 10000

typedef struct Pace
{
    int32 track;
    int size;      /* of the next batch */
    int successes; /* in a row */
    int alone;     /* jobs still to run singly */
} Pace;

/* For a batch that is about to start. The result lasts as long as the process. */
extern Pace *pace_begin(int32 track);

/* How many jobs may share a subtransaction. */
extern int pace_group_size(const Pace *pace);

extern void pace_note_success(Pace *pace);

/* The batch got through this many jobs, and either was cut short or took this long. */
extern void pace_end(Pace *pace, int jobs, bool cut_short, int64 elapsed);

#endif
