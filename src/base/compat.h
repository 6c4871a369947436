/* Every difference between PostgreSQL 15 to 18 that dlq meets. */
#ifndef DLQ_BASE_COMPAT_H
#define DLQ_BASE_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "dlq needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#else
#define member_can_set_role is_member_of_role
#endif

/* Later, a worker can be told to pass over the check. */
#define WORKERS_NEED_LOGIN (PG_VERSION_NUM < 170000)

#if PG_VERSION_NUM >= 160000
#define compat_heap_update(relation, tid, tuple, command, wait, failure)                           \
    heap_update(relation, tid, tuple, command, InvalidSnapshot, wait, failure,                     \
                &(LockTupleMode){0}, &(TU_UpdateIndexes){0})
#else
#define compat_heap_update(relation, tid, tuple, command, wait, failure)                           \
    heap_update(relation, tid, tuple, command, InvalidSnapshot, wait, failure, &(LockTupleMode){0})
#endif

#if PG_VERSION_NUM >= 170000
#define compat_index_insert_cleanup(index, info) index_insert_cleanup(index, info)
#else
#define compat_index_insert_cleanup(index, info) ((void) 0)
#endif

#if PG_VERSION_NUM >= 180000
#define compat_index_beginscan(table, index, snapshot, keys)                                       \
    index_beginscan(table, index, snapshot, NULL, keys, 0)
#else
#define compat_index_beginscan(table, index, snapshot, keys)                                       \
    index_beginscan(table, index, snapshot, keys, 0)
#endif

#endif
