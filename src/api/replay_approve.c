/* dlq_approve, dlq_stop_replay and dlq_review. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "api/case_args.h"
#include "api/replay_next.h"
#include "api/replay_select.h"
#include "base/json.h"
#include "engine/replay.h"
#include "policy/ascii.h"
#include "policy/mask.h"
#include "shmem/wakeup.h"
#include "store/audit.h"
#include "store/query.h"

#define REPLAN_HINT "Plan again with dlq_replay. What was not sent is still in quarantine."

static const Queue *
lock_replay(FunctionCallInfo fcinfo, Power power, Replay *replay)
{
    int64 replay_id = DatumGetInt64(args_require(fcinfo, 0, "replay_id"));

    return case_args_replay(replay_id, power, ACCESS_LOCK, replay);
}

static void
check_terms(FunctionCallInfo fcinfo, const Replay *replay, const Queue *queue)
{
    int64 jobs = DatumGetInt64(args_require(fcinfo, 1, "jobs"));
    const char *hint = psprintf("If that is what you mean: %s", next_approval(fcinfo, replay));
    List *accepted = NIL;
    ListCell *cell;

    if (jobs != replay->jobs)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, hint,
               "replay " INT64_FORMAT " holds " INT64_FORMAT " jobs, not " INT64_FORMAT,
               replay->replay_id, replay->jobs, jobs);
    foreach (cell, args_strings(fcinfo, 2, "accept"))
        accepted = lappend(accepted, unconstify(Step *, selector_step(queue, lfirst(cell))));
    foreach (cell, replays_options(replay).accept)
        if (!list_member_ptr(accepted, selector_step(queue, lfirst(cell))))
            refuse(ERRCODE_INVALID_PARAMETER_VALUE, hint,
                   "step \"%s\" acts outside the database, is not idempotent, and was not accepted",
                   (const char *) lfirst(cell));
}

static void
check_plan_stands(const Replay *replay, const Queue *queue)
{
    if (replay->state == REPLAY_STOPPED)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, REPLAN_HINT,
               "replay " INT64_FORMAT " has stopped: %s", replay->replay_id, replay->stop_reason);
    if (replay->state == REPLAY_PLANNED &&
        replay->created_at + PLAN_LIFETIME <= GetCurrentTimestamp())
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, REPLAN_HINT,
               "the plan of replay " INT64_FORMAT " lapsed after a day", replay->replay_id);
    if (strcmp(replay->step_revisions, replays_step_revisions(queue)) != 0)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, REPLAN_HINT,
               "the steps of queue \"%s\" changed after replay " INT64_FORMAT " was planned",
               queue->name, replay->replay_id);
}

static void
check_second_person(const Replay *replay, const Queue *queue)
{
    const char *hint = "Ask someone with another login to approve it. If that cannot wait, add "
                       "emergency => 'why'.";

    if (strcmp(replay->planned_by, audit_actor()) == 0)
        refuse(ERRCODE_INSUFFICIENT_PRIVILEGE, hint,
               "queue \"%s\" needs a second approver, and you planned this replay", queue->name);
    if (query("SELECT FROM dlq.replay_item i JOIN dlq.audit a USING (job_id) "
              "WHERE i.replay_id = $1 AND i.position IS NOT NULL AND a.job_id IS NOT NULL "
              "AND a.actor = $2 AND a.action IN ('correct', 'withdraw_correction', 'set_effect') "
              "LIMIT 1",
              "ls", replay->replay_id, audit_actor())
            .count > 0)
        refuse(ERRCODE_INSUFFICIENT_PRIVILEGE, hint,
               "queue \"%s\" needs a second approver, and you corrected a job of this replay or "
               "set its effects",
               queue->name);
}

static const char *
read_emergency(FunctionCallInfo fcinfo)
{
    const char *why = PG_ARGISNULL(4) ? NULL : ascii_trim(args_string(fcinfo, 4));

    if (why != NULL && *why == '\0')
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Say why it cannot wait, or leave it out.",
               "emergency cannot be blank");
    return why;
}

static void
audit_approval(const Replay *replay, const Queue *queue, const char *emergency)
{
    JsonBuilder detail = {0};

    json_open_object(&detail, NULL);
    json_put_int(&detail, "jobs", replay->jobs);
    json_put_bool(&detail, "emergency", emergency != NULL);
    json_close_object(&detail);
    audit_write("approve", queue, NULL, replay->replay_id, emergency, json_finish(&detail));
}

static void
schedule(Replay *replay, const Queue *queue, TimestampTz start_at, const char *emergency)
{
    TimestampTz now = GetCurrentTimestamp();

    if (replay->state == REPLAY_PLANNED)
    {
        replay->approved_at = now;
        replay->approved_by = audit_actor();
    }
    if (emergency != NULL)
    {
        replay->approved_by = audit_actor();
        replay->emergency = mask_text(queue, NULL, emergency);
        replay->reviewed_at = 0;
        replay->reviewed_by = NULL;
    }
    replay->active = true;
    replay->start_at = Max(start_at, now);
    replay->state = start_at > now ? REPLAY_SCHEDULED : REPLAY_RUNNING;
    replay->started_at = start_at > now ? 0 : now;
    table_update(&replay_table, replay);
    audit_approval(replay, queue, emergency);
    wakeup_chore(CHORE_REPLAYS, replay->start_at);
}

CASE_FUNCTION(approve)
{
    const char *emergency = read_emergency(fcinfo);
    TimestampTz start_at = DatumGetTimestampTz(args_require(fcinfo, 3, "start_at"));
    Replay replay;
    const Queue *queue =
        lock_replay(fcinfo, emergency != NULL ? POWER_EMERGENCY : POWER_APPROVE, &replay);

    if (TIMESTAMP_IS_NOEND(start_at))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give a time, as in start_at => now().",
               "start_at cannot be infinite");

    /* A second approval changes nothing, unless it asks for an earlier start. */
    if (replay.state == REPLAY_RUNNING || replay.state == REPLAY_FINISHED ||
        (replay.state == REPLAY_SCHEDULED && start_at >= replay.start_at))
        ereport(NOTICE, errmsg("replay " INT64_FORMAT " is %s already", replay.replay_id,
                               replay_state_names[replay.state]));
    else
    {
        check_plan_stands(&replay, queue);
        check_terms(fcinfo, &replay, queue);
        if (queue->second_approver && emergency == NULL)
            check_second_person(&replay, queue);
        schedule(&replay, queue, start_at, emergency);
    }

    Datum values[] = {
        Int64GetDatum(replay.replay_id), CStringGetTextDatum(replay_state_names[replay.state]),
        TimestampTzGetDatum(replay.start_at), CStringGetTextDatum(next_statement(fcinfo, &replay))};
    result_begin(fcinfo);
    result_add(fcinfo, values, NULL);
    return (Datum) 0;
}

CASE_FUNCTION(stop_replay)
{
    Replay replay;
    const Queue *queue = lock_replay(fcinfo, POWER_REPLAY, &replay);
    const char *reason = mask_text(queue, NULL, args_reason(fcinfo, 1));

    if (replay.state == REPLAY_STOPPED || replay.state == REPLAY_FINISHED)
    {
        ereport(NOTICE, errmsg("replay " INT64_FORMAT " has %s already", replay.replay_id,
                               replay_state_names[replay.state]));
        PG_RETURN_VOID();
    }
    replay_stop(&replay, queue, reason);
    audit_write("stop_replay", queue, NULL, replay.replay_id, reason, NULL);
    PG_RETURN_VOID();
}

CASE_FUNCTION(review)
{
    Replay replay;
    const Queue *queue = lock_replay(fcinfo, POWER_APPROVE, &replay);
    const char *note = args_reason(fcinfo, 1);

    if (replay.emergency == NULL)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "List those that do: SELECT * FROM dlq.replays WHERE needs_review;",
               "replay " INT64_FORMAT " was no emergency, and needs no review", replay.replay_id);
    if (queue->second_approver && strcmp(replay.approved_by, audit_actor()) == 0 && !superuser())
        refuse(ERRCODE_INSUFFICIENT_PRIVILEGE, "Ask someone with another login to review it.",
               "you cannot review your own emergency");
    if (replay.reviewed_at == 0)
    {
        replay.reviewed_at = GetCurrentTimestamp();
        replay.reviewed_by = audit_actor();
        table_update(&replay_table, &replay);
    }
    audit_write("review", queue, NULL, replay.replay_id, note, NULL);
    PG_RETURN_VOID();
}
