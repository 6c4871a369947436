/* Lists of char *. */
#ifndef DLQ_BASE_STRING_LIST_H
#define DLQ_BASE_STRING_LIST_H

#include "nodes/pg_list.h"

/* compare is strcmp or pg_strcasecmp. */
static inline bool
string_list_has(List *strings, const char *wanted, int (*compare)(const char *, const char *))
{
    ListCell *cell;

    foreach (cell, strings)
        if (compare(lfirst(cell), wanted) == 0)
            return true;
    return false;
}

#endif
