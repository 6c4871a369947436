/* The running workers, the work that waits for one, and how each finds its next piece. */
#ifndef DLQ_SHMEM_REGISTRY_H
#define DLQ_SHMEM_REGISTRY_H

#include "shmem/wakeup.h"

#define MAX_WORKERS 128

typedef struct Worker
{
    Oid database; /* invalid in a free slot */
    Oid owner;    /* invalid for a dispatcher */
    uint32 serial;
    int pid;
    bool ready; /* it has connected, and can work */
    bool idle;
    bool in_calls;  /* a dispatcher with HTTP calls in flight */
    bool urgent;    /* it is in a statement's way, and must not finish those */
    int32 queue_id; /* that a runner is working on */
    TimestampTz started_at;
    TimestampTz dismissed_at; /* when it was asked to leave; 0 if not */
} Worker;

/* Work that is due, for a dispatcher or for one owner's runners. */
typedef struct Demand
{
    Oid database;
    Oid owner;
    TimestampTz since; /* when it was last served, or fell due if that is later */
    TimestampTz due;
} Demand;

typedef struct Survey
{
    List *demands;
    TimestampTz next_due; /* of all that is not due yet */
    int worker_count;
    Worker workers[MAX_WORKERS]; /* by slot */
} Survey;

extern void registry_install(void);
extern int registry_worker_limit(void);
extern int registry_runner_limit(void);

/* For the launcher. */
extern void registry_launcher_attach(void);
extern bool registry_visit_is_due(TimestampTz now);
extern void registry_visit(List *databases, TimestampTz now); /* all there are */
extern void registry_survey(TimestampTz now, Survey *survey);
extern void registry_launcher_sleeps(TimestampTz until, TimestampTz starved_since);
extern int registry_reserve(const Demand *demand, TimestampTz now, uint32 *serial); /* or -1 */
extern void registry_abandon(int slot, uint32 serial); /* if its worker never attached */
extern void registry_dismiss(int slot, TimestampTz now);

/* For workers. Attaching fails if the launcher has given up on this start. */
extern bool registry_attach(int slot, uint32 serial, Worker *worker);
extern void registry_set_ready(void);
extern void registry_set_in_calls(bool in_calls);
extern Worker registry_self(void);

/* It had no dlq at that generation of its definitions. */
extern void registry_forget_database(Oid oid, uint32 generation);

/* The due track that was served longest ago. With none, 0: sleep until *wake_at or a wake-up. */
extern int32 registry_next_track(TimestampTz now, TimestampTz *wake_at);

/* Is the chore due? Then it is the caller's to run, and to end with the next time for it. */
extern bool registry_take_chore(Chore chore, TimestampTz now);
extern void registry_end_chore(Chore chore, TimestampTz next);

/* Keep a database free of workers, for a statement that they would block. Returns their pids. */
extern void registry_hold(Oid oid, int change);
extern List *registry_evict(Oid database, bool urgent);
extern void registry_drop_database(Oid oid); /* it is gone, with all holds on it */

/* Have an owner's runners, or with none given all runners, connect afresh. */
extern void registry_evict_owner(Oid owner);

#endif
