/* Working out a replay's plan. */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "base/digest.h"
#include "base/json.h"
#include "base/uuid.h"
#include "policy/progress.h"
#include "policy/signature.h"
#include "store/cases.h"
#include "worker/dry_run.h"
#include "worker/replay_plan.h"

#define SAMPLE_SIZE 20

/* Past this many groups, only large ones keep a dry run for the report. */
#define MANY_GROUPS 1000

static HTAB *
make_table(const char *name, Size key_size, Size entry_size)
{
    HASHCTL control = {.keysize = key_size, .entrysize = entry_size, .hcxt = CurrentMemoryContext};
    return hash_create(name, 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* Frees what the last case needed. */
static void
next_case(void)
{
    CHECK_FOR_INTERRUPTS();
    MemoryContextReset(CurrentMemoryContext);
}

static PlanGroup *
find_group(ReplayPlan *plan, const char *signature, const char *steps, Ruling ruling,
           bool corrected)
{
    /* Neighbours are mostly alike, and comparing is cheaper than hashing. */
    PlanGroup *latest = plan->latest;
    if (latest != NULL && strcmp(latest->signature, signature) == 0 &&
        strcmp(latest->steps, steps) == 0 && strcmp(latest->ruling.why, ruling.why) == 0 &&
        latest->corrected == corrected)
        return latest;

    digest_begin();
    digest_string(signature);
    digest_string(steps);
    digest_string(ruling.why);
    digest_int(corrected);

    pg_uuid_t digest = digest_end();
    bool found;
    PlanGroup *group = hash_search(plan->groups_by_digest, &digest, HASH_ENTER, &found);
    plan->latest = group;
    if (found)
        return group;

    MemoryContext scratch = MemoryContextSwitchTo(plan->memory);
    *group = (PlanGroup){.digest = digest,
                         .signature = pstrdup(signature),
                         .steps = pstrdup(steps),
                         .ruling = {ruling.decision, pstrdup(ruling.why)},
                         .corrected = corrected};
    plan->groups = lappend(plan->groups, group);
    MemoryContextSwitchTo(scratch);
    return group;
}

static void
join_group(PlanEntry *entry, PlanGroup *group)
{
    if (entry->group != NULL)
        entry->group->jobs--;
    entry->group = group;
    group->jobs++;
}

static PlanGroup *
group_to_investigate(ReplayPlan *plan, const PlanEntry *entry, const char *why)
{
    return find_group(plan, entry->group->signature, "", (Ruling){REMEDY_INVESTIGATE, why}, false);
}

static char
step_letter(Job *job, const Step *step, Remedy decision, const Order *order)
{
    const Effect *effect = job_effect(job, step->name);

    if (step->dropped)
        return STEP_UNTOUCHED;
    if (decision == REMEDY_COMPENSATE)
        return effect != NULL && replay_would_undo(effect, order->steps) ? STEP_UNDO
                                                                         : STEP_UNTOUCHED;
    if (effect != NULL && effect->state == EFFECT_DONE)
        return STEP_SKIP;
    return decision == REMEDY_REPLAY && progress_is_missing(job, step) ? STEP_RUN : STEP_UNTOUCHED;
}

/* Only cases_get knows when a hold has lapsed. */
static bool
read_pick(const Pick *pick, Case *kase)
{
    ItemPointerData place = {{pg_ntoh16(pick->block_high), pg_ntoh16(pick->block_low)},
                             pg_ntoh16(pick->offset)};

    if (table_get_at(&quarantine_table, &place, ACCESS_READ, kase) == FOUND_ROW &&
        uuid_same(&kase->job.job_id, &pick->job_id) && kase->state != CASE_HELD)
        return true;
    return cases_get(&pick->job_id, ACCESS_READ, kase) == FOUND_ROW;
}

static void
add_case(ReplayPlan *plan, Case *kase, const Order *order)
{
    const Queue *queue = plan->queue;
    Ruling ruling = replay_decide(kase, queue, order);
    char *steps = palloc0(queue->step_count + 1);

    for (int i = 0; i < queue->step_count && ruling.decision != REMEDY_INVESTIGATE; i++)
        steps[i] = step_letter(&kase->job, &queue->steps[i], ruling.decision, order);

    PlanEntry *entry = &plan->entries[plan->count++];
    entry->job_id = kase->job.job_id;
    entry->lane_seq = kase->job.lane_seq;
    entry->revision = kase->revision;
    join_group(entry,
               find_group(plan, kase->signature, steps, ruling,
                          ruling.decision == REMEDY_REPLAY && kase->job.payload_version != 0));
}

/* Only the pattern of each message is kept, so that erasing a job leaves nothing of it here. */
static void
keep_dry_run(ReplayPlan *plan, PlanGroup *group, int32 jobs, List *dry_steps)
{
    JsonBuilder builder = {0};
    ListCell *cell;

    if (group->dry_run != NULL ||
        (list_length(plan->groups) > MANY_GROUPS && jobs <= plan->count / MANY_GROUPS))
        return;
    json_open_array(&builder, NULL);
    foreach (cell, dry_steps)
    {
        const DryStep *dry = lfirst(cell);
        static const char *const actions[] = {"skip", "run", "fail", "unknown"};

        json_open_object(&builder, NULL);
        json_put_text(&builder, "step", dry->step->name);
        json_put_text(&builder, "action", actions[dry->action]);
        json_put_text(&builder, "why", signature_pattern(dry->why));
        json_put_json(&builder, "writes", dry->writes);
        json_close_object(&builder);
    }
    json_close_array(&builder);

    Jsonb *dry_run = json_finish(&builder);
    group->dry_run = MemoryContextAlloc(plan->memory, VARSIZE(dry_run));
    memcpy(group->dry_run, dry_run, VARSIZE(dry_run));
}

static void
try_entry(ReplayPlan *plan, PlanEntry *entry)
{
    PlanGroup *group = entry->group;
    ListCell *cell;
    Case kase;

    next_case();
    entry->tried = true;
    if (cases_get(&entry->job_id, ACCESS_READ, &kase) != FOUND_ROW)
        return;

    List *dry_steps = dry_run_case(&kase, plan->queue);
    foreach (cell, dry_steps)
    {
        const DryStep *dry = lfirst(cell);
        if (dry->action != DRY_FAIL)
            continue;
        plan->dry_run_failed = true;
        group->failed++;
        group->fails = group_to_investigate(plan, entry,
                                            psprintf("the dry run still fails at %s: %s",
                                                     dry->step->name, signature_pattern(dry->why)));
        group->fails->failed++;
        keep_dry_run(plan, group->fails, group->jobs, dry_steps);
        join_group(entry, group->fails);
        return;
    }
    group->passed++;
    keep_dry_run(plan, group, group->jobs, dry_steps);
}

/* One from each of equal stretches, at a scattered place: every nth job may share a fault. */
static bool
is_sampled(int64 member, int64 members)
{
    if (members <= SAMPLE_SIZE || member == 0 || member == members - 1)
        return true;

    int64 stretch = members / SAMPLE_SIZE;
    return member % stretch == murmurhash32((uint32) (member / stretch) + 1) % stretch;
}

static void
run_dry(ReplayPlan *plan)
{
    for (int i = 0; i < plan->count; i++)
    {
        PlanGroup *group = plan->entries[i].group;
        if (group->ruling.decision == REMEDY_REPLAY &&
            is_sampled(group->seen++, group->jobs + group->failed))
            try_entry(plan, &plan->entries[i]);
    }
    for (int i = 0; i < plan->count; i++)
    {
        PlanEntry *entry = &plan->entries[i];
        if (entry->tried || entry->group->fails == NULL)
            continue;
        if (entry->group->passed == 0)
            join_group(entry, entry->group->fails);
        else
            try_entry(plan, entry);
    }
}

static int
compare_lane_seq(const void *seq, const void *entry)
{
    int64 a = *(const int64 *) seq;
    int64 b = ((const PlanEntry *) entry)->lane_seq;
    return (a > b) - (a < b);
}

/* A job can be sent only if the one ahead of it under its ordering key will be out of the way. */
static void
check_order(ReplayPlan *plan, PlanEntry *entry)
{
    Case kase;
    int64 seq;

    next_case();
    if (cases_get(&entry->job_id, ACCESS_READ, &kase) != FOUND_ROW ||
        !replay_predecessor(&kase.job, &seq))
        return;
    if (entry->group->ruling.decision == REMEDY_CLOSE &&
        job_count_effects(&kase.job, EFFECT_DONE) == 0)
        return;
    entry->behind = true;

    const PlanEntry *ahead =
        bsearch(&seq, plan->entries, plan->count, sizeof(PlanEntry), compare_lane_seq);
    if (ahead == NULL || ahead->group->ruling.decision == REMEDY_INVESTIGATE)
        join_group(entry, group_to_investigate(plan, entry,
                                               "an earlier job with its ordering key is still "
                                               "open: replay or resolve that one first"));
}

static void
choose_canaries(ReplayPlan *plan, int canaries_each)
{
    typedef struct Flock
    {
        char signature[SIGNATURE_LEN + 1];
        int canaries[REMEDY_COUNT];
    } Flock;
    HTAB *flocks = make_table("dlq canaries", SIGNATURE_LEN + 1, sizeof(Flock));

    for (int i = 0; i < plan->count; i++)
    {
        PlanEntry *entry = &plan->entries[i];
        Remedy decision = entry->group->ruling.decision;

        plan->decided[decision]++;
        if (decision == REMEDY_INVESTIGATE || entry->behind)
            continue;

        char signature[SIGNATURE_LEN + 1] = {0};
        bool found;
        strlcpy(signature, entry->group->signature, sizeof(signature));

        Flock *flock = hash_search(flocks, signature, HASH_ENTER, &found);
        if (!found)
            memset(flock->canaries, 0, sizeof(flock->canaries));
        entry->canary = flock->canaries[decision]++ < canaries_each;
        plan->canaries += entry->canary;
    }
}

ReplayPlan *
plan_make(const Queue *queue, const Pick *picks, int count, const Order *order, int canaries_each)
{
    ReplayPlan *plan = palloc0(sizeof(ReplayPlan));
    plan->queue = queue;
    plan->memory = CurrentMemoryContext;
    plan->entries = palloc0(sizeof(PlanEntry) * count);
    plan->groups_by_digest = make_table("dlq plan", sizeof(pg_uuid_t), sizeof(PlanGroup));

    MemoryContext scratch = AllocSetContextCreate(plan->memory, "dlq plan", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(scratch);
    for (int i = 0; i < count; i++)
    {
        Case kase;
        next_case();
        if (read_pick(&picks[i], &kase) && kase.state != CASE_CLOSED &&
            kase.state != CASE_REPLAYING)
            add_case(plan, &kase, order);
    }
    run_dry(plan);
    for (int i = 0; i < plan->count; i++)
        if (plan->entries[i].lane_seq != 0 &&
            plan->entries[i].group->ruling.decision != REMEDY_INVESTIGATE)
            check_order(plan, &plan->entries[i]);
    choose_canaries(plan, canaries_each);
    MemoryContextSwitchTo(plan->memory);
    MemoryContextDelete(scratch);
    return plan;
}
