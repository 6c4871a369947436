/* Reading the configuration tables, for the cache in config.c. */
#ifndef DLQ_STORE_CONFIG_READ_H
#define DLQ_STORE_CONFIG_READ_H

#include "store/config.h"

/* InvalidOid if there is no such table or index in schema dlq. */
extern Oid config_relation(const char *name);

/* Each reads one consistent state, into the current memory context. NULL or 0 for no such row. */
extern Queue *config_read_queue(int32 queue_id);
extern int32 config_read_queue_id(const char *name);
extern int32 config_read_queue_id_of_step(int32 step_id);
extern List *config_read_queue_ids(void); /* of int, ascending */
extern List *config_read_grants(int32 queue_id);

#endif
