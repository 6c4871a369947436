/* Who may do what. The caller is the current user, and answers are cached. */
#ifndef DLQ_API_RIGHTS_H
#define DLQ_API_RIGHTS_H

#include "base/definition.h"

typedef enum Power
{
    POWER_DEFINE,
    POWER_ENQUEUE,
    POWER_ONCE,
    POWER_WORK,
    POWER_READ,
    POWER_REVEAL,
    POWER_ERASE,
    POWER_CORRECT,
    POWER_REPLAY,
    POWER_APPROVE,
    POWER_EMERGENCY
} Power;

#define POWER_COUNT 11

extern const char *const power_names[POWER_COUNT];

/* With no queue: does the caller have the power throughout this database? */
extern bool rights_has(const Queue *queue, Power power);
extern bool rights_has_by_id(int32 queue_id, Power power); /* 0 for no queue */

/* Raises 42501, with the dlq_grant to type. */
extern void rights_require(const Queue *queue, Power power);

/* Look up a queue and require the power on it. An unknown name raises 42704. */
extern const Queue *rights_queue(const char *name, Power power);

/* The same, and the queue cannot be dropped until this transaction ends. */
extern const Queue *rights_pinned_queue(const char *name, Power power);

/* The queue of this name, letter case and outer spaces aside, or NULL. No rights are checked. */
extern const Queue *rights_similar_queue(const char *name);

#endif
