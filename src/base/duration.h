/* Intervals as microseconds. */
#ifndef DLQ_BASE_DURATION_H
#define DLQ_BASE_DURATION_H

#include "datatype/timestamp.h"

#define MAX_DURATION_YEARS 1000

/* A month is 30 days, as when intervals are compared. Rounded, so that nothing overflows. */
static inline double
duration_estimate(const Interval *interval)
{
    return ((double) interval->month * DAYS_PER_MONTH + interval->day) * (double) USECS_PER_DAY +
           (double) interval->time;
}

/* For an interval that is known to be in range. */
static inline int64
duration_of(const Interval *interval)
{
    return ((int64) interval->month * DAYS_PER_MONTH + interval->day) * USECS_PER_DAY +
           interval->time;
}

#endif
