/* Who may do what. */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "api/rights.h"
#include "policy/ascii.h"
#include "store/config.h"
#include "store/query.h"
#include "store/version.h"

#define CACHED_ANSWERS 2048

/* A bit for each Power. */
typedef uint32 Powers;

#define ALL_POWERS ((1U << POWER_COUNT) - 1)
#define DATABASE_OWNER_POWERS (1U << POWER_DEFINE | 1U << POWER_ONCE)

/* What the application needs, and may go on using while the tables await an upgrade. */
#define VERSIONLESS_POWERS                                                                         \
    (1U << POWER_ENQUEUE | 1U << POWER_ONCE | 1U << POWER_WORK | 1U << POWER_READ)

/* In the place of a queue's id. */
#define ON_ALL_QUEUES 0
#define ON_ANY_QUEUE (-1)

typedef struct Answer
{
    uint64 epoch;
    Oid role;
    int32 queue_id;
    Powers powers;
} Answer;

const char *const power_names[POWER_COUNT] = {"define", "enqueue", "once",     "work",
                                              "read",   "reveal",  "erase",    "correct",
                                              "replay", "approve", "emergency"};

static Answer answers[CACHED_ANSWERS];
static uint64 role_changes;

static Powers powers_on(int32 queue_id);

static void
on_role_change(Datum argument, int cache, uint32 hash)
{
    role_changes++;
}

static void
watch_roles(void)
{
    if (role_changes > 0)
        return;
    CacheRegisterSyscacheCallback(AUTHOID, on_role_change, 0);
    CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_role_change, 0);
    CacheRegisterSyscacheCallback(DATABASEOID, on_role_change, 0);
    role_changes = 1;
}

static Powers
granted(int32 queue_id)
{
    List *grants = config_grants(queue_id);
    Powers powers = 0;
    ListCell *cell;

    foreach (cell, grants)
    {
        const Grant *grant = lfirst(cell);

        if (OidIsValid(grant->role) && !has_privs_of_role(GetUserId(), grant->role))
            continue;
        for (int power = 0; power < POWER_COUNT; power++)
            if (strcmp(grant->power, power_names[power]) == 0)
                powers |= 1U << power;
    }
    return powers;
}

static Powers
powers_on_any_queue(void)
{
    List *queues = config_all_queues();
    Powers powers = 0;
    ListCell *cell;

    foreach (cell, queues)
        powers |= powers_on(((const Queue *) lfirst(cell))->id);
    return powers;
}

static Powers
work_out(int32 queue_id)
{
    if (superuser())
        return ALL_POWERS;
    if (queue_id == ON_ANY_QUEUE)
        return powers_on_any_queue();
    if (queue_id == ON_ALL_QUEUES)
        return granted(queue_id) |
               (has_privs_of_role(GetUserId(), ROLE_PG_DATABASE_OWNER) ? DATABASE_OWNER_POWERS : 0);

    const Queue *queue = config_queue_by_id(queue_id);
    if (queue != NULL && has_privs_of_role(GetUserId(), queue->owner))
        return ALL_POWERS;
    return granted(queue_id) | powers_on(ON_ALL_QUEUES);
}

static Powers
powers_on(int32 queue_id)
{
    Answer *answer = &answers[(uint32) queue_id % CACHED_ANSWERS];
    Oid role = GetUserId();

    watch_roles();

    /* Both only grow. Taken first, so that a change during the work spoils its answer. */
    uint64 epoch = config_epoch() + role_changes;

    if (answer->epoch != epoch || answer->role != role || answer->queue_id != queue_id)
    {
        Powers powers = work_out(queue_id);

        *answer = (Answer){epoch, role, queue_id, powers};
    }
    return answer->powers;
}

bool
rights_has_by_id(int32 queue_id, Power power)
{
    return (powers_on(Max(queue_id, ON_ALL_QUEUES)) & 1U << power) != 0;
}

bool
rights_has(const Queue *queue, Power power)
{
    if (rights_has_by_id(queue != NULL ? queue->id : ON_ALL_QUEUES, power))
        return true;

    /* dlq_once knows no queues, so that power counts wherever it is held. */
    return power == POWER_ONCE && (powers_on(ON_ANY_QUEUE) & 1U << power) != 0;
}

void
rights_require(const Queue *queue, Power power)
{
    if ((VERSIONLESS_POWERS & 1U << power) == 0)
        version_require();
    if (likely(rights_has(queue, power)))
        return;

    const char *role = GetUserNameFromId(GetUserId(), false);
    const char *name = power_names[power];

    if (queue == NULL)
        refuse(ERRCODE_INSUFFICIENT_PRIVILEGE,
               psprintf("A superuser can run SELECT dlq_grant(%s, '{%s}').",
                        quote_literal_cstr(role), name),
               "permission denied: role \"%s\" lacks the power \"%s\" in this database", role,
               name);
    refuse(ERRCODE_INSUFFICIENT_PRIVILEGE,
           psprintf("The queue's owner can run SELECT dlq_grant(%s, '{%s}', queue => %s).",
                    quote_literal_cstr(role), name, quote_literal_cstr(queue->name)),
           "permission denied: role \"%s\" lacks the power \"%s\" on queue \"%s\"", role, name,
           queue->name);
}

const Queue *
rights_similar_queue(const char *name)
{
    Rows rows = query("SELECT queue_id FROM dlq.queue "
                      "WHERE lower(name COLLATE \"C\") = lower($1 COLLATE \"C\")",
                      "s", ascii_trim(name));

    return rows.count > 0 ? config_queue_by_id(rows_int32(&rows, 0, 0)) : NULL;
}

static const Queue *
checked(const Queue *queue, const char *name, Power power)
{
    if (likely(queue != NULL))
    {
        rights_require(queue, power);
        return queue;
    }

    const Queue *similar = rights_similar_queue(name);
    const char *hint = "Create it with dlq_define_queue, or look for its name in dlq.queues.";

    if (similar != NULL && powers_on(similar->id) != 0)
        hint =
            psprintf("Letter case and spaces count: write %s.", quote_literal_cstr(similar->name));
    refuse(ERRCODE_UNDEFINED_OBJECT, hint, "queue \"%.*s\" does not exist",
           pg_mbcliplen(name, (int) strlen(name), 2 * MAX_NAME_BYTES), name);
}

const Queue *
rights_queue(const char *name, Power power)
{
    return checked(config_queue(name), name, power);
}

const Queue *
rights_pinned_queue(const char *name, Power power)
{
    return checked(config_pin_queue(name), name, power);
}
