/* Keeping the value given to dlq_set_secret out of logs, errors and pg_stat_activity. */
#ifndef DLQ_API_SECRET_LOG_H
#define DLQ_API_SECRET_LOG_H

/* From _PG_init. */
extern void secret_log_install(void);

/* The running statement holds a secret, though its text may not show it. */
extern void secret_log_hide_statement(void);

#endif
