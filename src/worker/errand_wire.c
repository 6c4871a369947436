/* An errand's messages. Both ends run the same library, so structs travel as they are. */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "base/compat.h"
#include "store/config.h"
#include "worker/errand_internal.h"

static void
put_bytes(StringInfo message, const void *data, Size length)
{
    pq_sendint32(message, length);
    if (length > 0)
        pq_sendbytes(message, data, (int) length);
}

static void
put_varlena(StringInfo message, const void *value)
{
    put_bytes(message, value, value != NULL ? VARSIZE_ANY(value) : 0);
}

static void
put_string(StringInfo message, const char *string)
{
    put_bytes(message, string, string != NULL ? strlen(string) + 1 : 0);
}

/* An aligned copy, or NULL. */
static void *
get_bytes(StringInfo message)
{
    int length = (int) pq_getmsgint(message, 4);

    return length > 0 ? memcpy(palloc(length), pq_getmsgbytes(message, length), length) : NULL;
}

void
errand_write_request(StringInfo message, const ErrandTask *task)
{
    const Intent *intent = &task->intent;

    pq_sendbyte(message, task->verb);
    if (task->verb == ERRAND_ROLL_BACK)
        return;
    pq_sendint32(message, intent->step->id);
    pq_sendint32(message, intent->step->revision);
    pq_sendbytes(message, (const char *) intent, sizeof(Intent));
    put_varlena(message, intent->payload);
    put_varlena(message, intent->headers);
    put_varlena(message, intent->key);
    put_varlena(message, intent->ordering_key);
    put_varlena(message, intent->results);
}

void
errand_read_request(StringInfo message, ErrandTask *task)
{
    Intent *intent = &task->intent;

    *task = (ErrandTask){.verb = (ErrandVerb) pq_getmsgbyte(message)};
    if (task->verb == ERRAND_ROLL_BACK)
        return;

    const Step *step = config_step((int32) pq_getmsgint(message, 4));
    int32 revision = (int32) pq_getmsgint(message, 4);

    pq_copymsgbytes(message, (char *) intent, sizeof(Intent));
    intent->step = step != NULL && step->revision == revision ? step : NULL;
    intent->payload = get_bytes(message);
    intent->headers = get_bytes(message);
    intent->key = get_bytes(message);
    intent->ordering_key = get_bytes(message);
    intent->results = get_bytes(message);
}

void
errand_write_reply(StringInfo message, const ErrandTask *task)
{
    const Failure *failure = &task->outcome.failure;

    pq_sendbytes(message, (const char *) &task->outcome, sizeof(Outcome));
    put_string(message, failure->code);
    put_string(message, failure->other_code);
    put_string(message, failure->message);
    put_string(message, failure->detail);
    put_string(message, failure->context);
    put_string(message, failure->destination);
    put_string(message, failure->version);
    put_varlena(message, task->outcome.result);
    put_varlena(message, task->writes);
}

void
errand_read_reply(StringInfo message, ErrandTask *task)
{
    Failure *failure = &task->outcome.failure;

    pq_copymsgbytes(message, (char *) &task->outcome, sizeof(Outcome));
    failure->code = get_bytes(message);
    failure->other_code = get_bytes(message);
    failure->message = get_bytes(message);
    failure->detail = get_bytes(message);
    failure->context = get_bytes(message);
    failure->destination = get_bytes(message);
    failure->version = get_bytes(message);
    task->outcome.result = get_bytes(message);
    task->writes = get_bytes(message);
}
