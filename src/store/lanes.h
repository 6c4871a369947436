/* The waiting lists of ordering keys. Lookups see open transactions too: check RowId.writer. */
#ifndef DLQ_STORE_LANES_H
#define DLQ_STORE_LANES_H

#include "store/table.h"

typedef struct LaneEntry
{
    RowId row;
    pg_uuid_t lane;
    int64 seq;
    pg_uuid_t job_id;
} LaneEntry;

typedef struct LaneVersion
{
    RowId row;
    pg_uuid_t lane;
    int64 version;
    TimestampTz at;
    int32 queue_id;
} LaneVersion;

typedef struct Bell
{
    RowId row;
    pg_uuid_t bell_id;
    pg_uuid_t lane;
} Bell;

extern Table lane_version_table;
extern Table bell_table;

extern pg_uuid_t lanes_lane_of(const Job *job);

extern int64 lanes_append(const pg_uuid_t *lane, const pg_uuid_t *job_id); /* gives its seq */
/* Before appending in a copy, whose sequence logical replication may have left behind. */
extern void lanes_catch_up(const pg_uuid_t *lane);

extern bool lanes_remove(const pg_uuid_t *lane, int64 seq, LaneEntry *next); /* is there one? */
extern bool lanes_before(const pg_uuid_t *lane, int64 seq, LaneEntry *entry);
extern bool lanes_first(const pg_uuid_t *lane, LaneEntry *entry);

/* Ask the dispatcher to look at the lane once this transaction has committed. */
extern void lanes_ring(const pg_uuid_t *lane);
extern RowScan *lanes_scan_bells(const pg_uuid_t *after);

extern int64 lanes_applied_version(const pg_uuid_t *lane); /* or NO_VERSION */
extern void lanes_apply_version(const pg_uuid_t *lane, const Queue *queue, int64 version);

#endif
