/* Corrections to a payload. */
#ifndef DLQ_POLICY_PATCH_H
#define DLQ_POLICY_PATCH_H

#include "base/definition.h"

/* JSON merge patch, RFC 7396. The target may be NULL. */
extern Jsonb *patch_apply(Jsonb *target, Jsonb *patch);

/*
 * An array of {"path", "old", "new"}, masked, with one element for each field that differs. A side
 * that lacks the field is left out. Arrays are compared by element if their lengths are equal.
 */
extern Jsonb *patch_diff(const Queue *queue, Jsonb *old_payload, Jsonb *new_payload);

#endif
