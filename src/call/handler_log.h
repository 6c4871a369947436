/* Masking what a worker logs while an owner's function runs. */
#ifndef DLQ_CALL_HANDLER_LOG_H
#define DLQ_CALL_HANDLER_LOG_H

#include "base/outcome.h"

/* The call in progress, or NULL. */
extern const Intent *handler_log_intent;

extern void handler_log_install(void);

#endif
