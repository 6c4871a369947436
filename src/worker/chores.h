/* The dispatcher's timed work. */
#ifndef DLQ_WORKER_CHORES_H
#define DLQ_WORKER_CHORES_H

#include "datatype/timestamp.h"

/* Run the chores that are due, each in a transaction of its own. True if any ran. */
extern bool chores_run_due(TimestampTz now);

#endif
