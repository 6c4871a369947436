/* A plan, as people read it and as the tables keep it. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "worker/replay_plan.h"

/* The report names the largest groups. dlq.replay_items has them all. */
#define MAX_REPORTED_GROUPS 100
#define ITEMS_AT_ONCE 1000

static int64
count_jobs(const ReplayPlan *plan, const Step *step, char letter)
{
    ListCell *cell;
    int64 jobs = 0;

    foreach (cell, plan->groups)
    {
        const PlanGroup *group = lfirst(cell);
        if (group->ruling.decision != REMEDY_INVESTIGATE && group->steps[step->index] == letter)
            jobs += group->jobs;
    }
    return jobs;
}

static bool
is_run(const ReplayPlan *plan, const Step *step)
{
    return count_jobs(plan, step, STEP_RUN) > 0 || count_jobs(plan, step, STEP_UNDO) > 0;
}

static bool
is_skipped(const ReplayPlan *plan, const Step *step)
{
    return count_jobs(plan, step, STEP_SKIP) > 0;
}

static bool
needs_accepting(const ReplayPlan *plan, const Step *step)
{
    return !step->idempotent &&
           ((!step_is_transactional(step, ACTION_RUN) && count_jobs(plan, step, STEP_RUN) > 0) ||
            (!step_is_transactional(step, ACTION_UNDO) && count_jobs(plan, step, STEP_UNDO) > 0));
}

static List *
steps_where(const ReplayPlan *plan, bool (*test)(const ReplayPlan *, const Step *))
{
    List *names = NIL;

    for (int i = 0; i < plan->queue->step_count; i++)
        if (test(plan, &plan->queue->steps[i]))
            names = lappend(names, plan->queue->steps[i].name);
    return names;
}

List *
plan_steps_run(const ReplayPlan *plan)
{
    return steps_where(plan, is_run);
}

List *
plan_steps_skipped(const ReplayPlan *plan)
{
    return steps_where(plan, is_skipped);
}

List *
plan_steps_to_accept(const ReplayPlan *plan)
{
    return steps_where(plan, needs_accepting);
}

static void
put_step_counts(JsonBuilder *builder, const char *key, const ReplayPlan *plan, char letter)
{
    json_open_object(builder, key);
    for (int i = 0; i < plan->queue->step_count; i++)
    {
        int64 jobs = count_jobs(plan, &plan->queue->steps[i], letter);
        if (jobs > 0)
            json_put_int(builder, plan->queue->steps[i].name, jobs);
    }
    json_close_object(builder);
}

static void
put_group(JsonBuilder *builder, const PlanGroup *group)
{
    bool investigated = group->ruling.decision == REMEDY_INVESTIGATE;

    json_open_object(builder, NULL);
    json_put_text(builder, "signature", group->signature);
    json_put_text(builder, "decision", remedy_names[group->ruling.decision]);
    json_put_text(builder, "why", group->ruling.why);
    json_put_int(builder, "jobs", group->jobs);
    json_put_int(builder, "dry_runs", investigated ? group->failed : group->passed);
    json_put_json(builder, "dry_run", group->dry_run);
    json_close_object(builder);
}

static int
larger_first(const ListCell *a, const ListCell *b)
{
    const PlanGroup *first = lfirst(a);
    const PlanGroup *second = lfirst(b);

    if (first->jobs != second->jobs)
        return second->jobs - first->jobs;
    return strcmp(first->ruling.why, second->ruling.why);
}

Jsonb *
plan_report(const ReplayPlan *plan, const char *next)
{
    JsonBuilder builder = {0};
    List *groups = list_copy(plan->groups);
    ListCell *cell;

    json_open_object(&builder, NULL);
    json_put_text(&builder, "next", next);
    put_step_counts(&builder, "will_run", plan, STEP_RUN);
    put_step_counts(&builder, "will_skip", plan, STEP_SKIP);
    put_step_counts(&builder, "will_undo", plan, STEP_UNDO);
    json_open_array(&builder, "groups");
    list_sort(groups, larger_first);
    foreach (cell, list_truncate(groups, MAX_REPORTED_GROUPS))
        if (((const PlanGroup *) lfirst(cell))->jobs > 0)
            put_group(&builder, lfirst(cell));
    json_close_array(&builder);
    json_close_object(&builder);
    return json_finish(&builder);
}

void
plan_store_items(const ReplayPlan *plan, int64 replay_id)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "dlq plan items", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    int32 canaries = 0;
    int32 others = plan->canaries;

    for (int first = 0; first < plan->count; first += ITEMS_AT_ONCE)
    {
        int count = Min(plan->count - first, ITEMS_AT_ONCE);
        ReplayItem *items = palloc(sizeof(ReplayItem) * count);

        for (int i = 0; i < count; i++)
        {
            const PlanEntry *entry = &plan->entries[first + i];
            items[i] = (ReplayItem){.replay_id = replay_id,
                                    .job_id = entry->job_id,
                                    .revision = entry->revision,
                                    .canary = entry->canary,
                                    .decision = entry->group->ruling.decision,
                                    .signature = entry->group->signature,
                                    .why = entry->group->ruling.why};
            if (items[i].decision != REMEDY_INVESTIGATE)
                items[i].position = entry->canary ? ++canaries : ++others;
        }
        table_insert_many(&replay_item_table, items, count);
        MemoryContextReset(scratch);
        CHECK_FOR_INTERRUPTS();
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}
