/* Lets the library load while there is no src/dlq.c. */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC;
