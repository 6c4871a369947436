/* Input: a lease token. */
#include "postgres.h"

#include "base/uuid.h"
#include "fuzz.h"

void
fuzz_lease(const char *input)
{
    pg_uuid_t job_id;
    int64 fence;

    if (!lease_parse(input, strlen(input), &job_id, &fence))
        return;
    require(fence != 0);
    require(pg_strcasecmp(lease_print(&job_id, fence), input) == 0);
}
