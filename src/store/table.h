/*
 * Direct access to dlq's tables, with no planner. A Table maps columns, by name, to the fields
 * of a struct that starts with a RowId. Reads see the latest commits and this transaction's own
 * writes, whatever the isolation level. No rights are checked.
 */
#ifndef DLQ_STORE_TABLE_H
#define DLQ_STORE_TABLE_H

#include "access/skey.h"
#include "access/transam.h"
#include "storage/block.h"

#include "base/job.h"

/* In a nullable column, a zero field is NULL. */
typedef enum FieldKind
{
    FIELD_BOOL,
    FIELD_INT32,   /* integer, or an enum stored as one */
    FIELD_INT64,   /* bigint or timestamptz */
    FIELD_VERSION, /* bigint; NO_VERSION is NULL, and zero is zero */
    FIELD_UUID,
    FIELD_VARLENA, /* text * or Jsonb *, detoasted */
    FIELD_DATUM,   /* the same, as stored */
    FIELD_STRING,  /* char *, for a text column */
    FIELD_NAMED    /* an enum, for a text column that holds its name */
} FieldKind;

typedef struct Field
{
    const char *column;
    FieldKind kind;
    size_t offset;
    const char *const *names; /* for FIELD_NAMED; ended by "" */
} Field;

#define FIELD(type, name, kind)                                                                    \
    {                                                                                              \
        (#name), kind, offsetof(type, name), NULL                                                  \
    }

/* Every column must have a field, as an update writes the whole row. */
typedef struct Table
{
    const char *name;
    const Field *fields; /* ended by {0} */
    size_t row_size;
    const char *index; /* the one that table_scan uses; NULL for the primary key */
    struct TableCache *cache;
    bool partial; /* it leaves columns out, and is only for reading and deleting */
    bool churns;  /* one transaction may update a row thousands of times */
} Table;

typedef enum Access
{
    ACCESS_READ,
    ACCESS_DIRTY,    /* read, and see open transactions too: RowId.writer names them */
    ACCESS_SNAPSHOT, /* read as of one moment, so that no row is missed or met twice */
    ACCESS_LOCK,     /* lock for update, waiting if need be */
    ACCESS_TRY_LOCK  /* lock, or report FOUND_BUSY */
} Access;

typedef enum Found
{
    FOUND_NOTHING,
    FOUND_ROW,
    FOUND_BUSY
} Found;

/* Is the extension installed here? If so, it cannot be dropped until this transaction ends. */
extern bool table_installed(void);
extern Oid table_oid(Table *table);

/* By primary key: one Datum for each of its columns. */
extern Found table_get(Table *table, const Datum *key, Access access, void *row);

/* By tid, as a scan reported it. FOUND_NOTHING if that version is gone. */
extern Found table_get_at(Table *table, ItemPointer tid, Access access, void *row);

/* By a tid from an earlier transaction, which may hold another row by now, or none. */
extern bool table_peek_at(Table *table, ItemPointer tid, void *row);

/* Lock the version that was read, with no waiting. */
extern Found table_try_lock(Table *table, const RowId *row);

/* Would the transaction's own snapshot show that version? */
extern bool table_transaction_sees(Table *table, const RowId *row);

extern void table_insert(Table *table, void *row);
extern void table_insert_many(Table *table, void *rows, int count);

/* False, with nothing written, if the primary key is taken or being taken. It never waits. */
extern bool table_insert_new(Table *table, void *row);

/* An update must keep the primary key, which is not checked again. */

/* Both wait for no one: false if another transaction has the row, or has changed it. */
extern bool table_try_update(Table *table, void *row);
extern bool table_try_delete(Table *table, const RowId *row);

/* For a row that this transaction has locked or written. */
extern void table_update(Table *table, void *row);
extern void table_delete(Table *table, const RowId *row);

typedef struct RowScan RowScan;

/* Over the table's index. It takes no row locks. */
extern RowScan *table_scan(Table *table, ScanKey keys, int key_count, Access access);

/* Over the rows whose primary key starts with this value. */
extern RowScan *table_scan_prefix(Table *table, Datum first, Access access);

/* Over a range of blocks, in physical order. */
extern RowScan *table_scan_blocks(Table *table, BlockNumber first, BlockNumber count);
extern BlockNumber table_block_count(Table *table);

extern void scan_backward(RowScan *scan);
extern bool scan_next(RowScan *scan, void *row);
extern void scan_end(RowScan *scan);

#endif
