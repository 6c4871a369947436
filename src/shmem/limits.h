/* A queue's rate and concurrency, as all workers and pull consumers share them. */
#ifndef DLQ_SHMEM_LIMITS_H
#define DLQ_SHMEM_LIMITS_H

#include "shmem/tracks.h"

/* How many of the jobs wanted the rate allows now. Return those for which there was no job. */
extern int limits_take_tokens(int32 id, const Route *route, double rate, int wanted,
                              TimestampTz now);
extern void limits_return_tokens(int32 id, int count);

/* Permits stand in for what others cannot see yet, and go back when this transaction ends. */
extern void limits_reserve(int32 id, const Route *route, int permits);
extern int limits_count_reserved(int32 queue_id); /* by other transactions */

/* The track found no permit. It counts as waiting while it has due jobs and keeps asking. */
extern void limits_refuse(int32 id, TimestampTz now);
extern bool limits_was_refused(int32 id, TimestampTz now);

#endif
