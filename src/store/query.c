/* Cached, parameterised SQL over dlq's cold tables. */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "store/query.h"

#define MAX_PARAMETERS 32

typedef struct Parameters
{
    int count;
    Oid types[MAX_PARAMETERS];
    Datum values[MAX_PARAMETERS];
    char nulls[MAX_PARAMETERS];
} Parameters;

typedef struct Statement
{
    uint32 hash;
    char *sql;
    SPIPlanPtr plan;
} Statement;

static void
add(Parameters *parameters, Oid type, Datum value, bool isnull)
{
    if (parameters->count == MAX_PARAMETERS)
        elog(ERROR, "too many query parameters");
    parameters->types[parameters->count] = type;
    parameters->values[parameters->count] = value;
    parameters->nulls[parameters->count++] = isnull ? 'n' : ' ';
}

static void
add_pointer(Parameters *parameters, Oid type, const void *value)
{
    add(parameters, type, PointerGetDatum(value), value == NULL);
}

static void
add_argument(Parameters *parameters, char letter, va_list *arguments)
{
    switch (letter)
    {
        case 'b':
            add(parameters, BOOLOID, BoolGetDatum(va_arg(*arguments, int) != 0), false);
            break;
        case 'i':
            add(parameters, INT4OID, Int32GetDatum(va_arg(*arguments, int32)), false);
            break;
        case 'l':
            add(parameters, INT8OID, Int64GetDatum(va_arg(*arguments, int64)), false);
            break;
        case 'f':
            add(parameters, FLOAT8OID, Float8GetDatum(va_arg(*arguments, double)), false);
            break;
        case 'o':
            add(parameters, OIDOID, ObjectIdGetDatum(va_arg(*arguments, Oid)), false);
            break;
        case 'd':
        {
            Interval *interval = palloc0(sizeof(Interval));

            interval->time = va_arg(*arguments, int64);
            add_pointer(parameters, INTERVALOID, interval);
            break;
        }
        case 's':
        {
            const char *string = va_arg(*arguments, const char *);

            add_pointer(parameters, TEXTOID, string != NULL ? cstring_to_text(string) : NULL);
            break;
        }
        case 't':
            add_pointer(parameters, TEXTOID, va_arg(*arguments, text *));
            break;
        case 'j':
            add_pointer(parameters, JSONBOID, va_arg(*arguments, Jsonb *));
            break;
        case 'u':
            add_pointer(parameters, UUIDOID, va_arg(*arguments, pg_uuid_t *));
            break;
        case 'T':
        {
            TimestampTz moment = va_arg(*arguments, TimestampTz);

            add(parameters, TIMESTAMPTZOID, TimestampTzGetDatum(moment), moment == 0);
            break;
        }
        case 'x':
        {
            Oid type = va_arg(*arguments, Oid);
            NullableDatum datum = va_arg(*arguments, NullableDatum);

            add(parameters, type, datum.value, datum.isnull);
            break;
        }
        default:
            elog(ERROR, "unknown query parameter type \"%c\"", letter);
    }
}

static bool
takes(SPIPlanPtr plan, const Parameters *parameters)
{
    if (SPI_getargcount(plan) != parameters->count)
        return false;
    for (int i = 0; i < parameters->count; i++)
        if (SPI_getargtypeid(plan, i) != parameters->types[i])
            return false;
    return true;
}

/* Found by their text, which never holds a user's, so there are only so many. */
static SPIPlanPtr
plan_for(const char *sql, Parameters *parameters)
{
    static List *statements;
    uint32 hash = hash_bytes((const unsigned char *) sql, (int) strlen(sql));
    ListCell *cell;

    foreach (cell, statements)
    {
        const Statement *known = lfirst(cell);

        if (known->hash == hash && strcmp(known->sql, sql) == 0 && takes(known->plan, parameters))
            return known->plan;
    }

    SPIPlanPtr plan = SPI_prepare(sql, parameters->count, parameters->types);
    if (plan == NULL || SPI_keepplan(plan) != 0)
        elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));

    MemoryContext context = MemoryContextSwitchTo(TopMemoryContext);
    Statement *statement = palloc(sizeof(Statement));

    *statement = (Statement){hash, pstrdup(sql), plan};
    statements = lappend(statements, statement);
    MemoryContextSwitchTo(context);
    return plan;
}

static Rows
copy_rows(MemoryContext target)
{
    Rows rows = {.count = SPI_processed};

    if (SPI_tuptable == NULL)
        return rows;

    TupleDesc columns = SPI_tuptable->tupdesc;
    MemoryContext context = MemoryContextSwitchTo(target);

    rows.width = columns->natts;
    rows.cells = MemoryContextAllocHuge(target, rows.count * rows.width * sizeof(NullableDatum));
    for (uint64 row = 0; row < rows.count; row++)
        for (int i = 0; i < rows.width; i++)
        {
            Form_pg_attribute column = TupleDescAttr(columns, i);
            NullableDatum *cell = &rows.cells[row * rows.width + i];

            cell->value = heap_getattr(SPI_tuptable->vals[row], i + 1, columns, &cell->isnull);
            if (cell->isnull)
                cell->value = 0;
            else if (column->attlen == -1)
                cell->value = PointerGetDatum(PG_DETOAST_DATUM_COPY(cell->value));
            else
                cell->value = datumCopy(cell->value, column->attbyval, column->attlen);
        }
    MemoryContextSwitchTo(context);
    return rows;
}

static Oid
schema_owner(void)
{
    HeapTuple tuple = SearchSysCache1(NAMESPACENAME, CStringGetDatum("dlq"));

    if (!HeapTupleIsValid(tuple))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA), errmsg("schema \"dlq\" does not exist"),
                errhint("Run CREATE EXTENSION dlq, and never rename its schema."));

    Oid owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;
    ReleaseSysCache(tuple);
    return owner;
}

static Rows
execute(const char *sql, Parameters *parameters)
{
    MemoryContext caller = CurrentMemoryContext;
    Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

    SPI_connect();

    int status = SPI_execute_snapshot(plan_for(sql, parameters), parameters->values,
                                      parameters->nulls, snapshot, InvalidSnapshot, false, true, 0);
    if (status < 0)
        elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(status));

    Rows rows = copy_rows(caller);
    SPI_finish();
    UnregisterSnapshot(snapshot);
    return rows;
}

Rows
query(const char *sql, const char *types, ...)
{
    Parameters parameters = {0};
    va_list arguments;

    va_start(arguments, types);
    for (const char *letter = types; letter != NULL && *letter != '\0'; letter++)
        add_argument(&parameters, *letter, &arguments);
    va_end(arguments);

    /* After an error, the abort puts the user and the setting back. */
    Oid user;
    int security;
    int level = NewGUCNestLevel();

    GetUserIdAndSecContext(&user, &security);
    SetUserIdAndSecContext(schema_owner(), security | SECURITY_LOCAL_USERID_CHANGE);
    set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
                      GUC_ACTION_SAVE, true, 0, false);

    Rows rows = execute(sql, &parameters);
    AtEOXact_GUC(true, level);
    SetUserIdAndSecContext(user, security);
    return rows;
}

NullableDatum
rows_cell(const Rows *rows, uint64 row, int column)
{
    if (row >= rows->count || column >= rows->width)
        elog(ERROR, "the query gave no row " UINT64_FORMAT " with a column %d", row, column);
    return rows->cells[row * rows->width + column];
}

bool
rows_bool(const Rows *rows, uint64 row, int column)
{
    return DatumGetBool(rows_cell(rows, row, column).value);
}

int32
rows_int32(const Rows *rows, uint64 row, int column)
{
    return DatumGetInt32(rows_cell(rows, row, column).value);
}

int64
rows_int64(const Rows *rows, uint64 row, int column)
{
    NullableDatum cell = rows_cell(rows, row, column);
    return cell.isnull ? 0 : DatumGetInt64(cell.value);
}

char *
rows_string(const Rows *rows, uint64 row, int column)
{
    NullableDatum cell = rows_cell(rows, row, column);
    return cell.isnull ? NULL : TextDatumGetCString(cell.value);
}

Jsonb *
rows_json(const Rows *rows, uint64 row, int column)
{
    return (Jsonb *) DatumGetPointer(rows_cell(rows, row, column).value);
}

pg_uuid_t
rows_uuid(const Rows *rows, uint64 row, int column)
{
    NullableDatum cell = rows_cell(rows, row, column);
    return cell.isnull ? (pg_uuid_t){{0}} : *DatumGetUUIDP(cell.value);
}
