/* Writing rows and their index entries. */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"

#include "base/compat.h"
#include "store/table_cache.h"

static Relation
open_to_write(Table *table)
{
    /* The executor would have made these checks. */
    PreventCommandIfReadOnly("a dlq function that writes");
    PreventCommandIfParallelMode("a dlq function that writes");
    return table_cache_open(table, RowExclusiveLock);
}

/* Index the row in the slot. False if check is partial and the key may be taken. */
static bool
index_row(TableCache *cache, CachedIndex *cached, Relation relation, TupleTableSlot *slot,
          IndexUniqueCheck check)
{
    ExprContext *context = GetPerTupleExprContext(cache->estate);
    Datum values[INDEX_MAX_KEYS];
    bool nulls[INDEX_MAX_KEYS];

    ResetExprContext(context);
    context->ecxt_scantuple = slot;
    if (!cached->info->ii_ReadyForInserts || !ExecQual(cached->predicate, context))
        return true;

    Relation index = handle_open(&cached->handle, RowExclusiveLock);
    FormIndexDatum(cached->info, slot, cache->estate, values, nulls);

    /* Other kinds of index keep state in their IndexInfo that must not outlive a statement. */
    IndexInfo *info = cached->info->ii_Am == BTREE_AM_OID ? cached->info : BuildIndexInfo(index);
    bool unique = index_insert(index, values, nulls, &slot->tts_tid, relation,
                               info->ii_Unique ? check : UNIQUE_CHECK_NO, false, info);

    if (info != cached->info)
        compat_index_insert_cleanup(index, info);
    return unique || !info->ii_Unique || check != UNIQUE_CHECK_PARTIAL;
}

/* For the row last formed. */
static bool
index_everywhere(TableCache *cache, Relation relation, ItemPointer tid, IndexUniqueCheck check)
{
    bool unique = true;

    cache->slot->tts_tid = *tid;
    for (int i = 0; i < cache->index_count; i++)
        unique &= index_row(cache, &cache->indexes[i], relation, cache->slot, check);
    return unique;
}

static void
note_written(void *row, HeapTuple tuple)
{
    ((RowId *) row)->tid = tuple->t_self;
    heap_freetuple(tuple);
}

void
table_insert(Table *table, void *row)
{
    Relation relation = open_to_write(table);
    HeapTuple tuple = row_to_tuple(table->cache, row);

    heap_insert(relation, tuple, GetCurrentCommandId(true), 0, NULL);
    index_everywhere(table->cache, relation, &tuple->t_self, UNIQUE_CHECK_YES);
    note_written(row, tuple);
}

void
table_insert_many(Table *table, void *rows, int count)
{
    Relation relation = open_to_write(table);
    TableCache *cache = table->cache;
    TupleTableSlot **slots = palloc(count * sizeof(TupleTableSlot *));

    for (int i = 0; i < count; i++)
    {
        slots[i] = MakeSingleTupleTableSlot(cache->slot->tts_tupleDescriptor, &TTSOpsHeapTuple);
        ExecStoreHeapTuple(row_to_tuple(cache, (char *) rows + i * table->row_size), slots[i],
                           true);
    }
    heap_multi_insert(relation, slots, count, GetCurrentCommandId(true), 0, NULL);
    for (int j = 0; j < cache->index_count; j++)
        for (int i = 0; i < count; i++)
            index_row(cache, &cache->indexes[j], relation, slots[i], UNIQUE_CHECK_YES);
    for (int i = 0; i < count; i++)
    {
        ((RowId *) ((char *) rows + i * table->row_size))->tid = slots[i]->tts_tid;
        ExecDropSingleTupleTableSlot(slots[i]);
    }
}

/* As INSERT ... ON CONFLICT does it: the loser takes its row back, with no subtransaction. */
bool
table_insert_new(Table *table, void *row)
{
    Relation relation = open_to_write(table);
    HeapTuple tuple = row_to_tuple(table->cache, row);
    TransactionId xid = GetCurrentTransactionId();
    uint32 token = SpeculativeInsertionLockAcquire(xid);

    HeapTupleHeaderSetSpeculativeToken(tuple->t_data, token);
    heap_insert(relation, tuple, GetCurrentCommandId(true), HEAP_INSERT_SPECULATIVE, NULL);

    bool inserted = index_everywhere(table->cache, relation, &tuple->t_self, UNIQUE_CHECK_PARTIAL);
    if (inserted)
        heap_finish_speculative(relation, &tuple->t_self);
    else
        heap_abort_speculative(relation, &tuple->t_self);
    SpeculativeInsertionLockRelease(xid);
    note_written(row, tuple);
    return inserted;
}

/* A row that this transaction wrote can only be changed by a later command. */
static CommandId
next_command(void)
{
    CommandCounterIncrement();
    return GetCurrentCommandId(true);
}

Found
table_lock_at(Relation relation, ItemPointer tid, bool wait)
{
    HeapTupleData tuple = {.t_self = *tid};
    TM_FailureData failure;
    Buffer buffer;

    PreventCommandIfReadOnly("a dlq function that writes");
    TM_Result result =
        heap_lock_tuple(relation, &tuple, next_command(), LockTupleExclusive,
                        wait ? LockWaitBlock : LockWaitSkip, false, &buffer, &failure);
    ReleaseBuffer(buffer);
    return result == TM_Ok ? FOUND_ROW : result == TM_WouldBlock ? FOUND_BUSY : FOUND_NOTHING;
}

/* With no new row, delete. */
static TM_Result
replace(Table *table, Relation relation, ItemPointerData tid, void *row, bool wait)
{
    TM_FailureData failure;

    if (row == NULL)
        return heap_delete(relation, &tid, next_command(), InvalidSnapshot, wait, &failure, false);

    CommandId command = next_command();
    TableCache *cache = table->cache;
    HeapTuple tuple = row_to_tuple(cache, row);
    TM_Result result = compat_heap_update(relation, &tid, tuple, command, wait, &failure);

    if (result != TM_Ok)
        return result;
    if (!HeapTupleIsHeapOnly(tuple))
        index_everywhere(cache, relation, &tuple->t_self, UNIQUE_CHECK_NO);
    note_written(row, tuple);
    return TM_Ok;
}

static bool
try_replace(Table *table, ItemPointerData tid, void *row)
{
    Relation relation = open_to_write(table);
    TM_Result result = replace(table, relation, tid, row, false);

    /* The heap reports this transaction's own lock as being in the way, too. */
    if (result == TM_BeingModified && table_lock_at(relation, &tid, false) == FOUND_ROW)
        result = replace(table, relation, tid, row, true);
    return result == TM_Ok;
}

static void
replace_own(Table *table, ItemPointerData tid, void *row)
{
    Relation relation = open_to_write(table);

    if (replace(table, relation, tid, row, true) != TM_Ok)
        refuse(ERRCODE_T_R_SERIALIZATION_FAILURE, "Try again.",
               "a row of dlq.%s changed while it was being worked on", table->name);
}

bool
table_try_update(Table *table, void *row)
{
    return try_replace(table, ((RowId *) row)->tid, row);
}

bool
table_try_delete(Table *table, const RowId *row)
{
    return try_replace(table, row->tid, NULL);
}

void
table_update(Table *table, void *row)
{
    replace_own(table, ((RowId *) row)->tid, row);
}

void
table_delete(Table *table, const RowId *row)
{
    replace_own(table, row->tid, NULL);
}
