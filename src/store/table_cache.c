/* Finding dlq's tables, their columns and their indexes, once for each process. */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "store/table_cache.h"

static List *known_tables;

/* Finding it by name scans pg_extension, which would be most of the cost of a small batch. */
static Oid known_outbox;

static void
on_relcache_change(Datum unused, Oid relid)
{
    ListCell *cell;

    if (!OidIsValid(relid) || relid == known_outbox)
        known_outbox = InvalidOid;
    foreach (cell, known_tables)
    {
        TableCache *cache = ((Table *) lfirst(cell))->cache;

        if (!OidIsValid(relid) || relid == cache->handle.oid)
            cache->valid = false;
        for (int i = 0; cache->valid && i < cache->index_count; i++)
            cache->valid = cache->indexes[i].handle.oid != relid;
    }
}

static void
watch_relcache(void)
{
    static bool watching;

    if (!watching)
        CacheRegisterRelcacheCallback(on_relcache_change, 0);
    watching = true;
}

static Oid
find_relation(const char *name)
{
    Oid schema = get_namespace_oid("dlq", true);

    /* Without the extension, anyone could have made a schema of that name. */
    if (!OidIsValid(schema) || !OidIsValid(get_extension_oid("dlq", true)))
        return InvalidOid;
    return get_relname_relid(name, schema);
}

/* The name is looked up again once the lock is held, as the table may have gone meanwhile. */
static Oid
lock_relation(const char *name, LOCKMODE mode)
{
    Oid locked = InvalidOid;

    for (Oid oid = find_relation(name); oid != locked; oid = find_relation(name))
    {
        locked = oid;
        if (OidIsValid(oid))
            LockRelationOid(oid, mode);
    }
    return locked;
}

static void
refuse_layout(const char *table, const char *column)
{
    refuse(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "Run ALTER EXTENSION dlq UPDATE.",
           "column \"%s\" of table dlq.%s does not match this version of the dlq library", column,
           table);
}

static void
map_columns(TableCache *cache, const Table *table, TupleDesc descriptor)
{
    if (descriptor->natts > MAX_COLUMNS)
        elog(ERROR, "table dlq.%s has too many columns", table->name);
    cache->columns = palloc0(descriptor->natts * sizeof(CachedColumn));
    for (int i = 0; i < descriptor->natts; i++)
    {
        Form_pg_attribute column = TupleDescAttr(descriptor, i);
        const Field *field = table->fields;

        if (column->atthasmissing)
            cache->least_columns = i + 1;
        if (column->attisdropped)
            continue;
        while (field->column != NULL && strcmp(field->column, NameStr(column->attname)) != 0)
            field++;
        if (field->column == NULL && table->partial)
            continue;
        if (field->column == NULL)
            refuse_layout(table->name, NameStr(column->attname));
        cache->columns[i] = (CachedColumn){*field, !column->attnotnull};
        if (field->kind == FIELD_VERSION)
            cache->version = field;
    }
}

static void
map_primary_key(TableCache *cache, Relation index)
{
    cache->key_count = IndexRelationGetNumberOfKeyAttributes(index);
    Assert(cache->key_count <= MAX_KEY_COLUMNS);
    for (int i = 0; i < cache->key_count; i++)
    {
        Oid equal = lookup_type_cache(index->rd_opcintype[i], TYPECACHE_EQ_OPR)->eq_opr;

        ScanKeyEntryInitialize(&cache->keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber,
                               InvalidOid, index->rd_indcollation[i], get_opcode(equal), 0);
    }
}

static void
map_indexes(TableCache *cache, const Table *table, Relation relation)
{
    List *oids = RelationGetIndexList(relation);
    ListCell *cell;

    cache->indexes = palloc0(list_length(oids) * sizeof(CachedIndex));
    foreach (cell, oids)
    {
        Relation index = index_open(lfirst_oid(cell), AccessShareLock);
        IndexInfo *info = BuildIndexInfo(index);
        CachedIndex *cached = &cache->indexes[cache->index_count++];

        *cached = (CachedIndex){
            {lfirst_oid(cell)}, info, ExecPrepareQual(info->ii_Predicate, cache->estate)};
        if (index->rd_index->indisprimary)
        {
            cache->primary_key = &cached->handle;
            map_primary_key(cache, index);
        }
        if (table->index != NULL && strcmp(table->index, RelationGetRelationName(index)) == 0)
            cache->scan_index = &cached->handle;
        index_close(index, AccessShareLock);
    }
    if (table->index == NULL)
        cache->scan_index = cache->primary_key;
}

static void
replace_cache(Table *table, TableCache *cache)
{
    MemoryContextSetParent(cache->context, CacheMemoryContext);
    if (table->cache != NULL)
    {
        /* An open scan may still be using the old one. */
        MemoryContextSetParent(table->cache->context, TopTransactionContext);
        table->cache = cache;
        return;
    }

    MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);
    watch_relcache();
    table->cache = cache;
    known_tables = lappend(known_tables, table);
    MemoryContextSwitchTo(caller);
}

static void
build_cache(Table *table, Relation relation)
{
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "dlq table", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    TableCache *cache = palloc0(sizeof(TableCache));

    cache->context = context;
    cache->handle.oid = RelationGetRelid(relation);
    cache->estate = CreateExecutorState();
    cache->slot = MakeSingleTupleTableSlot(CreateTupleDescCopyConstr(RelationGetDescr(relation)),
                                           &TTSOpsVirtual);
    map_columns(cache, table, RelationGetDescr(relation));
    map_indexes(cache, table, relation);
    MemoryContextSwitchTo(caller);

    /* A change that arrived during the build has reset the relation's own list. */
    cache->valid = relation->rd_indexvalid;
    replace_cache(table, cache);
}

Relation
table_cache_open(Table *table, LOCKMODE mode)
{
    TableCache *cache = table->cache;

    if (likely(cache != NULL && cache->valid))
    {
        if (likely(handle_is_open(&cache->handle, mode)))
            return cache->handle.relation;
        LockRelationOid(cache->handle.oid, mode);
        if (cache->valid)
            return handle_adopt(&cache->handle, mode);
    }

    Oid oid = lock_relation(table->name, mode);
    if (!OidIsValid(oid))
        refuse(ERRCODE_UNDEFINED_TABLE, "Run CREATE EXTENSION dlq, or ALTER EXTENSION dlq UPDATE.",
               "table dlq.%s does not exist", table->name);

    Relation relation = table_open(oid, NoLock);
    build_cache(table, relation);
    table_close(relation, NoLock);
    return handle_adopt(&table->cache->handle, mode);
}

bool
table_installed(void)
{
    /* If the table has been dropped, taking the lock brings word of it. */
    if (OidIsValid(known_outbox))
        LockRelationOid(known_outbox, AccessShareLock);
    if (OidIsValid(known_outbox))
        return true;
    watch_relcache();
    known_outbox = lock_relation("outbox", AccessShareLock);
    return OidIsValid(known_outbox);
}

Oid
table_oid(Table *table)
{
    return RelationGetRelid(table_cache_open(table, AccessShareLock));
}
