/* How long to wait before the next attempt. */
#ifndef DLQ_POLICY_BACKOFF_H
#define DLQ_POLICY_BACKOFF_H

#include "base/definition.h"

/* Microseconds after the attempt-th failure, from 1. A unit_random of 0.5 adds no jitter. */
extern int64 backoff_delay(const RetryPolicy *policy, int attempt, double unit_random);

#endif
