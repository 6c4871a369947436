/* The errand worker: answers one backend's requests until that hangs up, or falls silent. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "call/guard.h"
#include "call/watchdog.h"
#include "worker/errand_internal.h"

/* A session that idles in its transaction must not keep a worker slot. */
#define IDLE_MS 1000

static ErrandShared *shared;
static emit_log_hook_type next_log_hook;

PGDLLEXPORT void dlq_errand_main(Datum segment_handle);

static void
leave_last_words(ErrorData *error)
{
    if (error->elevel >= ERROR && error->message != NULL && shared->last_words[0] == '\0')
        strlcpy(shared->last_words, error->message, sizeof(shared->last_words));
    if (next_log_hook != NULL)
        next_log_hook(error);
}

static void
stop_last_words(dsm_segment *segment, Datum arg)
{
    emit_log_hook = next_log_hook;
}

static bool
receive(shm_mq_handle *requests, StringInfo message)
{
    for (;;)
    {
        Size length;
        void *data;
        shm_mq_result result = shm_mq_receive(requests, &length, &data, true);

        if (result == SHM_MQ_SUCCESS)
            *message = (StringInfoData){.data = data, .len = (int) length};
        if (result != SHM_MQ_WOULD_BLOCK)
            return result == SHM_MQ_SUCCESS;

        int events = WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, IDLE_MS,
                               PG_WAIT_EXTENSION);

        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
        if ((events & WL_TIMEOUT) != 0 && errand_leave_idle(shared, ERRAND_GONE))
            return false;
    }
}

static void
carry_out(ErrandTask *task)
{
    const Step *step = task->intent.step;

    if (step == NULL || step->queue->owner != shared->owner)
    {
        task->outcome.failed = true;
        task->outcome.failure = (Failure){
            .error_class = CLASS_CONTENTION,
            .message = "the step's definition has just changed, or the change is not committed"};
        return;
    }

    /* libcurl keeps an HTTP step's time. */
    bool watched = step->targets[task->intent.action].function != NULL;
    TimestampTz now = GetCurrentTimestamp();

    pgstat_report_activity(STATE_RUNNING,
                           psprintf("%s of %s.%s", task->verb == ERRAND_TRY ? "dry run" : "probe",
                                    step->queue->name, step->name));
    PushActiveSnapshot(GetTransactionSnapshot());
    if (watched)
        watchdog_arm(now, now + step->timeout);
    errand_carry_out(task);
    if (watched)
        watchdog_disarm();
    PopActiveSnapshot();
}

/* The transaction stays open between the steps of a dry run, and is never committed. */
static void
answer(StringInfo request, StringInfo reply)
{
    MemoryContext context = CurrentMemoryContext;
    ErrandTask task;

    if (!IsTransactionState())
    {
        SetCurrentStatementStartTimestamp();
        StartTransactionCommand();
        MemoryContextSwitchTo(context);
        errand_limit_transaction();
        if (guard_session_needs_cleaning())
            guard_clean_session();
    }
    errand_read_request(request, &task);
    if (task.verb != ERRAND_ROLL_BACK)
        carry_out(&task);
    errand_write_reply(reply, &task);
    if (task.verb != ERRAND_TRY)
    {
        AbortCurrentTransaction();
        pgstat_report_stat(false);
        pgstat_report_activity(STATE_IDLE, NULL);
    }
}

static void
serve(shm_mq_handle *requests, shm_mq_handle *replies)
{
    MemoryContext scratch =
        AllocSetContextCreate(TopMemoryContext, "dlq errand", ALLOCSET_DEFAULT_SIZES);
    StringInfoData request;
    StringInfoData reply;

    while (receive(requests, &request))
    {
        MemoryContextSwitchTo(scratch);
        initStringInfo(&reply);
        answer(&request, &reply);
        MemoryContextSwitchTo(TopMemoryContext);
        if (shm_mq_send(replies, reply.len, reply.data, false, true) != SHM_MQ_SUCCESS)
            return;
        if (!IsTransactionState())
            MemoryContextReset(scratch);
    }
}

void
dlq_errand_main(Datum segment_handle)
{
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();

    dsm_segment *segment = dsm_attach(DatumGetUInt32(segment_handle));

    if (segment == NULL)
        return; /* the caller has given up already */
    shared = dsm_segment_address(segment);
    shm_mq_set_receiver(errand_requests(shared), MyProc);
    shm_mq_set_sender(errand_replies(shared), MyProc);

    shm_mq_handle *requests = shm_mq_attach(errand_requests(shared), segment, NULL);
    shm_mq_handle *replies = shm_mq_attach(errand_replies(shared), segment, NULL);

    next_log_hook = emit_log_hook;
    emit_log_hook = leave_last_words;
    on_dsm_detach(segment, stop_last_words, 0);

    BackgroundWorkerInitializeConnectionByOid(shared->database, shared->owner, COMPAT_BYPASS_LOGIN);
    SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
    pgstat_report_appname("dlq errand");
    watchdog_install(NULL);
    shared->connected = true;
    serve(requests, replies);
}
