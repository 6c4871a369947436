/*
 * Where a track's live rows may be, so that a claim never wades through dead ones. A cursor may
 * point too early, which costs time; never too late, which would strand a job.
 */
#ifndef DLQ_SHMEM_CURSOR_H
#define DLQ_SHMEM_CURSOR_H

#include "base/job.h"

#define CURSOR_MARKS 8

/* No row of this priority sorts before (due_at, enqueued_at). */
typedef struct Mark
{
    int32 priority;
    bool open; /* it also stands for all lower priorities, from their start */
    TimestampTz due_at;
    TimestampTz enqueued_at;
    TimestampTz wake_at; /* the earliest that any row it stands for is due */
} Mark;

/* Marks by falling priority. Only the last can be open. */
typedef struct Cursor
{
    int count;
    Mark marks[CURSOR_MARKS];
} Cursor;

static inline Mark
mark_of_job(const Job *job)
{
    return (Mark){job->priority, false, job->due_at, job->enqueued_at, job->due_at};
}

/* All of this priority and those below it. */
static inline Mark
mark_from_priority(int32 priority)
{
    return (Mark){priority, true, DT_NOBEGIN, DT_NOBEGIN, DT_NOBEGIN};
}

extern void cursor_add(Cursor *cursor, const Mark *mark);
extern void cursor_merge(Cursor *cursor, const Cursor *other);
extern TimestampTz cursor_wake_time(const Cursor *cursor); /* DT_NOEND if it is empty */

#endif
