/*
 * Cached, parameterised SQL over dlq's cold tables. It runs as their owner, with a safe
 * search_path, and sees the latest commits whatever the isolation level.
 */
#ifndef DLQ_STORE_QUERY_H
#define DLQ_STORE_QUERY_H

#include "datatype/timestamp.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

/* Rows, copied into the caller's memory context. */
typedef struct Rows
{
    uint64 count; /* returned, or else written */
    int width;
    NullableDatum *cells;
} Rows;

/*
 * types has a letter for each parameter, and a NULL pointer is SQL's NULL:
 *   b bool    i int32    l int64    f double    o Oid    d int64 microseconds, as an interval
 *   s char *  t text *   j Jsonb *  u pg_uuid_t *        T TimestampTz, with 0 for NULL
 *   x two arguments: a type's Oid and a NullableDatum
 */
extern Rows query(const char *sql, const char *types, ...);

/* Each gives zero or NULL for SQL's NULL. */
extern NullableDatum rows_cell(const Rows *rows, uint64 row, int column);
extern bool rows_bool(const Rows *rows, uint64 row, int column);
extern int32 rows_int32(const Rows *rows, uint64 row, int column);
extern int64 rows_int64(const Rows *rows, uint64 row, int column); /* or a timestamptz */
extern char *rows_string(const Rows *rows, uint64 row, int column);
extern Jsonb *rows_json(const Rows *rows, uint64 row, int column);
extern pg_uuid_t rows_uuid(const Rows *rows, uint64 row, int column);

#endif
