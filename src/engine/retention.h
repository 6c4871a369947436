/* Removing what has been kept long enough. Live jobs, open cases and audit rows never are. */
#ifndef DLQ_ENGINE_RETENTION_H
#define DLQ_ENGINE_RETENTION_H

#include "datatype/timestamp.h"

extern TimestampTz retention_chore(TimestampTz now);

#endif
