/* Watching what an owner's function does beyond writing rows. */
#ifndef DLQ_CALL_GUARD_H
#define DLQ_CALL_GUARD_H

#include "nodes/nodes.h"

extern void guard_install(void);

/* Around a call. Unless it may escape, acting outside the transaction is an error. */
extern void guard_enter(bool may_escape);
extern void guard_leave(void);
extern bool guard_is_on(void);

/* While a dry run lasts, setval() is refused too, as no rollback takes it back. */
extern void guard_set_rehearsing(bool rehearsing);

/* For the utility hook. */
extern void guard_see_utility(Node *statement);

/* In a worker, after a call: close its cursors. Is anything else left, such as a temporary table?
 */
extern bool guard_session_is_dirty(void);
extern bool guard_session_needs_cleaning(void); /* the same, as last found */
extern void guard_clean_session(void);          /* in a transaction of its own */

/* In an application's session: drop only the temporary tables and views that calls have made. */
extern void guard_drop_temporary(void);

#endif
