/* Bringing a queue home to a database that may be behind what another server has sent. */
#ifndef DLQ_ENGINE_COPIES_H
#define DLQ_ENGINE_COPIES_H

#include "base/definition.h"

/* From _PG_init: dlq.lossless_failover. */
extern void copies_define_settings(void);

/* For dlq_resume. Unless lossless, what may have been sent becomes unknown. */
extern void copies_resume(const Queue *queue, bool lossless);

/* Does the same for every queue that has failed over. It waits for locked rows. */
extern TimestampTz copies_chore(TimestampTz now);

#endif
