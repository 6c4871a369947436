/* Deferred constraints and triggers, which must fail the job that caused them, not the commit. */
#ifndef DLQ_CALL_DEFERRED_H
#define DLQ_CALL_DEFERRED_H

/* Has this transaction any that are still to fire? */
extern bool deferred_are_pending(void);

/* Raise the error of any that is violated now. All stay pending, so each call tries them all. */
extern void deferred_try(void);

/*
 * Fire them for good, and leave the constraint modes as they were. Only in a subtransaction that
 * began with none pending.
 */
extern void deferred_fire(void);

#endif
