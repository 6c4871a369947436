/* A failure in one line, for a person who asked for a dry run or a probe. */
#ifndef DLQ_POLICY_EXPLAIN_H
#define DLQ_POLICY_EXPLAIN_H

#include "base/outcome.h"
#include "policy/mask.h"

/* One that knows all that the step was given. */
extern Masker *explain_masker(const Intent *intent);

/* Its class, message and detail, masked. */
extern char *explain_failure(const Intent *intent, const Failure *failure);

#endif
