/* dlq_run for tests, and dlq_raise for handlers. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"

#include "api/args.h"
#include "api/rights.h"
#include "base/compat.h"
#include "base/json.h"
#include "call/guard.h"
#include "call/handler.h"
#include "engine/inline.h"
#include "policy/classify.h"
#include "policy/progress.h"
#include "store/config.h"

PG_FUNCTION_INFO_V1(dlq_run);
PG_FUNCTION_INFO_V1(dlq_raise);

static List *
queues_to_run(const char *name)
{
    List *queues = NIL;
    ListCell *cell;

    if (name != NULL)
    {
        const Queue *queue = rights_queue(name, POWER_WORK);

        inline_require_member(queue);
        return list_make1((void *) queue);
    }
    foreach (cell, config_all_queues())
        if (rights_has(lfirst(cell), POWER_WORK) &&
            member_can_set_role(GetUserId(), ((Queue *) lfirst(cell))->owner))
            queues = lappend(queues, lfirst(cell));
    return queues;
}

/* A misspelt name would leave its jobs waiting, with no word of why. */
static void
check_stubs(Jsonb *stubs, List *queues)
{
    static const char *const hint = "Name steps, as in '{\"capture\": {\"id\": \"ch_1\"}}'.";
    ListCell *name;
    ListCell *queue;

    if (stubs != NULL && !JB_ROOT_IS_OBJECT(stubs))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, hint, "stubs must be a JSON object");
    foreach (name, json_keys(stubs))
    {
        bool known = false;

        foreach (queue, queues)
            known |= progress_step_named(lfirst(queue), lfirst(name)) != NULL;
        if (!known)
            refuse(ERRCODE_UNDEFINED_OBJECT, hint, "stubs names \"%s\", which is not a step",
                   (char *) lfirst(name));
    }
}

Datum
dlq_run(PG_FUNCTION_ARGS)
{
    List *queues = queues_to_run(args_string(fcinfo, 0));
    Jsonb *stubs = args_json(fcinfo, 1);

    if (guard_is_on())
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "Enqueue the job, and let a worker run it.", "dlq_run cannot be called from a step");
    check_stubs(stubs, queues);
    PG_RETURN_INT64(queues != NIL ? inline_run(queues, stubs) : 0);
}

Datum
dlq_raise(PG_FUNCTION_ARGS)
{
    ErrorClass error_class = class_parse(args_required_string(fcinfo, 0, "error_class"));

    handler_raise(error_class, args_required_string(fcinfo, 1, "message"), args_string(fcinfo, 2),
                  args_duration(fcinfo, 3, "retry_after"));
    PG_RETURN_VOID();
}
