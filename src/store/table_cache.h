/* What each process remembers about one of dlq's tables. Private to store/table*.c. */
#ifndef DLQ_STORE_TABLE_CACHE_H
#define DLQ_STORE_TABLE_CACHE_H

#include "access/htup.h"
#include "nodes/execnodes.h"
#include "utils/rel.h"

#include "store/handle.h"
#include "store/table.h"

#define MAX_KEY_COLUMNS 2

/* More than any of dlq's tables has. */
#define MAX_COLUMNS 64

typedef struct CachedColumn
{
    Field field; /* with no column name if it is dropped or left out */
    bool nullable;
} CachedColumn;

typedef struct CachedIndex
{
    Handle handle;
    IndexInfo *info;
    ExprState *predicate;
} CachedIndex;

typedef struct TableCache
{
    MemoryContext context;
    bool valid;
    Handle handle;
    CachedColumn *columns;
    const Field *version;                /* the one whose NULL is not zero, if any */
    TupleDesc prefixes[MAX_COLUMNS + 1]; /* of the first so many columns; made on demand */
    int least_columns; /* to store: up to the last that was added with a default */
    int index_count;
    CachedIndex *indexes; /* all that take inserts, a DBA's and REINDEX's too */
    Handle *primary_key;
    Handle *scan_index;
    int key_count;
    ScanKeyData keys[MAX_KEY_COLUMNS]; /* equality on the primary key, less the values */
    BlockNumber blocks;                /* at least, as of this handle_era: */
    uint64 counted_in;
    EState *estate;
    TupleTableSlot *slot; /* the row last formed, for index columns and predicates */
} TableCache;

/* Lock and open, with table->cache up to date. The caller does not close it. */
extern Relation table_cache_open(Table *table, LOCKMODE mode);

extern HeapTuple row_to_tuple(TableCache *cache, const void *row); /* fills the slot too */
extern void row_from_tuple(const Table *table, TableCache *cache, HeapTuple tuple, void *row);

/* Lock one row version without following updates. */
extern Found table_lock_at(Relation relation, ItemPointer tid, bool wait);

#endif
