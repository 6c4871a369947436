/* Keeping the value given to dlq_set_secret out of logs, errors and pg_stat_activity. */
#ifndef DLQ_API_SECRETS_H
#define DLQ_API_SECRETS_H

/* From _PG_init. */
extern void secrets_install_hooks(void);

/* The running statement holds a secret, though its text may not show it. */
extern void secrets_hide_statement(void);

#endif
