/* dlq_replay: previews and plans. */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "api/case_args.h"
#include "api/replay_next.h"
#include "api/replay_select.h"
#include "base/json.h"
#include "engine/inline.h"
#include "engine/replay.h"
#include "policy/mask.h"
#include "shmem/wakeup.h"
#include "store/audit.h"
#include "worker/replay_plan.h"

#define MIN_RATE 1e-6 /* as for a queue's */
#define DEFAULT_CANARY 3
#define DEFAULT_MAX_ERROR_RATE 0.05

typedef struct Request
{
    FunctionCallInfo fcinfo;
    Selector selector;
    Order order;
    ReplayOptions options;
    const char *reason; /* NULL for a preview */
    bool after_writes;  /* the caller has uncommitted changes, which a dry run does not see */
} Request;

static Remedy
read_action(FunctionCallInfo fcinfo)
{
    const char *action = case_args_word(fcinfo, REPLAY_ARG_ACTION, "action");

    if (strcmp(action, "compensate") == 0)
        return REMEDY_COMPENSATE;
    if (strcmp(action, "replay") != 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Write 'replay' or 'compensate'.",
               "unknown action \"%s\"", action);
    return REMEDY_REPLAY;
}

/* Like a selector, steps must never widen to "all" by accident. */
static List *
read_steps(FunctionCallInfo fcinfo, Remedy action)
{
    args_require(fcinfo, REPLAY_ARG_STEPS, "steps");

    List *steps = args_strings(fcinfo, REPLAY_ARG_STEPS, "steps");
    if (list_length(steps) == 1 && strcmp(linitial(steps), "*") == 0)
        return NIL;
    if (action != REMEDY_COMPENSATE)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "A replay runs every missing step. To undo these, add action => 'compensate'.",
               "steps is only for a compensation");
    if (steps == NIL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Leave it out to undo every done step.",
               "steps cannot be empty");
    return steps;
}

static ReplayOptions
read_options(FunctionCallInfo fcinfo)
{
    int64 canary = DatumGetInt64(args_require(fcinfo, REPLAY_ARG_CANARY, "canary"));
    double error_rate =
        DatumGetFloat8(args_require(fcinfo, REPLAY_ARG_MAX_ERROR_RATE, "max_error_rate"));
    double rate = PG_ARGISNULL(REPLAY_ARG_RATE) ? 0 : PG_GETARG_FLOAT8(REPLAY_ARG_RATE);

    if (!PG_ARGISNULL(REPLAY_ARG_RATE) && (isnan(rate) || rate < MIN_RATE))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give jobs a second, as in rate => 10.",
               "rate must be at least 0.000001");
    if (canary < 0 || canary > MAX_REPLAY_JOBS)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give jobs for each signature, as in canary => 3.",
               "canary must be between 0 and %d", MAX_REPLAY_JOBS);
    if (isnan(error_rate) || error_rate < 0 || error_rate > 1)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give a fraction: 0.05 is 5%.",
               "max_error_rate must be between 0 and 1");
    return (ReplayOptions){.rate = rate, .canary = (int32) canary, .max_error_rate = error_rate};
}

static Request
read_request(FunctionCallInfo fcinfo)
{
    Request request = {.fcinfo = fcinfo, .selector = selector_read(fcinfo)};

    request.after_writes = TransactionIdIsValid(GetTopTransactionIdIfAny()) && !inline_was_used();
    request.options = read_options(fcinfo);
    request.order.action = read_action(fcinfo);
    request.order.steps = read_steps(fcinfo, request.order.action);
    request.order.by_name = request.selector.job_id != NULL;
    if (PG_ARGISNULL(REPLAY_ARG_REASON))
        return request;

    request.reason = args_reason(fcinfo, REPLAY_ARG_REASON);
    if (selector_is_empty(&request.selector))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Add job_id, job_ids, queue, signature, error_class, since or until. To see what "
               "is there: SELECT * FROM dlq_replay();",
               "a replay needs a selector");
    return request;
}

static List *
steps_to_undo(const Request *request, const Queue *queue)
{
    List *names = NIL;
    ListCell *cell;

    foreach (cell, request->order.steps)
    {
        const Step *step = selector_step(queue, lfirst(cell));
        if (!step_has(step, ACTION_UNDO))
            refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                   "Give it one with dlq_define_step's compensate or compensate_url.",
                   "step \"%s\" has no compensation", step->name);
        names = lappend(names, step->name);
    }
    return names;
}

static void
add_row(const Request *request, const Replay *replay, const ReplayPlan *plan, const char *next)
{
    Datum values[] = {
        Int64GetDatum(replay->replay_id),
        CStringGetTextDatum(replay_state_names[replay->state]),
        Int64GetDatum(replay->jobs),
        Int64GetDatum(replay->decided[REMEDY_REPLAY]),
        Int64GetDatum(replay->decided[REMEDY_COMPENSATE]),
        Int64GetDatum(replay->decided[REMEDY_CLOSE]),
        Int64GetDatum(replay->decided[REMEDY_INVESTIGATE]),
        next_array(plan != NULL ? plan_steps_run(plan) : NIL),
        next_array(plan != NULL ? plan_steps_skipped(plan) : NIL),
        CStringGetTextDatum(next),
    };
    bool nulls[lengthof(values)] = {replay->replay_id == 0};

    result_add(request->fcinfo, values, nulls);
}

static void
add_empty_row(const Request *request, const char *next)
{
    Replay nothing = {.state = request->reason == NULL ? REPLAY_PREVIEW : REPLAY_FINISHED};
    add_row(request, &nothing, NULL, next);
}

static char *
call_with_reason(const Request *request, const Cohort *cohort)
{
    const ReplayOptions *options = &request->options;
    StringInfoData call;

    initStringInfo(&call);
    appendStringInfo(&call, "SELECT * FROM %s(", next_function(request->fcinfo, "dlq_replay"));
    selector_print(&call, &request->selector, cohort);
    if (request->order.action == REMEDY_COMPENSATE)
        appendStringInfoString(&call, ", action => 'compensate'");
    if (request->order.steps != NIL)
        appendStringInfo(&call, ", steps => %s", next_array_literal(request->order.steps));
    if (options->rate > 0 && !isinf(options->rate))
        appendStringInfo(&call, ", rate => %s", float8out_internal(options->rate));
    if (options->canary != DEFAULT_CANARY)
        appendStringInfo(&call, ", canary => %d", options->canary);
    if (options->max_error_rate != DEFAULT_MAX_ERROR_RATE)
        appendStringInfo(&call, ", max_error_rate => %s",
                         float8out_internal(options->max_error_rate));
    appendStringInfoString(&call, ", reason => 'say why');");
    return call.data;
}

static void
audit_plan(const Request *request, const Replay *replay, const Queue *queue)
{
    JsonBuilder detail = {0};

    json_open_object(&detail, NULL);
    json_put_text(&detail, "action", remedy_names[replay->action]);
    json_put_int(&detail, "jobs", replay->jobs);
    json_put_text(&detail, "signature", request->selector.signature);
    json_close_object(&detail);
    audit_write("replay", queue, request->selector.job_id, replay->replay_id, replay->reason,
                json_finish(&detail));
}

static void
store_plan(const Request *request, Replay *replay, const ReplayPlan *plan, List *steps)
{
    const Queue *queue = plan->queue;
    ReplayOptions options = request->options;

    if (options.rate > queue->replay_rate)
        ereport(
            NOTICE,
            errmsg("the rate is held to the queue's replay_rate, %g a second", queue->replay_rate),
            errhint("Raise it with dlq_define_queue's replay_rate."));
    options.steps = steps;
    options.accept = plan_steps_to_accept(plan);

    replay->replay_id = replays_next_id();
    replay->created_at = GetCurrentTimestamp();
    replay->queue_id = queue->id;
    replay->state = REPLAY_PLANNED;
    replay->action = request->order.action;
    replay->reason = mask_text(queue, NULL, request->reason);
    replay->planned_by = audit_actor();
    replay->step_revisions = replays_step_revisions(queue);
    replay->options = replays_pack_options(&options);
    replay->wave = Max(plan->canaries, 1);
    replay->report = JsonbPGetDatum(plan_report(plan, next_statement(request->fcinfo, replay)));
    table_insert(&replay_table, replay);
    plan_store_items(plan, replay->replay_id);
    audit_plan(request, replay, queue);
    wakeup_chore(CHORE_REPLAYS, replay->created_at + PLAN_LIFETIME);
}

static bool
starts_at_once(const Request *request, const Replay *replay, const Queue *queue)
{
    return request->order.by_name && replay->action == REMEDY_REPLAY && !queue->second_approver &&
           replay->decided[REMEDY_REPLAY] + replay->decided[REMEDY_CLOSE] == 1;
}

static void
explain_holding_back(const Request *request, const ReplayPlan *plan)
{
    if (request->order.by_name && plan->decided[REMEDY_INVESTIGATE] == 1)
        ereport(NOTICE, errmsg("the job is held back, as %s", plan->entries[0].group->ruling.why));
    if (request->after_writes && plan->dry_run_failed)
        ereport(NOTICE, errmsg("a dry run does not see this transaction's changes"),
                errhint("If the fix is among them, commit, and call dlq_replay again."));
}

static void
replay_cohort(const Request *request, const Cohort *cohort)
{
    const Queue *queue = cohort->queue;
    Order order = request->order;

    order.steps = steps_to_undo(request, queue);

    ReplayPlan *plan =
        plan_make(queue, cohort->picks, cohort->count, &order, request->options.canary);
    Replay replay = {.state = REPLAY_PREVIEW, .jobs = plan->count};

    memcpy(replay.decided, plan->decided, sizeof(replay.decided));
    explain_holding_back(request, plan);
    if (request->reason == NULL)
    {
        add_row(request, &replay, plan, call_with_reason(request, cohort));
        return;
    }
    store_plan(request, &replay, plan, order.steps);
    if (starts_at_once(request, &replay, queue))
        replay_start_now(&replay, queue);
    add_row(request, &replay, plan, next_statement(request->fcinfo, &replay));
}

/* The lock makes the second of two clicks wait. False if there is nothing left for it to do. */
static bool
open_named_job(Request *request)
{
    CaseCall call;
    Replay replay;

    case_args_find(&call, request->selector.job_id, POWER_REPLAY);
    if (request->reason != NULL && call.place == PLACE_QUARANTINE &&
        call.kase.state != CASE_REPLAYING)
    {
        call.place = locate_job(request->selector.job_id, ACCESS_LOCK, &call.kase);
        if (call.place == PLACE_QUARANTINE)
        {
            case_args_reason(&call, request->reason, NULL);
            request->reason = call.reason;
        }
    }
    case_args_refuse_live(&call);
    if (call.place != PLACE_QUARANTINE || call.kase.state == CASE_CLOSED)
    {
        ereport(NOTICE, errmsg("job %s has ended, so there is nothing to replay", call.id));
        add_empty_row(request, psprintf("SELECT %s('%s');",
                                        next_function(request->fcinfo, "dlq_inspect"), call.id));
        return false;
    }
    if (call.kase.state != CASE_REPLAYING)
        return true;

    if (request->order.action == REMEDY_COMPENSATE ||
        replays_get(call.kase.job.replay_id, ACCESS_READ, &replay) != FOUND_ROW)
        case_args_refuse_replaying(&call);
    else
    {
        ereport(NOTICE, errmsg("job %s is being replayed already", call.id));
        add_row(request, &replay, NULL, next_statement(request->fcinfo, &replay));
    }
    return false;
}

static Datum
answer_request(PG_FUNCTION_ARGS)
{
    Request request = read_request(fcinfo);
    ListCell *cell;

    result_begin(fcinfo);
    if (request.order.by_name && !open_named_job(&request))
        return (Datum) 0;

    List *cohorts = selector_match(&request.selector);
    foreach (cell, cohorts)
        replay_cohort(&request, lfirst(cell));
    if (cohorts == NIL)
    {
        ereport(NOTICE, errmsg("no open case matches"));
        add_empty_row(&request, "SELECT * FROM dlq.signatures;");
    }
    return (Datum) 0;
}

PG_FUNCTION_INFO_V1(dlq_replay);
Datum
dlq_replay(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(REPLAY_ARG_REASON))
        return answer_request(fcinfo);
    return case_args_write(fcinfo, "dlq_replay()", answer_request);
}
