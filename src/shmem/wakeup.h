/* Telling the workers about this transaction's changes, when it ends. */
#ifndef DLQ_SHMEM_WAKEUP_H
#define DLQ_SHMEM_WAKEUP_H

#include "shmem/tracks.h"

/* The dispatcher's timed work. All of it is due when the server starts. */
typedef enum Chore
{
    CHORE_COPIES, /* first, as the others pass over a queue that has failed over */
    CHORE_SWEEP,  /* find jobs that the cursors have missed */
    CHORE_BELLS,
    CHORE_REPLAYS,
    CHORE_SCHEDULES,
    CHORE_ALERTS,
    CHORE_OLD_JOBS, /* these five: a row of that table has been kept long enough */
    CHORE_OLD_KEYS,
    CHORE_OLD_VERSIONS,
    CHORE_OLD_CASES,
    CHORE_OLD_REPLAYS,
    CHORE_RETENTION /* go on with the passes that those have asked for */
} Chore;

#define CHORE_COUNT (CHORE_RETENTION + 1)

/* What this transaction owes one track. */
typedef struct Note
{
    int32 track;
    Route route;
    Cursor on_commit; /* rows that it wrote, or leaves as they were */
    Cursor on_abort;  /* rows that others were told to pass over */
    int reserved;
    bool frees_permit;
    SubTransactionId touched_in;
    struct Note *next;
} Note;

extern void wakeup_install(void);

extern Note *wakeup_note(int32 track, const Route *route);
extern const Note *wakeup_find_note(int32 track); /* NULL if the track is untouched */

/* COMMIT PREPARED runs no callback, so whatever it may have changed is looked up afresh. */
extern void wakeup_prepared_ended(void);

/* If this transaction commits, the chore runs at this time or sooner. Cheap to repeat. */
extern void wakeup_chore(Chore chore, TimestampTz at);

/* If it commits, every process drops its cached definitions, and tracks are routed again. */
extern void wakeup_config_changed(void);

extern bool wakeup_config_is_changing(void);

/* Grows after each such commit in this database. One atomic read. */
extern uint32 wakeup_config_generation(void);

/* A clock that never gives the same microsecond twice. */
extern TimestampTz wakeup_tick(TimestampTz now);

#endif
