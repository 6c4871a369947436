/* The outcomes that a test gives dlq_run for external steps. */
#include "postgres.h"

#include "base/json.h"
#include "policy/classify.h"
#include "policy/stub.h"

/* A service's own reply may have a field "result" too, but then among others. */
static bool
is_spelt_out(Jsonb *stub)
{
    return (json_get(stub, "result") != NULL && JB_ROOT_COUNT(stub) == 1) ||
           json_get(stub, "error_class") != NULL || json_get(stub, "probe") != NULL ||
           json_get(stub, "compensate") != NULL;
}

static void
read_stub(Jsonb *stub, Outcome *outcome)
{
    const char *error_class = json_get_text(stub, "error_class");
    const char *message = json_get_text(stub, "message");

    *outcome = (Outcome){.failed = error_class != NULL};
    if (!outcome->failed)
    {
        outcome->result = is_spelt_out(stub) ? json_get_json(stub, "result") : stub;
        return;
    }
    outcome->failure.error_class = class_parse(error_class);
    outcome->failure.code = json_get_text(stub, "code");
    outcome->failure.message = message != NULL ? message : "the stub failed";
    outcome->failure.effect_unknown =
        class_leaves_doubt_as(outcome->failure.error_class, json_get_text(stub, "effect"));
}

bool
stub_outcome(Jsonb *stubs, const Step *step, Action action, Outcome *outcome)
{
    Jsonb *stub = json_get_json(stubs, step->name);

    if (stub != NULL && action == ACTION_PROBE)
        stub = json_get_json(stub, "probe");
    else if (stub != NULL && action == ACTION_UNDO)
        stub = json_get(stub, "compensate") != NULL ? json_get_json(stub, "compensate")
                                                    : json_empty_object();
    if (stub != NULL)
        read_stub(stub, outcome);
    return stub != NULL;
}
