/* What the definition functions share. */
#ifndef DLQ_API_DEFINE_H
#define DLQ_API_DEFINE_H

#include "fmgr.h"

#include "base/definition.h"

#define MAIN_STEP "main"

/* An argument that was given, or named in reset. */
typedef struct Option
{
    const char *name; /* of the argument, and of its column */
    Oid type;
    Datum value;
    bool reset;
} Option;

/* define_options.c: the arguments from first on, checked and normalised. */
extern List *options_read(FunctionCallInfo fcinfo, int first);
extern Option *options_find(List *options, const char *name);
extern Option *options_take(List **options, const char *name);
extern char *option_string(const Option *option); /* NULL if it is missing or reset */

/* Write them to one row of a table. Gives what changed, for the audit log, or NULL for nothing. */
extern Jsonb *options_store(const char *table, const char *id_column, int32 id, List *options);

/* The names alone: people do put credentials straight into a header. NULL gives NULL. */
extern Jsonb *define_hide_headers(Jsonb *headers);

/* define_names.c */
extern void define_check_name(const char *kind, const char *name);
extern Oid define_role(const char *name, bool public_ok); /* InvalidOid for PUBLIC */
extern void define_require_member(Oid role, const char *purpose);

/* Require the power to define the queue, and wait for others who are defining it. */
extern const Queue *define_lock_queue(const char *name);

/* define_function.c: the signature of the function that a user named for this action. */
extern char *define_function(const char *name, Action action);
extern void define_check_owner(const Queue *queue, const Step *only /* NULL for all steps */);

/* define_step.c: for a locked queue. */
extern void define_step(const Queue *queue, const char *name, const char *after, List *options);

/* A live step: the first ignores letter case and outer spaces, or gives NULL; the second refuses.
 */
extern const Step *define_similar_step(const Queue *queue, const char *name);
extern const Step *define_require_step(const Queue *queue, const char *name);

/* define_drop.c: refuses while the queue, or one step of it, has live jobs or open cases. */
extern void define_require_no_jobs(const Queue *queue, const Step *step, const char *refusal);

/* define_secret.c: after a step has been defined. */
extern void define_bind_secrets(const Step *step);

#endif
