/*
 * Which job a runner was in when it died. The transaction is gone by then, and after a crash so
 * is shared memory; so each runner keeps its job in a mapped file, which outlives both.
 */
#ifndef DLQ_SHMEM_CASUALTY_H
#define DLQ_SHMEM_CASUALTY_H

#include "utils/uuid.h"

typedef enum Blame
{
    BLAME_NONE,
    BLAME_SUSPICION, /* it was running, perhaps beside the real cause */
    BLAME_CRASH,     /* it was a suspect already, and no other suspect was running */
    BLAME_TIMEOUT    /* it ran past its timeout and would not be cancelled */
} Blame;

typedef struct Casualty
{
    Blame blame;
    Oid database;
    Oid owner;
    int32 track;
    bool leased;
    bool bystander; /* the postmaster stopped it, as another process had crashed */
    pg_uuid_t job_id;
} Casualty;

/* In the launcher: collect what the runners of the last crash left behind. */
extern void casualty_recover(void);

/* Has the server just come back from a crash in which a job was running? */
extern bool casualty_crash_is_recent(void);

/* In a runner. Entering and leaving cost a few stores. */
extern void casualty_attach(int slot, Oid owner);
extern void casualty_enter(const pg_uuid_t *job_id, int32 track, Blame blame);
extern void casualty_blame(Blame blame); /* safe in a signal handler */
extern void casualty_leave(void);

/* The next casualty of this runner's owner. It stays listed until it is forgotten. */
extern bool casualty_next(Casualty *casualty);
extern void casualty_forget(const Casualty *casualty);

#endif
