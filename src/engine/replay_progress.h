/* How a replay hears of its jobs. */
#ifndef DLQ_ENGINE_REPLAY_PROGRESS_H
#define DLQ_ENGINE_REPLAY_PROGRESS_H

#include "base/case.h"

/*
 * A replayed job has left the outbox, and its case is saved. Called inside batches and in the
 * dispatcher, so it must not wait for a lock.
 */
extern void replay_job_ended(const Case *kase, bool failed);

#endif
