/* A new library runs before ALTER EXTENSION UPDATE has brought the tables up to it. */
#ifndef DLQ_STORE_VERSION_H
#define DLQ_STORE_VERSION_H

/* From _PG_init: dlq.library_version. */
extern void version_define_settings(void);

/* Raises 55000 unless this database has the library's version of the extension. */
extern void version_require(void);

#endif
