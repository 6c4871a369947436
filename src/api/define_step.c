/* dlq_define_step: a step's options, and its place in the queue. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "api/args.h"
#include "api/define.h"
#include "base/json.h"
#include "call/http.h"
#include "policy/ascii.h"
#include "policy/match.h"
#include "policy/progress.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/query.h"

PG_FUNCTION_INFO_V1(dlq_define_step);

/* An action is carried out by a function or by a URL. */
static const struct
{
    const char *function;
    const char *url;
} target_options[ACTION_COUNT] = {[ACTION_RUN] = {"handler", "url"},
                                  [ACTION_PROBE] = {"probe", "probe_url"},
                                  [ACTION_UNDO] = {"compensate", "compensate_url"}};

const Step *
define_similar_step(const Queue *queue, const char *name)
{
    const char *trimmed = ascii_trim(name);

    for (int i = 0; i < queue->step_count; i++)
        if (!queue->steps[i].dropped && pg_strcasecmp(queue->steps[i].name, trimmed) == 0)
            return &queue->steps[i];
    return NULL;
}

const Step *
define_require_step(const Queue *queue, const char *name)
{
    const Step *step = progress_step_named(queue, name);

    if (step != NULL)
        return step;
    step = define_similar_step(queue, name);
    refuse(ERRCODE_UNDEFINED_OBJECT,
           step != NULL
               ? psprintf("Letter case and spaces count: write %s.", quote_literal_cstr(step->name))
               : "Look for its name in dlq.steps.",
           "queue \"%s\" has no step \"%s\"", queue->name, name);
}

static List *
with_reset(List *options, const char *name)
{
    Option *option = palloc(sizeof(Option));

    *option = (Option){.name = name, .type = TEXTOID, .reset = true};
    return options_find(options, name) != NULL ? options : lappend(options, option);
}

/* Turns function names into signatures. Naming a function clears the URL, and the other way. */
static List *
resolve_targets(const Queue *queue, List *options, bool *names_function)
{
    for (int action = 0; action < ACTION_COUNT; action++)
    {
        const char *function_option = target_options[action].function;
        const char *url_option = target_options[action].url;
        Option *function = options_find(options, function_option);
        bool has_url = option_string(options_find(options, url_option)) != NULL;

        if (option_string(function) == NULL)
        {
            options = has_url ? with_reset(options, function_option) : options;
            continue;
        }
        if (has_url)
            refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give one, or define a step for each.",
                   "a step cannot have both %s and %s", function_option, url_option);
        define_require_member(queue->owner, "name a function for its queue");
        function->value = CStringGetTextDatum(define_function(option_string(function), action));
        options = with_reset(options, url_option);
        *names_function = true;
    }
    return options;
}

/* The implicit step becomes a real one if the first definition names it, and else is dropped. */
static bool
settle_implicit_step(const Queue *queue, const char *name, const char *after)
{
    bool kept = strcmp(name, MAIN_STEP) == 0 || (after != NULL && strcmp(after, MAIN_STEP) == 0);
    Rows rows = query("UPDATE dlq.step SET implicit = false, dropped = NOT $2 "
                      "WHERE queue_id = $1 AND implicit",
                      "ib", queue->id, kept);

    if (rows.count > 0)
        config_changed();
    return rows.count > 0;
}

/* Makes room, and gives the position behind a step, or at the end. */
static int32
open_position(const Queue *queue, const Step *after)
{
    Rows rows = query("SELECT max(position) + 1 FROM dlq.step "
                      "WHERE queue_id = $1 AND $2 IN (0, step_id)",
                      "ii", queue->id, after != NULL ? after->id : 0);
    int32 position = rows_int32(&rows, 0, 0);

    query("UPDATE dlq.step SET position = position + 1 WHERE queue_id = $1 AND position >= $2",
          "ii", queue->id, position);
    return position;
}

static void
check_new_step(const Queue *queue, const char *name)
{
    const Step *similar = define_similar_step(queue, name);
    int live = 0;

    define_check_name("step", name);

    /* Taking it for a new step would make every job repeat the effect. */
    if (similar != NULL)
        refuse(ERRCODE_DUPLICATE_OBJECT,
               psprintf("To change it, write %s. A new step needs a name of its own.",
                        quote_literal_cstr(similar->name)),
               "step \"%s\" differs from step \"%s\" only in letter case", name, similar->name);
    for (int i = 0; i < queue->step_count; i++)
        live += !queue->steps[i].dropped;
    if (live >= MAX_STEPS)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Let its last step enqueue a job on a second queue.",
               "queue \"%s\" cannot have more than %d steps", queue->name, MAX_STEPS);
}

static int32
add_step(const Queue *queue, const char *name, const Step *after)
{
    check_new_step(queue, name);

    /* No live step's name can end in a space. */
    query("UPDATE dlq.step SET name = format('%s" DROPPED_MARK "%s) ', name, step_id) "
          "WHERE queue_id = $1 AND name = $2",
          "is", queue->id, name);

    Rows rows = query("INSERT INTO dlq.step (queue_id, name, position) VALUES ($1, $2, $3) "
                      "RETURNING step_id",
                      "isi", queue->id, name, open_position(queue, after));
    return rows_int32(&rows, 0, 0);
}

/* Anywhere behind will do, so that a migration that later put a step in between can run again. */
static bool
move_step(const Step *step, const Step *after)
{
    const Queue *queue = step->queue;

    if (after == step)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Name the step that it should follow.",
               "step \"%s\" cannot come after itself", step->name);
    if (after == NULL || after->index < step->index)
        return false;

    /* A job keeps only its position, so it would skip a step. */
    define_require_no_jobs(queue, NULL, psprintf("cannot move step \"%s\"", step->name));
    query("UPDATE dlq.step SET position = $2 WHERE step_id = $1", "ii", step->id,
          open_position(queue, after));
    return true;
}

static void
audit_step(const Step *step, const char *after, Jsonb *changes)
{
    JsonBuilder detail = {0};

    json_open_object(&detail, NULL);
    json_put_text(&detail, "step", step->name);
    json_put_text(&detail, "after", after);
    json_put_json(&detail, "changed", changes);
    json_close_object(&detail);
    audit_write("define_step", step->queue, NULL, 0, NULL, json_finish(&detail));
}

void
define_step(const Queue *queue, const char *name, const char *after, List *options)
{
    bool names_function = false;

    options = resolve_targets(queue, options, &names_function);

    bool first = settle_implicit_step(queue, name, after);
    queue = config_queue_by_id(queue->id);

    const Step *earlier = after != NULL ? define_require_step(queue, after) : NULL;
    const Step *step = progress_step_named(queue, name);
    bool added = step == NULL;
    bool moved = !added && move_step(step, earlier);
    int32 step_id = added ? add_step(queue, name, earlier) : step->id;
    Jsonb *changes = options_store("step", "step_id", step_id, options);

    if (!added && (moved || changes != NULL))
        query("UPDATE dlq.step SET revision = revision + 1 WHERE step_id = $1", "i", step_id);
    if (added || moved || changes != NULL)
        config_changed();

    /* The step is checked as a whole, as the workers will read it. An error undoes the writes. */
    step = config_step(step_id);
    http_check_step(step);
    if (step->match != NULL)
        match_check(step->match);
    if (names_function)
        define_check_owner(step->queue, step);
    if (first || added || moved || changes != NULL)
    {
        define_bind_secrets(step);
        audit_step(step, added || moved ? after : NULL, changes);
    }
}

Datum
dlq_define_step(PG_FUNCTION_ARGS)
{
    const Queue *queue = define_lock_queue(args_required_string(fcinfo, 0, "queue"));
    const char *name = args_required_string(fcinfo, 1, "step");
    List *options = options_read(fcinfo, 2);
    const char *after = option_string(options_take(&options, "after"));

    define_step(queue, name, after, options);
    PG_RETURN_VOID();
}
