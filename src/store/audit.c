/* Writes the audit log. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "base/uuid.h"
#include "policy/mask.h"
#include "shmem/wakeup.h"
#include "store/audit.h"
#include "store/query.h"
#include "store/table.h"

typedef struct Audit
{
    RowId row;
    pg_uuid_t audit_id;
    TimestampTz at;
    int64 replay_id;
    pg_uuid_t job_id;
    int32 queue_id;
    const char *queue;
    const char *actor;
    const char *on_behalf_of;
    const char *action;
    const char *reason;
    Jsonb *detail;
} Audit;

static const Field audit_fields[] = {
    FIELD(Audit, audit_id, FIELD_UUID),   FIELD(Audit, at, FIELD_INT64),
    FIELD(Audit, replay_id, FIELD_INT64), FIELD(Audit, job_id, FIELD_UUID),
    FIELD(Audit, queue_id, FIELD_INT32),  FIELD(Audit, queue, FIELD_STRING),
    FIELD(Audit, actor, FIELD_STRING),    FIELD(Audit, on_behalf_of, FIELD_STRING),
    FIELD(Audit, action, FIELD_STRING),   FIELD(Audit, reason, FIELD_STRING),
    FIELD(Audit, detail, FIELD_VARLENA),  {0}};

static Table audit_table = {.name = "audit", .fields = audit_fields, .row_size = sizeof(Audit)};

static char *on_behalf_of;

static bool
check_actor(char **value, void **extra, GucSource source)
{
    if (strlen(*value) <= MAX_KEY_BYTES)
        return true;
    GUC_check_errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED);
    GUC_check_errmsg("dlq.actor is longer than %d bytes", MAX_KEY_BYTES);
    GUC_check_errhint("Give the person's user name or e-mail address.");
    return false;
}

void
audit_define_settings(void)
{
    DefineCustomStringVariable("dlq.actor", "The person on whose behalf this session acts.",
                               "The audit log records it beside the login role.", &on_behalf_of, "",
                               PGC_USERSET, 0, check_actor, NULL, NULL);
}

const char *
audit_actor(void)
{
    const char *name = GetUserNameFromId(GetSessionUserId(), true);
    return name != NULL ? name : psprintf("%u", GetSessionUserId());
}

void
audit_write(const char *action, const Queue *queue, const pg_uuid_t *job_id, int64 replay_id,
            const char *reason, Jsonb *detail)
{
    TimestampTz now = wakeup_tick(GetCurrentTimestamp());
    Audit audit = {
        .audit_id = uuid_at(now),
        .at = now,
        .replay_id = replay_id,
        .job_id = job_id != NULL ? *job_id : (pg_uuid_t){{0}},
        .queue_id = queue != NULL ? queue->id : 0,
        .queue = queue != NULL ? queue->name : NULL,
        .actor = audit_actor(),
        .on_behalf_of = on_behalf_of != NULL && *on_behalf_of != '\0' ? on_behalf_of : NULL,
        .action = action,
        .reason = mask_text(queue, NULL, reason),
        .detail = mask_json(queue, NULL, detail),
    };

    table_insert(&audit_table, &audit);
}

bool
audit_touched_by(const pg_uuid_t *job_id, const char *actor)
{
    return query("SELECT FROM dlq.audit WHERE job_id = $1 AND actor = $2 "
                 "AND action IN ('correct', 'withdraw_correction', 'set_effect') LIMIT 1",
                 "us", job_id, actor)
               .count > 0;
}
