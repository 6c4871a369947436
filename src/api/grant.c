/* dlq_grant and dlq_revoke. */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "api/args.h"
#include "api/define.h"
#include "api/rights.h"
#include "base/json.h"
#include "policy/ascii.h"
#include "store/audit.h"
#include "store/config.h"
#include "store/query.h"

#define POWERS_HINT                                                                                \
    "Write a list such as '{enqueue,read}', from define, enqueue, once, work, read, reveal, "      \
    "erase, correct, replay, approve, emergency and all."

PG_FUNCTION_INFO_V1(dlq_grant);
PG_FUNCTION_INFO_V1(dlq_revoke);

typedef struct Request
{
    Oid role; /* InvalidOid for PUBLIC */
    bool powers[POWER_COUNT];
    const Queue *queue; /* NULL for all */
    int32 queue_id;
} Request;

static void
add_power(Request *request, const char *typed)
{
    const char *name = ascii_trim(typed);
    bool known = false;

    for (int power = 0; power < POWER_COUNT; power++)
        if (pg_strcasecmp(name, power_names[power]) == 0 || pg_strcasecmp(name, "all") == 0)
            known = request->powers[power] = true;
    if (!known)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, POWERS_HINT, "unknown power \"%s\"", typed);
}

/* A power that was granted cannot be passed on: only owners give, and only what they own. */
static void
require_grantor(const Request *request)
{
    if (request->queue != NULL)
    {
        if (!has_privs_of_role(GetUserId(), request->queue->owner))
            refuse(ERRCODE_INSUFFICIENT_PRIVILEGE, "Run this as the queue's owner or a superuser.",
                   "permission denied: only the owner of queue \"%s\" grants and revokes on it",
                   request->queue->name);
        return;
    }

    bool owns_database = has_privs_of_role(GetUserId(), ROLE_PG_DATABASE_OWNER);
    for (int power = 0; power < POWER_COUNT && !superuser(); power++)
        if (request->powers[power] &&
            !(owns_database && (power == POWER_DEFINE || power == POWER_ONCE)))
            refuse(ERRCODE_INSUFFICIENT_PRIVILEGE,
                   "Name a queue that you own with queue =>, or run this as a superuser.",
                   "permission denied to grant or revoke \"%s\" on all queues", power_names[power]);
}

static Request
read_request(FunctionCallInfo fcinfo)
{
    Request request = {.role = define_role(args_required_string(fcinfo, 0, "role"), true)};
    ListCell *cell;

    args_require(fcinfo, 1, "powers");

    List *names = args_strings(fcinfo, 1, "powers");
    if (names == NIL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, POWERS_HINT, "powers cannot be empty");
    foreach (cell, names)
        add_power(&request, lfirst(cell));
    if (!PG_ARGISNULL(2))
    {
        request.queue = define_lock_queue(args_string(fcinfo, 2));
        request.queue_id = request.queue->id;
    }
    require_grantor(&request);
    PreventCommandIfReadOnly("a dlq definition");

    /* No queue has this name. */
    if (request.queue == NULL)
        config_lock_name("");
    return request;
}

static const char *
role_name(const Request *request)
{
    return OidIsValid(request->role) ? GetUserNameFromId(request->role, false) : "PUBLIC";
}

static void
finish(const char *action, const Request *request)
{
    JsonBuilder detail = {0};

    json_open_object(&detail, NULL);
    json_put_text(&detail, "role", role_name(request));
    json_open_array(&detail, "powers");
    for (int power = 0; power < POWER_COUNT; power++)
        if (request->powers[power])
            json_put_text(&detail, NULL, power_names[power]);
    json_close_array(&detail);
    json_close_object(&detail);
    config_changed();
    audit_write(action, request->queue, NULL, 0, NULL, json_finish(&detail));
}

Datum
dlq_grant(PG_FUNCTION_ARGS)
{
    Request request = read_request(fcinfo);

    for (int power = 0; power < POWER_COUNT; power++)
        if (request.powers[power])
            query("INSERT INTO dlq.power VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", "ios",
                  request.queue_id, request.role, power_names[power]);
    finish("grant", &request);
    PG_RETURN_VOID();
}

/* A revoke that leaves the role with the power must not pass for one that worked. */
static void
warn_if_kept(const Request *request, Power power)
{
    Rows rows = query("SELECT FROM (SELECT role FROM dlq.power "
                      "             WHERE power = $3 AND (queue_id IN (0, $1) OR $1 = 0) UNION ALL "
                      "             SELECT owner FROM dlq.queue WHERE $1 IN (0, queue_id)) holder "
                      "WHERE role = 0 OR pg_has_role(nullif($2, 0), role, 'USAGE') LIMIT 1",
                      "ios", request->queue_id, request->role, power_names[power]);

    if (rows.count > 0)
        ereport(WARNING,
                errmsg("role \"%s\" still has the power \"%s\"", role_name(request),
                       power_names[power]),
                errhint("It has it as an owner, through another role, or on all queues. "
                        "See dlq.grants."));
}

Datum
dlq_revoke(PG_FUNCTION_ARGS)
{
    Request request = read_request(fcinfo);

    for (int power = 0; power < POWER_COUNT; power++)
    {
        if (!request.powers[power])
            continue;
        query("DELETE FROM dlq.power WHERE $1 IN (0, queue_id) AND role = $2 AND power = $3", "ios",
              request.queue_id, request.role, power_names[power]);
        warn_if_kept(&request, power);
    }
    finish("revoke", &request);
    PG_RETURN_VOID();
}
