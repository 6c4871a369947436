/* The life of an HTTP call. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"

#include "call/http_internal.h"
#include "call/protect.h"

typedef struct Preparation
{
    HttpCall *call;
    const Intent *intent;
} Preparation;

static Size bytes_held;

ErrorData *
http_try(void (*work)(void *), void *arg)
{
    ErrorData *error = protect(work, arg, NULL);

    if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
        ReThrowError(error);
    return error;
}

static void
build(void *arg)
{
    Preparation *preparation = arg;
    http_build_request(preparation->call, preparation->intent);
}

static Failure
unbuilt_failure(const HttpCall *call, const ErrorData *error)
{
    ErrorClass error_class = CLASS_FORMAT;

    if (error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE)
        error_class = CLASS_AUTHORIZATION;
    else if (error->sqlerrcode == ERRCODE_OUT_OF_MEMORY)
        error_class = CLASS_QUOTA;
    return (Failure){
        .error_class = error_class,
        .code = pstrdup(unpack_sql_state(error->sqlerrcode)),
        .message = pstrdup(error->message),
        .detail = error->hint != NULL ? pstrdup(error->hint) : NULL,
        .destination = call->request.origin != NULL ? pstrdup(call->request.origin) : NULL,
    };
}

HttpCall *
http_prepare(const Intent *intent, void *tag, Failure *failure)
{
    http_transfer_init();

    /* Both belong to the caller's context for now, so that a cancel leaks nothing. */
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq HTTP call", 0, 2048, 8192);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "dlq HTTP request", ALLOCSET_DEFAULT_SIZES);
    HttpCall *call = MemoryContextAllocZero(memory, sizeof(HttpCall));

    call->memory = memory;
    call->tag = tag;

    MemoryContext caller = MemoryContextSwitchTo(scratch);
    ErrorData *error = http_try(build, &(Preparation){call, intent});
    MemoryContextSwitchTo(caller);

    if (error != NULL)
    {
        *failure = unbuilt_failure(call, error);
        MemoryContextDelete(memory);
        call = NULL;
    }
    else
    {
        MemoryContextSetParent(memory, TopMemoryContext);
        bytes_held += call->request.body_length;
    }
    MemoryContextDelete(scratch);
    return call;
}

void *
http_tag(const HttpCall *call)
{
    return call->tag;
}

void
http_free(HttpCall *call)
{
    http_transfer_drop(call);
    bytes_held -= call->request.body_length;
    http_body_free(&call->reply.body);
    MemoryContextDelete(call->memory);
}

Size
http_bytes_held(void)
{
    return bytes_held;
}

void
http_call(const Intent *intent, Outcome *outcome)
{
    *outcome = (Outcome){.failed = true};

    HttpCall *call = http_prepare(intent, NULL, &outcome->failure);
    if (call == NULL)
        return;

    PG_TRY();
    {
        http_start(call);
        while (call->stage == HTTP_RUNNING)
        {
            ResetLatch(MyLatch);
            CHECK_FOR_INTERRUPTS();
            http_wait(-1);
        }
        http_outcome(call, outcome);
    }
    PG_FINALLY();
    {
        http_free(call);
        SetLatch(MyLatch); /* we may have taken a wake-up that was the caller's */
    }
    PG_END_TRY();
}
