/* dlq_define_queue, dlq_pause and dlq_resume. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "api/args.h"
#include "api/define.h"
#include "api/rights.h"
#include "base/json.h"
#include "engine/copies.h"
#include "policy/mask.h"
#include "policy/progress.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/home.h"
#include "store/query.h"

PG_FUNCTION_INFO_V1(dlq_define_queue);
PG_FUNCTION_INFO_V1(dlq_pause);
PG_FUNCTION_INFO_V1(dlq_resume);

static const char *const main_step_options[] = {"handler", "url", "idempotent"};

static const Queue *
create_queue(const char *name, Oid owner)
{
    const Queue *similar = rights_similar_queue(name);

    if (similar != NULL)
        refuse(ERRCODE_DUPLICATE_OBJECT,
               psprintf("To change it, write %s. A new queue needs a name of its own.",
                        quote_literal_cstr(similar->name)),
               "queue \"%s\" differs from queue \"%s\" only in letter case", name, similar->name);
    query("WITH made AS (INSERT INTO dlq.queue (name, owner, home) VALUES ($1, $2, $3) "
          "RETURNING queue_id) "
          "INSERT INTO dlq.step (queue_id, name, position, implicit) "
          "SELECT queue_id, '" MAIN_STEP "', 1, true FROM made",
          "soj", name, owner, home_here());
    config_changed();
    return config_queue(name);
}

/* Turns the option into a role. An owner has every power, so both old and new must agree. */
static Oid
resolve_owner(const Queue *queue, Option *option)
{
    if (option == NULL)
        return queue != NULL ? queue->owner : GetUserId();

    Oid owner = option->reset ? GetUserId() : define_role(option_string(option), false);

    define_require_member(owner, "make it a queue's owner");
    if (queue != NULL && queue->owner != owner)
        define_require_member(queue->owner, "give its queue away");
    *option = (Option){.name = option->name, .type = REGROLEOID, .value = ObjectIdGetDatum(owner)};
    return owner;
}

/* Only if a different login role asked for the same within a day. Otherwise this one is noted. */
static bool
second_approver_may_switch_off(const Queue *queue)
{
    Rows agreed = query("SELECT FROM dlq.queue WHERE queue_id = $1 AND switch_off_by <> $2 "
                        "AND switch_off_at > clock_timestamp() - interval '1 day'",
                        "io", queue->id, GetSessionUserId());

    if (agreed.count > 0)
        return true;
    query("UPDATE dlq.queue SET switch_off_by = $2, switch_off_at = clock_timestamp() "
          "WHERE queue_id = $1",
          "io", queue->id, GetSessionUserId());
    audit_write("request_second_approver_off", queue, NULL, 0, NULL, NULL);
    ereport(WARNING,
            errmsg("second_approver stays on for queue \"%s\" until a second person agrees",
                   queue->name),
            errhint("Within a day, a login role other than \"%s\" must run "
                    "SELECT dlq_define_queue(%s, second_approver => false).",
                    audit_actor(), quote_literal_cstr(queue->name)));
    return false;
}

static List *
guard_second_approver(const Queue *queue, List *options)
{
    Option *option = options_find(options, "second_approver");

    if (option == NULL || !queue->second_approver)
        return options;
    if ((option->reset || !DatumGetBool(option->value)) && !second_approver_may_switch_off(queue))
        return list_delete_ptr(options, option);
    query("UPDATE dlq.queue SET switch_off_by = NULL, switch_off_at = NULL WHERE queue_id = $1",
          "i", queue->id);
    return options;
}

/* Alerts are enqueued with no further check. */
static void
check_alert_queue(const Queue *queue, const char *name)
{
    if (name != NULL && (queue->alert_queue == NULL || strcmp(queue->alert_queue, name) != 0))
        rights_pinned_queue(name, POWER_ENQUEUE);
}

static List *
take_main_step_options(List **options)
{
    List *taken = NIL;

    for (size_t i = 0; i < lengthof(main_step_options); i++)
        if (options_find(*options, main_step_options[i]) != NULL)
            taken = lappend(taken, options_take(options, main_step_options[i]));
    return taken;
}

static void
define_main_step(const Queue *queue, List *options)
{
    if (progress_step_named(queue, MAIN_STEP) == NULL)
        refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "Name the step in dlq_define_step.",
               "%s is short for an option of step \"main\", which queue \"%s\" does not have",
               ((Option *) linitial(options))->name, queue->name);
    define_step(queue, MAIN_STEP, NULL, options);
}

static void
audit_queue(const Queue *queue, bool created, Jsonb *changes)
{
    JsonBuilder detail = {0};

    json_open_object(&detail, NULL);
    json_put_text(&detail, "created_for", created ? GetUserNameFromId(queue->owner, false) : NULL);
    json_put_json(&detail, "changed", changes);
    json_close_object(&detail);
    audit_write("define_queue", queue, NULL, 0, NULL, json_finish(&detail));
}

/* Like define_lock_queue, but gives NULL for a queue that the caller may create. */
static const Queue *
lock_name(const char *name)
{
    define_check_name("queue", name);
    rights_require(config_queue(name), POWER_DEFINE);
    PreventCommandIfReadOnly("a dlq definition");
    config_lock_name(name);

    const Queue *queue = config_queue(name);
    rights_require(queue, POWER_DEFINE);
    return queue;
}

Datum
dlq_define_queue(PG_FUNCTION_ARGS)
{
    const char *name = args_required_string(fcinfo, 0, "queue");
    const Queue *before = lock_name(name);
    List *options = options_read(fcinfo, 1);
    List *step_options = take_main_step_options(&options);
    Oid owner = resolve_owner(before, options_find(options, "owner"));
    const Queue *queue = before != NULL ? before : create_queue(name, owner);

    check_alert_queue(queue, option_string(options_find(options, "alert_queue")));
    options = guard_second_approver(queue, options);

    Jsonb *changes = options_store("queue", "queue_id", queue->id, options);
    if (changes != NULL)
        config_changed();
    if (before == NULL || changes != NULL)
        audit_queue(config_queue(name), before == NULL, changes);
    if (step_options != NIL)
        define_main_step(config_queue(name), step_options);
    if (before != NULL && before->owner != owner)
        define_check_owner(config_queue(name), NULL);
    PG_RETURN_VOID();
}

Datum
dlq_pause(PG_FUNCTION_ARGS)
{
    const Queue *queue = define_lock_queue(args_required_string(fcinfo, 0, "queue"));
    const char *reason = args_string(fcinfo, 1);

    query("UPDATE dlq.queue SET paused = true, pause_reason = coalesce($2, pause_reason) "
          "WHERE queue_id = $1",
          "is", queue->id, mask_text(queue, NULL, reason));
    config_changed();
    audit_write("pause", queue, NULL, 0, reason, NULL);
    PG_RETURN_VOID();
}

Datum
dlq_resume(PG_FUNCTION_ARGS)
{
    const Queue *queue = define_lock_queue(args_required_string(fcinfo, 0, "queue"));
    bool lossless = !PG_ARGISNULL(1) && PG_GETARG_BOOL(1);

    if (queue_is_away(queue))
        copies_resume(queue, lossless);
    query("UPDATE dlq.queue SET paused = false, pause_reason = NULL WHERE queue_id = $1", "i",
          queue->id);
    config_changed();
    audit_write("resume", queue, NULL, 0, NULL,
                lossless ? json_parse("{\"lossless\": true}") : NULL);
    PG_RETURN_VOID();
}
