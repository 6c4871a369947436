/* What the functions that take a job, a signature or a replay share. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/formatting.h"

#include "api/args.h"
#include "api/case_args.h"
#include "base/json.h"
#include "base/uuid.h"
#include "policy/ascii.h"
#include "policy/mask.h"
#include "store/audit.h"
#include "store/config.h"

const pg_uuid_t *
case_args_id(FunctionCallInfo fcinfo)
{
    return DatumGetUUIDP(args_require(fcinfo, 0, "job_id"));
}

void
case_args_require_somewhere(Power power)
{
    ListCell *cell;

    foreach (cell, config_all_queues())
        if (rights_has(lfirst(cell), power))
            return;
    rights_require(NULL, power);
}

char *
case_args_word(FunctionCallInfo fcinfo, int n, const char *name)
{
    char *string = ascii_trim(args_required_string(fcinfo, n, name));

    return asc_tolower(string, strlen(string));
}

const Queue *
case_args_cause(const char *signature, Power power, Access access, Cause *cause)
{
    Datum key = CStringGetTextDatum(signature);
    bool found = table_get(&cause_table, &key, access, cause) == FOUND_ROW;
    const Queue *queue = found ? config_queue_by_id(cause->queue_id) : NULL;

    if (queue == NULL)
    {
        case_args_require_somewhere(power);
        refuse(ERRCODE_UNDEFINED_OBJECT, "List them: SELECT * FROM dlq.signatures;",
               "signature \"%s\" does not exist", signature);
    }
    rights_require(queue, power);
    return queue;
}

const Queue *
case_args_replay(int64 replay_id, Power power, Access access, Replay *replay)
{
    const Queue *queue = NULL;

    if (replays_get(replay_id, ACCESS_READ, replay) == FOUND_ROW)
        queue = config_queue_by_id(replay->queue_id);
    if (queue != NULL)
        rights_require(queue, power);
    else
        case_args_require_somewhere(power);
    if (queue == NULL || replays_get(replay_id, access, replay) != FOUND_ROW)
        refuse(ERRCODE_UNDEFINED_OBJECT, "List them: SELECT * FROM dlq.replays;",
               "replay " INT64_FORMAT " does not exist", replay_id);
    return queue;
}

static void
refuse_unknown(const CaseCall *call)
{
    refuse(ERRCODE_UNDEFINED_OBJECT,
           "Find it in dlq.dead_letters or dlq.jobs. A completed job is kept for its queue's "
           "keep_completed.",
           "job %s does not exist", call->id);
}

bool
case_args_try_find(CaseCall *call, const pg_uuid_t *job_id, Power power)
{
    *call = (CaseCall){.id = uuid_print(job_id)};
    call->place = locate_job(job_id, ACCESS_READ, &call->kase);
    if (call->place != PLACE_NOWHERE)
        call->queue = config_queue_by_id(call->kase.job.queue_id);
    if (call->queue == NULL)
        case_args_require_somewhere(power);
    else
        rights_require(call->queue, power);
    return call->queue != NULL;
}

void
case_args_find(CaseCall *call, const pg_uuid_t *job_id, Power power)
{
    if (!case_args_try_find(call, job_id, power))
        refuse_unknown(call);
}

void
case_args_refuse_live(const CaseCall *call)
{
    if (call->place == PLACE_OUTBOX)
        refuse(
            ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            psprintf("Wait for it to end, or stop it: SELECT dlq_cancel('%s', 'why');", call->id),
            "job %s is live, and not in quarantine", call->id);
}

void
case_args_refuse_replaying(const CaseCall *call)
{
    if (call->kase.state == CASE_REPLAYING)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               psprintf("Wait for it to end, or stop it: SELECT dlq_stop_replay(" INT64_FORMAT
                        ", 'why'); Over many cases, add: AND state <> 'replaying'.",
                        call->kase.job.replay_id),
               "job %s is being replayed", call->id);
}

static bool
has_mask(Jsonb *value)
{
    return value != NULL && strstr(json_print(value), MASKED) != NULL;
}

void
case_args_refuse_masked(const CaseCall *call, const char *name, Jsonb *value)
{
    if (has_mask(value) && !has_mask(job_payload(&call->kase.job)))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Views hide sensitive values. Start from dlq_reveal, or change single fields with "
               "dlq_correct's patch.",
               "%s has \"" MASKED "\" in place of a value", name);
}

void
case_args_lock(CaseCall *call)
{
    pg_uuid_t job_id = call->kase.job.job_id;

    case_args_refuse_replaying(call);
    call->place = locate_job(&job_id, ACCESS_LOCK, &call->kase);
    if (call->place == PLACE_NOWHERE)
        refuse_unknown(call);
    case_args_refuse_replaying(call);
}

static void
require_open(const CaseCall *call)
{
    const Case *kase = &call->kase;

    case_args_refuse_live(call);
    if (call->place == PLACE_COMPLETED)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               psprintf("To check its effects: SELECT * FROM dlq_reconcile('%s');", call->id),
               "job %s has ended, and is not in quarantine", call->id);
    if (kase->state != CASE_CLOSED)
        return;

    const char *hint = psprintf("See who closed it, and why: SELECT dlq_inspect('%s');", call->id);

    if (uuid_is_set(&kase->reissued_as))
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, hint, "job %s was reissued as %s",
               call->id, uuid_print(&kase->reissued_as));
    refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, hint, "the case of job %s is closed (%s)",
           call->id, kase->erased ? "erased" : verdict_names[kase->verdict]);
}

void
case_args_open(CaseCall *call, const pg_uuid_t *job_id, Power power)
{
    case_args_find(call, job_id, power);
    require_open(call);
    case_args_lock(call);
    require_open(call);
}

void
case_args_reason(CaseCall *call, const char *reason, Jsonb *extra)
{
    Masker *masker = masker_create(call->queue);
    const Job *job = &call->kase.job;

    masker_learn(masker, job_payload(job));
    masker_learn(masker, job->headers);
    masker_learn(masker, extra);
    if (call->place == PLACE_QUARANTINE && job->payload_version != 0)
        masker_learn(masker, cases_payload(&call->kase, job->payload_version));
    call->reason = masker_text(masker, reason);
}

void
case_args_audit(const CaseCall *call, const char *action, Jsonb *detail)
{
    audit_write(action, call->queue, &call->kase.job.job_id, 0, call->reason, detail);
}

static void
hide_statement(void *arg)
{
    errhidecaller();
}

Datum
case_args_write(FunctionCallInfo fcinfo, const char *name, PGFunction body)
{
    ErrorContextCallback callback = {error_context_stack, hide_statement, NULL};

    error_context_stack = &callback;
    PreventCommandIfReadOnly(name);
    PreventCommandIfParallelMode(name);

    Datum result = body(fcinfo);

    error_context_stack = callback.previous;
    return result;
}
