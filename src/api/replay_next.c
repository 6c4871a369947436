/* Writes the statements that a replay's results and refusals tell people to type next. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "api/replay_next.h"

const char *
next_function(FunctionCallInfo fcinfo, const char *name)
{
    Oid called = fcinfo->flinfo->fn_oid;

    if (FunctionIsVisible(called))
        return name;
    return quote_qualified_identifier(get_namespace_name(get_func_namespace(called)), name);
}

Datum
next_array(List *names)
{
    ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
    ListCell *cell;

    foreach (cell, names)
        accumArrayResult(array, CStringGetTextDatum(lfirst(cell)), false, TEXTOID,
                         CurrentMemoryContext);
    return makeArrayResult(array, CurrentMemoryContext);
}

char *
next_array_literal(List *names)
{
    return quote_literal_cstr(OidOutputFunctionCall(F_ARRAY_OUT, next_array(names)));
}

char *
next_approval(FunctionCallInfo fcinfo, const Replay *replay)
{
    List *accept = replays_options(replay).accept;

    return psprintf("SELECT * FROM %s(" INT64_FORMAT ", " INT64_FORMAT "%s%s);",
                    next_function(fcinfo, "dlq_approve"), replay->replay_id, replay->jobs,
                    accept != NIL ? ", accept => " : "",
                    accept != NIL ? next_array_literal(accept) : "");
}

char *
next_statement(FunctionCallInfo fcinfo, const Replay *replay)
{
    if (replay_to_send(replay) == 0)
        return psprintf("SELECT why, count(*) FROM dlq.replay_items WHERE replay_id = " INT64_FORMAT
                        " GROUP BY why;",
                        replay->replay_id);
    if (replay->state == REPLAY_PLANNED)
        return next_approval(fcinfo, replay);
    return psprintf("SELECT * FROM dlq.replays WHERE replay_id = " INT64_FORMAT ";",
                    replay->replay_id);
}
