/* When a schedule fires. */
#ifndef DLQ_POLICY_CRON_H
#define DLQ_POLICY_CRON_H

#include "datatype/timestamp.h"
#include "pgtime.h"

typedef enum CronField
{
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY
} CronField;

#define CRON_FIELDS 5

typedef struct Cron
{
    int64 interval;           /* microseconds; 0 for a five-field expression */
    uint64 sets[CRON_FIELDS]; /* a bit for each value; Sunday is 0 */
    bool either_day;          /* neither day field starts with *, so one of them is enough */
} Cron;

/* Refuses a bad expression, and one that never fires. */
extern Cron *cron_parse(const char *expression);

/*
 * The first run later than after, or infinity past the end of time.
 *
 * A local time that a clock change skips runs when the gap ends, and one that it repeats runs the
 * first time. A schedule for every hour just follows the clock. An interval ignores the zone, and
 * fires at its multiples since the start of 2000 in UTC, so a late run does not shift the next.
 */
extern TimestampTz cron_next(const Cron *cron, pg_tz *zone, TimestampTz after);

#endif
