/* Finding the jobs of a track in the index outbox_due. */
#ifndef DLQ_STORE_DUE_H
#define DLQ_STORE_DUE_H

#include "store/table.h"

/*
 * Read, in order, up to limit jobs that are due by the time given, and move the cursor past them.
 * It may stop short if they are large. They are not locked. The caller must change each, or hand it
 * to outbox_give_back, and must hold a snapshot until then, so that vacuum leaves their places
 * alone.
 */
extern int due_take(int32 track, TimestampTz until, int limit, Job *jobs);

/* How many jobs the track has, due or not, counting no further than limit. */
extern int due_count(int32 track, int limit);

/* Point every cursor at its track's first job. Returns the tracks that have any. */
extern List *due_sweep(void);

/* The whole track, with no regard to its cursor. */
extern RowScan *due_scan_track(int32 track);

#endif
