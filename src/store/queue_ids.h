/* Sets of queues, as an integer[] parameter for query(): "x", INT4ARRAYOID, the set. */
#ifndef DLQ_STORE_QUEUE_IDS_H
#define DLQ_STORE_QUEUE_IDS_H

#include "catalog/pg_type_d.h"

#include "base/definition.h"

extern NullableDatum queue_ids_where(bool (*wanted)(const Queue *queue));

/* Those that chores look after. A copy's rows may still be arriving, so it waits for dlq_resume. */
extern NullableDatum queue_ids_at_home(void);

#endif
