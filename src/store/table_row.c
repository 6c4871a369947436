/* Between a tuple and the struct that its Table describes. */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/tuptable.h"
#include "utils/builtins.h"

#include "base/uuid.h"
#include "store/table_cache.h"

static inline Datum
string_datum(const char *string)
{
    return string != NULL ? CStringGetTextDatum(string) : (Datum) 0;
}

/* Zero stands for NULL, where the column allows it. */
static inline Datum
field_value(const Field *field, const char *at)
{
    switch (field->kind)
    {
        case FIELD_BOOL:
            return BoolGetDatum(*(const bool *) at);
        case FIELD_INT32:
            return Int32GetDatum(*(const int32 *) at);
        case FIELD_INT64:
        case FIELD_VERSION:
            return Int64GetDatum(*(const int64 *) at);
        case FIELD_UUID:
            return PointerGetDatum(at);
        case FIELD_VARLENA:
        case FIELD_DATUM:
            return *(const Datum *) at;
        case FIELD_STRING:
            return string_datum(*(const char *const *) at);
        case FIELD_NAMED:
            return string_datum(field->names[*(const int *) at]);
    }
    pg_unreachable();
}

/* Returns the number of columns up to the last that has a value. */
static int
row_to_slot(const TableCache *cache, const void *row)
{
    TupleTableSlot *slot = cache->slot;
    int count = slot->tts_tupleDescriptor->natts;
    int used = cache->least_columns;

    ExecClearTuple(slot);
    for (int i = 0; i < count; i++)
    {
        const Field *field = &cache->columns[i].field;

        slot->tts_isnull[i] = true;
        if (field->column == NULL)
            continue;

        const char *at = (const char *) row + field->offset;
        Datum value = field_value(field, at);
        bool empty = field->kind == FIELD_VERSION ? DatumGetInt64(value) == NO_VERSION
                     : field->kind == FIELD_UUID  ? !uuid_is_set((const pg_uuid_t *) at)
                                                  : value == 0;

        if (unlikely(empty && !cache->columns[i].nullable && field->kind >= FIELD_VARLENA))
            elog(ERROR, "dlq has no value for column \"%s\"", field->column);
        slot->tts_values[i] = value;
        slot->tts_isnull[i] = empty && cache->columns[i].nullable;
        if (!slot->tts_isnull[i])
            used = Max(used, i + 1);
    }
    ExecStoreVirtualTuple(slot);
    return used;
}

/* A tuple may leave out its trailing NULLs, as one from before an ADD COLUMN does. */
static inline TupleDesc
prefix_of(TableCache *cache, int count)
{
    if (unlikely(cache->prefixes[count] == NULL))
    {
        MemoryContext caller = MemoryContextSwitchTo(cache->context);
        TupleDesc prefix = CreateTemplateTupleDesc(count);

        for (int column = 1; column <= count; column++)
            TupleDescCopyEntry(prefix, (AttrNumber) column, cache->slot->tts_tupleDescriptor,
                               (AttrNumber) column);
        cache->prefixes[count] = prefix;
        MemoryContextSwitchTo(caller);
    }
    return cache->prefixes[count];
}

HeapTuple
row_to_tuple(TableCache *cache, const void *row)
{
    TupleDesc prefix = prefix_of(cache, row_to_slot(cache, row));

    return heap_form_tuple(prefix, cache->slot->tts_values, cache->slot->tts_isnull);
}

static inline void
set_field(const Field *field, char *at, Datum value)
{
    switch (field->kind)
    {
        case FIELD_BOOL:
            *(bool *) at = DatumGetBool(value);
            break;
        case FIELD_INT32:
            *(int32 *) at = DatumGetInt32(value);
            break;
        case FIELD_INT64:
        case FIELD_VERSION:
            *(int64 *) at = DatumGetInt64(value);
            break;
        case FIELD_UUID:
            *(pg_uuid_t *) at = *DatumGetUUIDP(value);
            break;
        case FIELD_VARLENA:
            *(struct varlena **) at = PG_DETOAST_DATUM(value);
            break;
        case FIELD_DATUM:
            *(Datum *) at = value;
            break;
        case FIELD_STRING:
            *(char **) at = TextDatumGetCString(value);
            break;
        case FIELD_NAMED:
            *(int *) at = name_lookup(field->names, TextDatumGetCString(value));
            break;
    }
}

void
row_from_tuple(const Table *table, TableCache *cache, HeapTuple tuple, void *row)
{
    TupleDesc whole = cache->slot->tts_tupleDescriptor;
    int stored = HeapTupleHeaderGetNatts(tuple->t_data);
    TupleDesc descriptor =
        stored < cache->least_columns ? whole : prefix_of(cache, Min(stored, whole->natts));
    Datum values[MAX_COLUMNS];
    bool nulls[MAX_COLUMNS];

    /* The fields point into the copy, and outlive the buffer pin. */
    heap_deform_tuple(heap_copytuple(tuple), descriptor, values, nulls);
    memset(row, 0, table->row_size);
    *(RowId *) row = (RowId){.tid = tuple->t_self, .toasted = HeapTupleHasExternal(tuple)};
    if (cache->version != NULL)
        *(int64 *) ((char *) row + cache->version->offset) = NO_VERSION;
    for (int i = 0; i < descriptor->natts; i++)
    {
        const Field *field = &cache->columns[i].field;

        if (!nulls[i] && field->column != NULL)
            set_field(field, (char *) row + field->offset, values[i]);
    }
}
