/*
 * Queue definitions, cached in each process. Lookups give NULL for no such thing. What they
 * return stays valid until the transaction ends, even if the definition changes meanwhile.
 */
#ifndef DLQ_STORE_CONFIG_H
#define DLQ_STORE_CONFIG_H

#include "base/definition.h"

extern const Queue *config_queue(const char *name);
extern const Queue *config_queue_by_id(int32 queue_id);
extern const Step *config_step(int32 step_id); /* dropped ones too */
extern List *config_all_queues(void);

/* A row of dlq.power. */
typedef struct Grant
{
    Oid role; /* InvalidOid for PUBLIC */
    char *power;
} Grant;

/* What is granted on a queue or, for 0, on all. Read afresh, into the current memory context. */
extern List *config_grants(int32 queue_id);

/* Like config_queue, but the queue cannot be dropped until this transaction ends. */
extern const Queue *config_pin_queue(const char *name);

/* For the dispatcher, which must not wait. False while a transaction holds pins off. */
extern bool config_try_pin(const Queue *queue);

/* Wait for the transactions that have pinned the queue, and hold off new ones until this ends. */
extern void config_exclude_pins(const Queue *queue);

/* One transaction at a time defines a name, in any letter case. Producers are not held up. */
extern void config_lock_name(const char *name);

/* Differs once anything read from the configuration tables may be out of date. Never 0. */
extern uint64 config_epoch(void);

/* Call after writing any configuration table. */
extern void config_changed(void);

#endif
