/* Reading and locking rows. */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "store/table_cache.h"

struct RowScan
{
    Table *table;
    TableCache *cache;
    Relation relation;
    IndexScanDesc by_index;
    TableScanDesc by_block;
    TupleTableSlot *slot;
    ScanDirection direction;
    Snapshot snapshot;
    SnapshotData dirty;
};

/*
 * Only an MVCC snapshot takes predicate locks, which would make serializable callers conflict
 * over dlq's tables. So it is used only where asked for.
 */
static RowScan *
scan_open(Table *table, Access access)
{
    RowScan *scan = palloc0(sizeof(RowScan));

    scan->table = table;
    scan->relation = table_cache_open(table, AccessShareLock);
    /* A scan may outlast the handle. */
    RelationIncrementReferenceCount(scan->relation);
    scan->cache = table->cache;
    scan->slot =
        MakeSingleTupleTableSlot(scan->cache->slot->tts_tupleDescriptor, &TTSOpsBufferHeapTuple);
    scan->direction = ForwardScanDirection;
    InitDirtySnapshot(scan->dirty);
    scan->snapshot = access == ACCESS_DIRTY ? &scan->dirty : SnapshotSelf;
    if (access == ACCESS_SNAPSHOT)
    {
        CommandCounterIncrement();
        scan->snapshot = RegisterSnapshot(GetLatestSnapshot());
    }
    return scan;
}

static void
scan_index(RowScan *scan, Handle *handle, ScanKey keys, int key_count)
{
    Relation index = handle_open(handle, AccessShareLock);

    scan->by_index = compat_index_beginscan(scan->relation, index, scan->snapshot, key_count);
    index_rescan(scan->by_index, keys, key_count, NULL, 0);
}

RowScan *
table_scan(Table *table, ScanKey keys, int key_count, Access access)
{
    RowScan *scan = scan_open(table, access);

    scan_index(scan, scan->cache->scan_index, keys, key_count);
    return scan;
}

static RowScan *
scan_primary_key(Table *table, const Datum *key, bool whole, Access access)
{
    RowScan *scan = scan_open(table, access);
    int count = whole ? scan->cache->key_count : 1;
    ScanKeyData keys[MAX_KEY_COLUMNS];

    for (int i = 0; i < count; i++)
    {
        keys[i] = scan->cache->keys[i];
        keys[i].sk_argument = key[i];
    }
    scan_index(scan, scan->cache->primary_key, keys, count);
    return scan;
}

RowScan *
table_scan_prefix(Table *table, Datum first, Access access)
{
    return scan_primary_key(table, &first, false, access);
}

RowScan *
table_scan_blocks(Table *table, BlockNumber first, BlockNumber count)
{
    RowScan *scan = scan_open(table, ACCESS_READ);
    BlockNumber blocks = RelationGetNumberOfBlocks(scan->relation);

    if (first >= blocks || count == 0)
        return scan;
    scan->by_block = table_beginscan_strat(scan->relation, scan->snapshot, 0, NULL, true, false);
    heap_setscanlimits(scan->by_block, first, Min(count, blocks - first));
    return scan;
}

BlockNumber
table_block_count(Table *table)
{
    return RelationGetNumberOfBlocks(table_cache_open(table, AccessShareLock));
}

void
scan_backward(RowScan *scan)
{
    scan->direction = BackwardScanDirection;
}

bool
scan_next(RowScan *scan, void *row)
{
    CHECK_FOR_INTERRUPTS();
    if (scan->by_index != NULL
            ? !index_getnext_slot(scan->by_index, scan->direction, scan->slot)
            : scan->by_block == NULL ||
                  !table_scan_getnextslot(scan->by_block, scan->direction, scan->slot))
        return false;
    row_from_tuple(scan->table, scan->cache, ExecFetchSlotHeapTuple(scan->slot, false, NULL), row);
    ((RowId *) row)->writer =
        TransactionIdIsValid(scan->dirty.xmin) ? scan->dirty.xmin : scan->dirty.xmax;
    return true;
}

void
scan_end(RowScan *scan)
{
    ExecDropSingleTupleTableSlot(scan->slot);
    if (scan->by_index != NULL)
        index_endscan(scan->by_index);
    if (scan->by_block != NULL)
        table_endscan(scan->by_block);
    if (IsMVCCSnapshot(scan->snapshot))
        UnregisterSnapshot(scan->snapshot);
    RelationDecrementReferenceCount(scan->relation);
    pfree(scan);
}

static bool
find(Table *table, const Datum *key, Access access, void *row)
{
    for (;;)
    {
        RowScan *scan = scan_primary_key(table, key, true, access);

        /* A key's entries are in physical order, and its newest version is mostly the last. */
        if (table->churns)
            scan_backward(scan);

        bool found = scan_next(scan, row);
        SnapshotData dirty = scan->dirty;

        scan_end(scan);
        if (!found || dirty.speculativeToken == 0)
            return found;
        /* Its writer is about to keep it or take it back. */
        SpeculativeInsertionWait(dirty.xmin, dirty.speculativeToken);
    }
}

static Found
lock_found(Table *table, ItemPointer tid, Access access)
{
    if (access != ACCESS_LOCK && access != ACCESS_TRY_LOCK)
        return FOUND_ROW;
    return table_lock_at(table_cache_open(table, RowShareLock), tid, access == ACCESS_LOCK);
}

Found
table_get(Table *table, const Datum *key, Access access, void *row)
{
    for (;;)
    {
        /* Without a snapshot, a scan can miss both versions of a row that is being updated. */
        if (!find(table, key, access, row) &&
            (access == ACCESS_DIRTY || !find(table, key, ACCESS_SNAPSHOT, row)))
            return FOUND_NOTHING;

        Found found = lock_found(table, &((RowId *) row)->tid, access);
        if (found != FOUND_NOTHING)
            return found;
    }
}

/* With no row to fill, only say whether the snapshot sees that version. */
static bool
fetch(Table *table, ItemPointer tid, Snapshot snapshot, void *row)
{
    Relation relation = table_cache_open(table, AccessShareLock);
    HeapTupleData tuple = {.t_self = *tid};
    Buffer buffer;
    bool visible = heap_fetch(relation, snapshot, &tuple, &buffer, false);

    if (visible && row != NULL)
        row_from_tuple(table, table->cache, &tuple, row);
    if (visible)
        ReleaseBuffer(buffer);
    return visible;
}

bool
table_peek_at(Table *table, ItemPointer tid, void *row)
{
    Relation relation = table_cache_open(table, AccessShareLock);
    TableCache *cache = table->cache;

    /* The table may have been rewritten or truncated, but not while this lock has been held. */
    if (cache->counted_in != handle_era || ItemPointerGetBlockNumber(tid) >= cache->blocks)
    {
        cache->blocks = RelationGetNumberOfBlocks(relation);
        cache->counted_in = handle_era;
    }
    return ItemPointerGetBlockNumber(tid) < cache->blocks && fetch(table, tid, SnapshotSelf, row);
}

Found
table_get_at(Table *table, ItemPointer tid, Access access, void *row)
{
    ItemPointerData at = *tid;

    return fetch(table, &at, SnapshotSelf, row) ? lock_found(table, &at, access) : FOUND_NOTHING;
}

Found
table_try_lock(Table *table, const RowId *row)
{
    ItemPointerData tid = row->tid;

    return lock_found(table, &tid, ACCESS_TRY_LOCK);
}

bool
table_transaction_sees(Table *table, const RowId *row)
{
    ItemPointerData tid = row->tid;

    CommandCounterIncrement();

    Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
    bool visible = fetch(table, &tid, snapshot, NULL);

    UnregisterSnapshot(snapshot);
    return visible;
}
