/* dlq_erase. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "api/args.h"
#include "api/case_args.h"
#include "base/json.h"
#include "base/uuid.h"
#include "engine/erase.h"
#include "store/query.h"

static bool
erase_one(const pg_uuid_t *job_id, const char *reason)
{
    CaseCall call;

    case_args_find(&call, job_id, POWER_ERASE);
    case_args_lock(&call);
    if (call.kase.erased)
        return false;

    /* The audit log stays, so it must not repeat whom the erasure was for. */
    case_args_reason(&call, reason,
                     json_pair("secret", json_get_text(call.kase.job.headers, "subject")));
    erase_job(call.place, &call.kase, call.queue, call.reason);
    case_args_audit(&call, "erase", NULL);
    return true;
}

/* A job in a queue that the caller may not erase fails the call: half an erasure is none. */
static int64
erase_subject(const char *subject, const char *reason)
{
    Rows rows = query("SELECT DISTINCT job_id, headers ->> 'subject' = $1 FROM ("
                      "  SELECT job_id, headers FROM dlq.outbox UNION ALL"
                      "  SELECT job_id, headers FROM dlq.completed UNION ALL"
                      "  SELECT job_id, headers FROM dlq.quarantine) job "
                      "WHERE lower(trim(headers ->> 'subject')) = lower(trim($1)) ORDER BY job_id",
                      "s", subject);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "dlq erase", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    int64 erased = 0;
    const char *similar = NULL;

    /* Last first, so that no job is let through its ordering key only to be erased. */
    for (uint64 i = rows.count; i-- > 0;)
    {
        pg_uuid_t job_id = rows_uuid(&rows, i, 0);

        CHECK_FOR_INTERRUPTS();
        if (rows_bool(&rows, i, 1))
            erased += erase_one(&job_id, reason);
        else if (similar == NULL)
            similar = MemoryContextStrdup(caller, uuid_print(&job_id));
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
    if (similar != NULL)
        ereport(
            WARNING,
            errmsg("jobs whose subject differs only in letter case or spaces were not erased"),
            errhint("One is %s. If they are the same person's, erase that spelling too.", similar));
    return erased;
}

CASE_FUNCTION(erase)
{
    const pg_uuid_t *job_id = args_uuid(fcinfo, 0);
    const char *subject = args_string(fcinfo, 2);

    case_args_require_somewhere(POWER_ERASE);
    if ((job_id == NULL) == (subject == NULL))
        refuse(
            job_id == NULL ? ERRCODE_NULL_VALUE_NOT_ALLOWED : ERRCODE_INVALID_PARAMETER_VALUE,
            "Write dlq_erase(job_id, 'why'), or dlq_erase(subject => 'user:42', reason => 'why').",
            "erasing needs either a job_id or a subject");

    const char *reason = args_reason(fcinfo, 1);

    PG_RETURN_INT64(job_id != NULL ? erase_one(job_id, reason) : erase_subject(subject, reason));
}
