/* Finds a schedule's next run. Times here are seconds since 1970, in UTC or on the local clock. */
#include "postgres.h"

#include "utils/datetime.h"

#include "policy/cron.h"

#define EVERY_HOUR ((UINT64CONST(1) << HOURS_PER_DAY) - 1)
#define EPOCH_SHIFT ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* No clock change has been larger than a day. */
#define LOOK_BACK ((int64) 2 * SECS_PER_DAY)

static int64
floor_divide(int64 dividend, int64 divisor)
{
    return dividend / divisor - (dividend % divisor < 0);
}

static bool
has(const Cron *cron, CronField field, int value)
{
    return cron->sets[field] >> value & 1;
}

static bool
fires_on(const Cron *cron, int64 unix_day)
{
    int julian = (int) (unix_day + UNIX_EPOCH_JDATE);
    int year;
    int month;
    int day;

    j2date(julian, &year, &month, &day);

    bool by_date = has(cron, CRON_DAY, day);
    bool by_weekday = has(cron, CRON_WEEKDAY, j2day(julian));

    return has(cron, CRON_MONTH, month) &&
           (cron->either_day ? by_date || by_weekday : by_date && by_weekday);
}

/* The first local time later than this one that the fields select. cron_parse saw to one. */
static int64
next_slot(const Cron *cron, int64 local)
{
    int64 start = (floor_divide(local, SECS_PER_MINUTE) + 1) * SECS_PER_MINUTE;
    int64 day = floor_divide(start, SECS_PER_DAY);

    for (int minute = (int) (start - day * SECS_PER_DAY) / SECS_PER_MINUTE;; day++, minute = 0)
    {
        if (!fires_on(cron, day))
            continue;
        for (; minute < HOURS_PER_DAY * MINS_PER_HOUR; minute++)
            if (has(cron, CRON_HOUR, minute / MINS_PER_HOUR) &&
                has(cron, CRON_MINUTE, minute % MINS_PER_HOUR))
                return day * SECS_PER_DAY + (int64) minute * SECS_PER_MINUTE;
    }
}

/* The zone's offset at start. Sets end to the next clock change, or to a time that never comes. */
static int64
offset_from(pg_tz *zone, pg_time_t start, pg_time_t *end)
{
    long offset = 0;
    long next_offset;
    int is_dst;
    int status = 0;

    /* On the very last second of its table, the server misses the changes that its rules add. */
    for (pg_time_t moment = start; status == 0 && moment <= start + 1; moment++)
        status = pg_next_dst_boundary(&moment, &offset, &is_dst, end, &next_offset, &is_dst, zone);
    if (status < 0)
        ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
                errmsg("could not find the next clock change"));
    if (status == 0)
        *end = PG_INT64_MAX / 2;
    return offset;
}

/* Walks the stretches between clock changes. A slot runs when the clock first reaches or passes it.
 */
static int64
next_run(const Cron *cron, pg_tz *zone, int64 after)
{
    bool follows_clock = cron->sets[CRON_HOUR] == EVERY_HOUR;
    int64 reached = PG_INT64_MIN; /* the latest local time whose turn is over */

    for (pg_time_t start = after - LOOK_BACK, end;; start = end)
    {
        int64 offset = offset_from(zone, start, &end);

        if (end > after)
        {
            if (follows_clock)
                reached = Max(after, start - 1) + offset;
            else if (start <= after)
                reached = Max(reached, after + offset);

            int64 run = next_slot(cron, reached) - offset;
            if (run < end)
                return Max(run, start);
        }
        reached = Max(reached, end - 1 + offset);
    }
}

TimestampTz
cron_next(const Cron *cron, pg_tz *zone, TimestampTz after)
{
    if (after >= END_TIMESTAMP)
        return DT_NOEND;
    after = Max(after, MIN_TIMESTAMP + 7 * USECS_PER_DAY);

    if (cron->interval > 0)
    {
        TimestampTz run = (floor_divide(after, cron->interval) + 1) * cron->interval;
        return run < END_TIMESTAMP ? run : DT_NOEND;
    }

    int64 run =
        next_run(cron, zone, floor_divide(after, USECS_PER_SEC) + EPOCH_SHIFT) - EPOCH_SHIFT;

    return run < END_TIMESTAMP / USECS_PER_SEC ? run * USECS_PER_SEC : DT_NOEND;
}
