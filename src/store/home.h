/*
 * Telling a database from its copies. Each queue records its home: the installation, database and
 * WAL history that its jobs are up to date in. Rows that turn up elsewhere may be behind.
 */
#ifndef DLQ_STORE_HOME_H
#define DLQ_STORE_HOME_H

#include "utils/jsonb.h"

typedef enum Whereabouts
{
    AT_HOME,          /* also after a crash, after pg_upgrade, and on a standby */
    AWAY_FAILED_OVER, /* promoted, recovered to a point in time, or started from a base backup */
    AWAY_COPIED       /* restored from a dump, cloned or subscribed; the original may still run */
} Whereabouts;

/* A value for dlq.queue.home. */
extern Jsonb *home_here(void);

/* Stands for home_here() in dlq.outbox.sound_in. Never 0. */
extern int64 home_stamp(void);

extern Whereabouts home_compare(Jsonb *home);

/* Logical replication brings rows, and leaves the sequences that numbered them behind. */
extern void home_advance_sequences(void);

#endif
