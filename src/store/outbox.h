/* Live and completed jobs. Every change here keeps the cursors in shared memory right. */
#ifndef DLQ_STORE_OUTBOX_H
#define DLQ_STORE_OUTBOX_H

#include "shmem/tracks.h"
#include "store/table.h"

extern Table outbox_table;
extern Table completed_table;

/* While set, it is told of each job that is written with a due time. */
extern void (*outbox_listener)(const Job *job);

extern Found outbox_get(const pg_uuid_t *job_id, Access access, Job *job);
extern void outbox_insert(Job *job);
extern void outbox_insert_many(Job *jobs, int count);

/* For a job that this transaction has locked or taken. */
extern void outbox_save(Job *job);
extern void outbox_remove(Job *job);

/* Lock a job that a scan gave, or with remove, delete it at once. False if it is not to be had. */
extern bool outbox_take(Job *job, bool remove);

/* The same removal, for a job that was read by its id. False if it is to be locked instead. */
extern bool outbox_try_remove(Job *job);

/* Save a change to a job that was only read. False if another transaction got there first. */
extern bool outbox_try_save(Job *job);

/* A job that a scan gave, and that is left as it was, is found again after this transaction. */
extern void outbox_give_back(const Job *job);

/* Lets a queue that is held back by its concurrency go on after this transaction. */
extern void outbox_note_lease_ended(const Job *job);

/* Who works the track's jobs, by today's definitions. */
extern Route outbox_route(int32 track);

extern Found completed_get(const pg_uuid_t *job_id, Access access, Job *job);
extern void completed_insert(Job *job, const Queue *queue);

#endif
