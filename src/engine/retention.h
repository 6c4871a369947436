/* Removing what has been kept long enough. Live jobs, open cases and audit rows never are. */
#ifndef DLQ_ENGINE_RETENTION_H
#define DLQ_ENGINE_RETENTION_H

#include "shmem/wakeup.h"

/* What each of the chores CHORE_OLD_* does: ask retention_chore for a pass over its table. */
extern void retention_ask(Chore chore);

extern TimestampTz retention_chore(TimestampTz now);

#endif
