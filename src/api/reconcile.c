/* dlq_dry_run and dlq_reconcile. */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "api/args.h"
#include "api/case_args.h"
#include "base/uuid.h"
#include "engine/reconcile.h"
#include "store/query.h"
#include "store/queue_ids.h"
#include "worker/dry_run.h"
#include "worker/errand.h"

#define MAX_ROUNDS 3

/* After so many in a row, a step's probe is spared for the rest of the call. */
#define MAX_STALLS 3

CASE_FUNCTION(dry_run)
{
    static const char *const actions[] = {
        [DRY_SKIP] = "skip", [DRY_RUN] = "run", [DRY_FAIL] = "fail", [DRY_UNKNOWN] = "unknown"};
    CaseCall call;
    ListCell *cell;

    case_args_find(&call, case_args_id(fcinfo), POWER_REPLAY);
    case_args_refuse_live(&call);
    case_args_refuse_replaying(&call);
    result_begin(fcinfo);
    foreach (cell, dry_run_case(&call.kase, call.queue))
    {
        const DryStep *step = lfirst(cell);

        result_add(fcinfo,
                   (Datum[]){CStringGetTextDatum(step->step->name),
                             CStringGetTextDatum(actions[step->action]),
                             CStringGetTextDatum(step->why), PointerGetDatum(step->writes)},
                   (bool[]){false, false, false, step->writes == NULL});
    }
    return (Datum) 0;
}

/* A step's id, once for each of its latest probes that timed out. */
typedef struct Patience
{
    MemoryContext memory;
    List *stalls;
} Patience;

static void
probe_patiently(const Intent *intent, Outcome *outcome, void *arg)
{
    Patience *patience = arg;
    int32 step_id = intent->step->id;
    int stalls = 0;
    ListCell *cell;

    foreach (cell, patience->stalls)
        stalls += lfirst_int(cell) == step_id;
    if (stalls >= MAX_STALLS)
    {
        *outcome = (Outcome){.failed = true};
        outcome->failure.error_class = CLASS_TIMEOUT;
        outcome->failure.message = "not asked, as this step's probe keeps stalling";
        return;
    }
    errand_probe(intent, outcome);

    ErrorClass error_class = outcome->failed ? outcome->failure.error_class : CLASS_NONE;
    MemoryContext caller = MemoryContextSwitchTo(patience->memory);

    if (error_class == CLASS_TIMEOUT || error_class == CLASS_CONTENTION)
        patience->stalls = lappend_int(patience->stalls, step_id);
    else
        while (stalls-- > 0)
            patience->stalls = list_delete_int(patience->stalls, step_id);
    MemoryContextSwitchTo(caller);
}

static Judgement
settle(Inquiry *inquiry, Patience *patience)
{
    Judgement judgement;

    for (int round = 1; !reconcile_apply(inquiry, &judgement); round++)
    {
        if (round == MAX_ROUNDS)
            return reconcile_postponed("the case kept changing while its probes ran");
        reconcile_ask(inquiry, probe_patiently, patience, CurrentMemoryContext);
    }
    return judgement;
}

static void
reconcile_all(FunctionCallInfo fcinfo, Inquiry *inquiries, uint64 count)
{
    MemoryContext caller = CurrentMemoryContext;
    MemoryContext scratch = AllocSetContextCreate(caller, "dlq reconcile", ALLOCSET_DEFAULT_SIZES);
    Patience patience = {.memory = caller};

    result_begin(fcinfo);
    MemoryContextSwitchTo(scratch);
    for (uint64 i = 0; i < count; i++)
    {
        CHECK_FOR_INTERRUPTS();
        reconcile_ask(&inquiries[i], probe_patiently, &patience, caller);
        MemoryContextReset(scratch);
    }
    for (uint64 i = 0; i < count; i++)
    {
        CHECK_FOR_INTERRUPTS();

        Judgement judgement = settle(&inquiries[i], &patience);

        if (judgement.verdict != VERDICT_NONE)
            result_add(fcinfo,
                       (Datum[]){UUIDPGetDatum(&inquiries[i].job_id),
                                 CStringGetTextDatum(verdict_names[judgement.verdict]),
                                 PointerGetDatum(judgement.evidence)},
                       (bool[]){false, false, judgement.evidence == NULL});
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}

static bool
may_replay(const Queue *queue)
{
    return rights_has(queue, POWER_REPLAY);
}

/* In the order of their ids, so that two calls never wait for each other's locks. */
static Rows
select_jobs(int64 replay_id, const char *signature)
{
    Cause cause;
    Replay replay;

    case_args_require_somewhere(POWER_REPLAY);
    if (signature != NULL)
        case_args_cause(signature, POWER_REPLAY, ACCESS_READ, &cause);
    if (replay_id != 0)
    {
        case_args_replay(replay_id, POWER_REPLAY, ACCESS_READ, &replay);
        return query("SELECT job_id FROM dlq.replay_item WHERE replay_id = $1 "
                     "AND ($2 IS NULL OR signature = $2) ORDER BY job_id",
                     "ls", replay_id, signature);
    }
    if (signature != NULL)
        return query("SELECT job_id FROM dlq.quarantine WHERE closed_at IS NULL AND signature = $1 "
                     "ORDER BY job_id",
                     "s", signature);
    return query("SELECT job_id FROM dlq.quarantine WHERE closed_at IS NULL "
                 "AND queue_id = ANY ($1) ORDER BY job_id",
                 "x", INT4ARRAYOID, queue_ids_where(may_replay));
}

/* The selectors' defaults match no real one, to tell one that is left out from one that is NULL. */
CASE_FUNCTION(reconcile)
{
    const pg_uuid_t *job_id = args_uuid(fcinfo, 0);
    int64 replay_id = PG_ARGISNULL(1) ? 0 : PG_GETARG_INT64(1);
    char *signature = PG_ARGISNULL(2) ? NULL : case_args_word(fcinfo, 2, "signature");
    bool by_job = job_id != NULL && uuid_is_set(job_id);

    if (signature != NULL && strcmp(signature, "*") == 0)
        signature = NULL;
    if (by_job && (replay_id != 0 || signature != NULL))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give job_id alone, or leave it out.",
               "job_id cannot be combined with another selector");
    if (by_job)
    {
        CaseCall call;

        case_args_find(&call, job_id, POWER_REPLAY);
        reconcile_all(fcinfo, &(Inquiry){.job_id = *job_id}, 1);
        return (Datum) 0;
    }
    if (replay_id == 0 && signature == NULL &&
        (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2)))
        refuse(ERRCODE_NULL_VALUE_NOT_ALLOWED,
               "For every open case, give no argument: SELECT * FROM dlq_reconcile();",
               "the selector is NULL");

    Rows rows = select_jobs(replay_id, signature);
    Inquiry *inquiries = palloc_extended(rows.count * sizeof(Inquiry), MCXT_ALLOC_HUGE);

    for (uint64 i = 0; i < rows.count; i++)
        inquiries[i] = (Inquiry){.job_id = rows_uuid(&rows, i, 0)};
    reconcile_all(fcinfo, inquiries, rows.count);
    return (Datum) 0;
}
