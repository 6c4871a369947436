/* New versions of an open case's payload, and new intents in its place. The case is locked. */
#ifndef DLQ_ENGINE_CORRECT_H
#define DLQ_ENGINE_CORRECT_H

#include "store/cases.h"

/* Returns the masked diff. If that is empty, no version is added. reason must be masked. */
extern Jsonb *correct_payload(Case *kase, const Queue *queue, Jsonb *payload, const char *reason);

/* The latest correction that still stands takes over, or else the original. */
extern void correct_withdraw(Case *kase, const Queue *queue);

/* Refuses a reissue that could repeat an effect, or whose key is taken. */
extern void correct_check_reissue(Case *kase, const Queue *queue, Jsonb *payload, const text *key);
extern pg_uuid_t correct_reissue(Case *kase, const Queue *queue, Jsonb *payload, text *key,
                                 const char *reason);

#endif
