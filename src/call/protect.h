/* Catching an error, and undoing the work that raised it. */
#ifndef DLQ_CALL_PROTECT_H
#define DLQ_CALL_PROTECT_H

/*
 * Does work in a subtransaction, and gives NULL. If it raises, on_error runs first, unless that is
 * NULL; then the work is rolled back, and the error returned.
 */
extern ErrorData *protect(void (*work)(void *), void *argument, void (*on_error)(void));

#endif
