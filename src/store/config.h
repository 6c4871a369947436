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

/* Like config_queue, but the queue cannot be dropped until this transaction ends. */
extern const Queue *config_pin_queue(const char *name);

/* Call after writing any configuration table. */
extern void config_changed(void);

#endif
