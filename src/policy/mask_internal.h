/* What the masking of JSON needs of mask.c. */
#ifndef DLQ_POLICY_MASK_INTERNAL_H
#define DLQ_POLICY_MASK_INTERNAL_H

#include "utils/numeric.h"

#include "policy/mask.h"
#include "policy/repeats.h"

#define MASKED_BYTES ((int) sizeof(MASKED) - 1)

struct Masker
{
    const Queue *queue;
    Repeats secrets;  /* the queue's */
    Repeats repeats;  /* from documents */
    List *containers; /* of JsonbValue: the objects and arrays that redact paths select */
    List *flag_paths; /* of char *: the redact paths that select a boolean */
    Marks marks;
    int capacity; /* of marks.hidden */
};

/* The text masked and not cut, or NULL if it may stay as it is. */
extern char *masker_bytes(Masker *masker, const char *text, int length);

extern bool masker_hides_number(Masker *masker, Numeric value);
extern bool masker_hides_container(const Masker *masker, JsonbValue *value);

#endif
