/* The outcomes that a test gives dlq_run for external steps. */
#ifndef DLQ_POLICY_STUB_H
#define DLQ_POLICY_STUB_H

#include "base/outcome.h"

/* False if stubs, which may be NULL, says nothing about this action. */
extern bool stub_outcome(Jsonb *stubs, const Step *step, Action action, Outcome *outcome);

#endif
