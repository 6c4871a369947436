/* Calling an owner's SQL functions: handlers, probes and compensations. */
#ifndef DLQ_CALL_HANDLER_H
#define DLQ_CALL_HANDLER_H

#include "access/htup.h"

#include "base/outcome.h"

/*
 * Call the intent's function as the current user, fire deferred constraints, and undo its
 * settings. Errors are thrown, so the caller needs a subtransaction. A probe runs read-only and
 * gives an array of records. Only an external step's function may escape the transaction.
 * In a worker, arm a watchdog first.
 */
extern Jsonb *handler_call(const Intent *intent);

/* Do work in a subtransaction. If it throws, that is rolled back, and the error returned. */
extern ErrorData *handler_protect(void (*work)(void *), void *argument);

/* handler_call in a subtransaction of its own, with errors caught. A failure rolls it back. */
extern void handler_try(const Intent *intent, Outcome *outcome);

/* Describe the error that handler_call threw. */
extern void handler_describe_error(const Intent *intent, const ErrorData *error, Failure *failure);

/* For dlq_raise: throw an error that keeps its class, code and delay. */
extern void handler_raise(ErrorClass error_class, const char *message, const char *code,
                          int64 retry_after);

/* The intent as a value of type dlq.job. */
extern HeapTuple handler_job_tuple(const Intent *intent);

#endif
