/* How far retention has got in each table. Dispatchers come and go, so it is kept here. */
#ifndef DLQ_SHMEM_PASSES_H
#define DLQ_SHMEM_PASSES_H

#include "storage/block.h"

#include "shmem/wakeup.h"

#define RETAINED_COUNT (CHORE_RETENTION - CHORE_OLD_JOBS)

typedef struct Pass
{
    bool wanted; /* one more, from the start */
    bool running;
    BlockNumber block; /* the next to read */
    BlockNumber blocks;
    TimestampTz next; /* when the rows seen so far need another pass */
    TimestampTz rests_until;
} Pass;

/* For this database's dispatcher, and one of the chores CHORE_OLD_*. */
extern Pass passes_get(Chore chore);
extern void passes_set(Chore chore, const Pass *pass);

#endif
