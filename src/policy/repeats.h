/* A set of hidden values, and where a text repeats them, in any letter case. */
#ifndef DLQ_POLICY_REPEATS_H
#define DLQ_POLICY_REPEATS_H

#include "policy/sensitive.h"

/* Start from {0}. */
typedef struct Repeats
{
    char **values; /* in lower case */
    int count;
    int capacity;
    bool sorted;
    bool never_cut; /* a value's start before "..." is no repeat */
    bool first_bytes[256];
} Repeats;

/* Adds a copy of the value, and of its forms inside JSON, SQL and URLs. */
extern void repeats_add(Repeats *repeats, const char *value, int length);

/* Takes time in proportion to the text, and to the logarithm of the set's size. */
extern void repeats_mark(Repeats *repeats, Marks *marks);

#endif
