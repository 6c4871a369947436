/* Which class a failure belongs to, and what a queue's error rules say about it. */
#ifndef DLQ_POLICY_CLASSIFY_H
#define DLQ_POLICY_CLASSIFY_H

#include "base/outcome.h"

extern const char *class_name(ErrorClass error_class); /* NULL for CLASS_NONE */
extern ErrorClass class_parse(const char *name);       /* refuses an unknown name */
extern bool class_is_retried(ErrorClass error_class);

/* May an external step that reports this class have had its effect all the same? */
extern bool class_leaves_doubt(ErrorClass error_class);

/* The same, unless the reporter says "absent" or "unknown". Refuses any other word but NULL. */
extern bool class_leaves_doubt_as(ErrorClass error_class, const char *effect);

extern ErrorClass classify_sqlstate(int sqlerrcode);
extern ErrorClass classify_http(int status, bool idempotent); /* CLASS_NONE for 2xx */
extern bool classify_http_is_unknown(int status, bool has_retry_after);

/*
 * Reclassifies the failure if the rule for its code names a class. Returns that rule if it has a
 * budget or counts as success, else the rule for the failure's class, else NULL.
 */
extern const ErrorRule *classify_apply_rules(const Queue *queue, Failure *failure);

#endif
