/* What each process remembers about one of dlq's tables. Private to store/table*.c. */
#ifndef DLQ_STORE_TABLE_CACHE_H
#define DLQ_STORE_TABLE_CACHE_H

#include "access/htup.h"
#include "nodes/execnodes.h"
#include "utils/rel.h"

#include "store/table.h"

#define MAX_KEY_COLUMNS 2

typedef struct CachedColumn
{
    const Field *field; /* NULL for a dropped column */
    bool nullable;
} CachedColumn;

typedef struct CachedIndex
{
    Oid oid;
    IndexInfo *info;
    ExprState *predicate;
} CachedIndex;

typedef struct TableCache
{
    MemoryContext context;
    bool valid;
    Oid oid;
    CachedColumn *columns;
    int index_count;
    CachedIndex *indexes; /* all that take inserts, a DBA's and REINDEX's too */
    Oid primary_key;
    Oid scan_index;
    int key_count;
    ScanKeyData keys[MAX_KEY_COLUMNS]; /* equality on the primary key, less the values */
    EState *estate;
    TupleTableSlot *slot; /* the row last formed, for index columns and predicates */
} TableCache;

/* Lock and open, with table->cache up to date. Close with NoLock. */
extern Relation table_cache_open(Table *table, LOCKMODE mode);

extern void row_to_slot(const TableCache *cache, const void *row);
extern HeapTuple row_to_tuple(const TableCache *cache, const void *row); /* fills the slot too */
extern void row_from_tuple(const Table *table, const TableCache *cache, HeapTuple tuple, void *row);

/* Lock one row version without following updates. */
extern Found table_lock_at(Relation relation, ItemPointer tid, bool wait);

#endif
