/* The calling side of an errand: starting workers, keeping them for the transaction, asking. */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "engine/inline.h"
#include "worker/errand.h"
#include "worker/errand_internal.h"

#define MAX_ERRANDS 3 /* owners whose workers are kept at once */
#define SLOT_WAIT_MS 3000
#define SLOT_POLL_MS 10

typedef struct Errand
{
    MemoryContext memory; /* NULL for an unused entry */
    dsm_segment *segment;
    ErrandShared *shared;
    BackgroundWorkerHandle *worker;
    shm_mq_handle *requests;
    shm_mq_handle *replies;
} Errand;

static Errand errands[MAX_ERRANDS];

/* The one that has work in hand, such as a dry run's open transaction. */
static Errand *engaged;

/* Also when this backend exits. An idle worker leaves by itself, without a line in the log. */
static void
stop_if_busy(dsm_segment *segment, Datum arg)
{
    Errand *errand = (Errand *) DatumGetPointer(arg);

    if (errand->worker != NULL && pg_atomic_read_u32(&errand->shared->state) == ERRAND_BUSY)
        TerminateBackgroundWorker(errand->worker);
}

static void
dismiss(Errand *errand)
{
    if (errand == NULL || errand->memory == NULL)
        return;
    if (errand->segment != NULL)
        dsm_detach(errand->segment);
    MemoryContextDelete(errand->memory);
    *errand = (Errand){0};
    if (engaged == errand)
        engaged = NULL;
}

static void
dismiss_all_but(const Errand *kept)
{
    for (int i = 0; i < MAX_ERRANDS; i++)
        if (&errands[i] != kept)
            dismiss(&errands[i]);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
    if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
        dismiss_all_but(NULL);
}

static void
register_worker(Errand *errand)
{
    BackgroundWorker worker = {
        .bgw_name = "dlq errand",
        .bgw_type = "dlq errand",
        .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
        .bgw_start_time = BgWorkerStart_RecoveryFinished,
        .bgw_restart_time = BGW_NEVER_RESTART,
        .bgw_library_name = "dlq",
        .bgw_function_name = "dlq_errand_main",
        .bgw_main_arg = UInt32GetDatum(dsm_segment_handle(errand->segment)),
        .bgw_notify_pid = MyProcPid,
    };

    for (int waited = 0; !RegisterDynamicBackgroundWorker(&worker, &errand->worker);
         waited += SLOT_POLL_MS)
    {
        if (waited >= SLOT_WAIT_MS)
            refuse(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
                   "Try again. If it lasts, lower dlq.max_workers, or raise max_worker_processes "
                   "and restart the server.",
                   "no background worker slot is free for a dry run or a probe");
        dismiss_all_but(errand);
        (void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, SLOT_POLL_MS, PG_WAIT_EXTENSION);
        CHECK_FOR_INTERRUPTS();
    }
}

static void
start(Errand *errand, Oid owner)
{
    static bool watching;

    if (!watching)
        RegisterXactCallback(at_transaction_end, NULL);
    watching = true;
    errand->memory = AllocSetContextCreate(TopMemoryContext, "dlq errand", ALLOCSET_SMALL_SIZES);

    MemoryContext caller = MemoryContextSwitchTo(errand->memory);

    errand->segment = dsm_create(MAXALIGN(sizeof(ErrandShared)) + 2 * ERRAND_QUEUE_BYTES, 0);
    dsm_pin_mapping(errand->segment);
    errand->shared = dsm_segment_address(errand->segment);
    *errand->shared = (ErrandShared){.database = MyDatabaseId, .owner = owner};
    pg_atomic_init_u32(&errand->shared->state, ERRAND_BUSY);

    shm_mq *requests = shm_mq_create(errand_requests(errand->shared), ERRAND_QUEUE_BYTES);
    shm_mq *replies = shm_mq_create(errand_replies(errand->shared), ERRAND_QUEUE_BYTES);

    shm_mq_set_sender(requests, MyProc);
    shm_mq_set_receiver(replies, MyProc);
    on_dsm_detach(errand->segment, stop_if_busy, PointerGetDatum(errand));
    register_worker(errand);
    errand->requests = shm_mq_attach(requests, errand->segment, errand->worker);
    errand->replies = shm_mq_attach(replies, errand->segment, errand->worker);
    MemoryContextSwitchTo(caller);
}

static void
engage(Oid owner)
{
    static unsigned int turn;

    for (int i = 0; i < MAX_ERRANDS; i++)
    {
        Errand *errand = &errands[i];
        pid_t pid;

        if (errand->memory == NULL || errand->shared->owner != owner)
            continue;
        if (GetBackgroundWorkerPid(errand->worker, &pid) == BGWH_STARTED &&
            errand_leave_idle(errand->shared, ERRAND_BUSY))
        {
            engaged = errand;
            return;
        }
        dismiss(errand);
    }

    Errand *next = &errands[turn++ % MAX_ERRANDS];

    dismiss(next);
    engaged = next;
    start(next, owner);
}

/* Before it connected, no job is to blame. */
static void
report_death(ErrandTask *task)
{
    Oid owner = engaged->shared->owner;
    bool connected = engaged->shared->connected;
    char *words = pstrdup(engaged->shared->last_words);

    words[pg_encoding_verifymbstr(GetDatabaseEncoding(), words, (int) strlen(words))] = '\0';
    dismiss(engaged);
    if (!connected)
    {
        const char *role = quote_identifier(GetUserNameFromId(owner, false));

        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("could not start a worker as the queue's owner, %s", role),
                errdetail("%s", *words != '\0' ? words : "See the server log."),
                errhint("The owner must be able to connect: ALTER ROLE %s LOGIN, and GRANT CONNECT "
                        "on this database to it.",
                        role));
    }
    task->outcome.failed = true;
    task->outcome.failure = (Failure){
        .error_class = CLASS_CRASH,
        .message = psprintf("the worker died%s%s", *words != '\0' ? ": " : "", words),
    };
}

static void
ask_worker(ErrandTask *task)
{
    StringInfoData message;
    Size length;
    void *data;

    if (engaged == NULL)
        engage(task->intent.step->queue->owner);
    initStringInfo(&message);
    errand_write_request(&message, task);

    bool answered =
        shm_mq_send(engaged->requests, message.len, message.data, false, true) == SHM_MQ_SUCCESS &&
        shm_mq_receive(engaged->replies, &length, &data, false) == SHM_MQ_SUCCESS;

    pfree(message.data);
    if (!answered)
    {
        report_death(task);
        return;
    }
    errand_read_reply(&(StringInfoData){.data = data, .len = (int) length}, task);
    if (task->verb != ERRAND_TRY)
    {
        pg_atomic_write_u32(&engaged->shared->state, ERRAND_IDLE);
        engaged = NULL;
    }
}

static void
carry_out(void *task)
{
    errand_carry_out(task);
}

static void
ask(void *arg)
{
    ErrandTask *task = arg;

    if (inline_was_used())
        inline_as_owner(task->intent.step->queue, carry_out, task);
    else
        ask_worker(task);
}

static void
rehearse_inline(void (*script)(void *), void *arg)
{
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    int level = GetCurrentTransactionNestLevel();
    ErrorData *volatile error = NULL;

    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(context);
    PG_TRY();
    {
        errand_limit_transaction();
        script(arg);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        error = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();
    while (GetCurrentTransactionNestLevel() > level)
        RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = owner;
    if (error != NULL)
        ReThrowError(error);
}

void
errand_rehearse(void (*script)(void *), void *arg)
{
    if (inline_was_used())
    {
        rehearse_inline(script, arg);
        return;
    }
    PG_TRY();
    {
        script(arg);
        if (engaged != NULL)
            ask_worker(&(ErrandTask){.verb = ERRAND_ROLL_BACK});
    }
    PG_FINALLY();
    {
        dismiss(engaged); /* only after an error, which may have cut a message short */
    }
    PG_END_TRY();
}

Jsonb *
errand_try(const Intent *intent, Outcome *outcome)
{
    ErrandTask task = {.verb = ERRAND_TRY, .intent = *intent};

    ask(&task);
    *outcome = task.outcome;
    return task.writes;
}

void
errand_probe(const Intent *intent, Outcome *outcome)
{
    ErrandTask task = {.verb = ERRAND_PROBE, .intent = *intent};

    if (inline_was_used() && intent->step->targets[ACTION_PROBE].url != NULL)
    {
        task.outcome.failed = true;
        task.outcome.failure =
            (Failure){.error_class = CLASS_PRECONDITION,
                      .message = "a transaction that has called dlq_run does not use the network"};
    }
    else
        errand_rehearse(ask, &task);
    *outcome = task.outcome;
}
