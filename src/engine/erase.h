/* Wiping every copy of a job's data. */
#ifndef DLQ_ENGINE_ERASE_H
#define DLQ_ENGINE_ERASE_H

#include "engine/locate.h"

/* For a locked job that is not being replayed. A live one is cancelled, and an open case closed. */
extern void erase_job(Place place, Case *kase, const Queue *queue, const char *reason);

#endif
