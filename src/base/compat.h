/* Every difference between PostgreSQL 15 to 18 that dlq meets. */
#ifndef DLQ_BASE_COMPAT_H
#define DLQ_BASE_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "dlq needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#endif
