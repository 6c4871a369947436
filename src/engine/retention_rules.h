/* For each table that retention sweeps: when a row may go, and what goes with it. */
#ifndef DLQ_ENGINE_RETENTION_RULES_H
#define DLQ_ENGINE_RETENTION_RULES_H

#include "shmem/passes.h"
#include "store/keys.h"

/* The few columns that the rules read, so that a sweep fetches no payload. */
typedef struct AgedRow
{
    RowId row;
    pg_uuid_t id;
    int64 replay_id;
    int32 queue_id;
    TimestampTz since;
    TimestampTz reviewed_at;
    Datum emergency;
    bool active;
} AgedRow;

typedef union SweptRow
{
    AgedRow aged;
    Key key;
} SweptRow;

typedef struct Expiry
{
    TimestampTz at; /* DT_NOEND if time alone will not end it */
    int64 keep;     /* the whole span that it is kept for; 0 if that is not known */
} Expiry;

typedef enum Removal
{
    REMOVAL_DONE,
    REMOVAL_BUSY,  /* an open transaction has the row */
    REMOVAL_PARTLY /* it is too big for one slice */
} Removal;

typedef struct RetentionRule
{
    Chore chore;
    Table *table;
    Expiry (*expiry)(const SweptRow *row, TimestampTz now);
    Removal (*remove)(Table *table, const SweptRow *row);
} RetentionRule;

extern const RetentionRule retention_rules[RETAINED_COUNT];

#endif
