/* How long to wait before the next attempt. */
#include "postgres.h"

#include <math.h>

#include "policy/backoff.h"

int64
backoff_delay(const RetryPolicy *policy, int attempt, double unit_random)
{
    if (policy->backoff <= 0 || policy->max_backoff <= 0)
        return 0;

    /* Capped before the jitter too, so that jobs at the cap still spread out. */
    double limit = (double) policy->max_backoff;
    double growth = pow(policy->backoff_factor, Max(attempt, 1) - 1);
    double delay = fmin((double) policy->backoff * growth, limit);

    delay = rint(fmax(delay * (1 + policy->jitter * (2 * unit_random - 1)), 0));
    return delay < limit ? (int64) delay : policy->max_backoff;
}
