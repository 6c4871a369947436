/* Telling people: in the server log, on the channel dlq_alerts, and as a job on alert_queue. */
#ifndef DLQ_ENGINE_ALERT_H
#define DLQ_ENGINE_ALERT_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

#include "base/definition.h"

/*
 * Only for chores. text and fields, an object or NULL, must be masked already. The alert is fields
 * with kind, queue, contact, database, at and text added; text gains the queue's contact. Gives
 * the id of its job, which is unset if there is none.
 */
extern pg_uuid_t alert_raise(const Queue *queue, const char *kind, const char *text, Jsonb *fields);

/* An alert about a cause, less its error. */
extern Jsonb *alert_without_error(Jsonb *alert);

/* False while alert_raise would wait for a transaction that is changing the alert queue. */
extern bool alert_is_possible(const Queue *queue);

/* Do alerts about this queue come back to it through alert_queue? Then they are not enqueued. */
extern bool alert_would_loop(const Queue *queue);

/* Raises the alerts for new signatures, recurrences and escalations. */
extern TimestampTz alert_chore(TimestampTz now);

#endif
