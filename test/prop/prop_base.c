/* SQL wrappers for src/base. */
#include "postgres.h"

#include "base/digest.h"
#include "base/finding.h"
#include "base/json.h"
#include "base/uuid.h"
#include "prop.h"

PROP_FUNCTION(prop_digest_json)
{
    pg_uuid_t digest = digest_json(PG_GETARG_JSONB_P(0));

    return prop_return_text(fcinfo, uuid_print(&digest));
}

PROP_FUNCTION(prop_lease_print)
{
    return prop_return_text(fcinfo, lease_print(PG_GETARG_UUID_P(0), PG_GETARG_INT64(1)));
}

PROP_FUNCTION(prop_lease_parse)
{
    const char *token = prop_text(fcinfo, 0);
    pg_uuid_t job_id;
    int64 fence;

    if (!lease_parse(token, strlen(token), &job_id, &fence))
        PG_RETURN_NULL();
    return prop_return_text(fcinfo, psprintf("%s " INT64_FORMAT, uuid_print(&job_id), fence));
}

PROP_FUNCTION(prop_finding)
{
    return prop_return_text(fcinfo, finding_name(finding_parse(prop_text(fcinfo, 0))));
}

PROP_FUNCTION(prop_path_all)
{
    return prop_return_json(fcinfo, json_path_all(PG_GETARG_JSONB_P(0), prop_text(fcinfo, 1)));
}
