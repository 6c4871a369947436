/* The audit log: definitions, grants and decisions. Rows are only ever added. */
#ifndef DLQ_STORE_AUDIT_H
#define DLQ_STORE_AUDIT_H

#include "utils/uuid.h"

#include "base/definition.h"

/* From _PG_init: dlq.actor. */
extern void audit_define_settings(void);

/* The login role's name, as session_user gives it: SET ROLE does not change it. */
extern const char *audit_actor(void);

/* All but action may be NULL or 0. reason and detail are masked here. */
extern void audit_write(const char *action, const Queue *queue, const pg_uuid_t *job_id,
                        int64 replay_id, const char *reason, Jsonb *detail);

/* Has this login role corrected the job, withdrawn a correction or set one of its effects? */
extern bool audit_touched_by(const pg_uuid_t *job_id, const char *actor);

#endif
