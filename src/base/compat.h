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

#if PG_VERSION_NUM >= 160000
#define compat_counted_table(status) ((status)->id)
#else
#define compat_counted_table(status) ((status)->t_id)
#endif

/* Later, a worker can be told to pass over the check. */
#define WORKERS_NEED_LOGIN (PG_VERSION_NUM < 170000)

#if PG_VERSION_NUM >= 160000
#define compat_owns_database(database, role) object_ownercheck(DatabaseRelationId, database, role)
#define compat_function_aclcheck(function, role, mode)                                             \
    object_aclcheck(ProcedureRelationId, function, role, mode)
#define compat_heap_update(relation, tid, tuple, command, wait, failure)                           \
    heap_update(relation, tid, tuple, command, InvalidSnapshot, wait, failure,                     \
                &(LockTupleMode){0}, &(TU_UpdateIndexes){0})
#else
#define compat_owns_database(database, role) pg_database_ownercheck(database, role)
#define compat_function_aclcheck(function, role, mode) pg_proc_aclcheck(function, role, mode)
#define compat_heap_update(relation, tid, tuple, command, wait, failure)                           \
    heap_update(relation, tid, tuple, command, InvalidSnapshot, wait, failure, &(LockTupleMode){0})
#endif

#if PG_VERSION_NUM >= 170000
#define compat_index_insert_cleanup(index, info) index_insert_cleanup(index, info)
#define COMPAT_BYPASS_LOGIN BGWORKER_BYPASS_ROLELOGINCHECK
#define IsBackgroundWorker AmBackgroundWorkerProcess()
#else
#define COMPAT_BYPASS_LOGIN 0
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
