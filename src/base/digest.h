/* SHA-256, cut to 128 bits, for identities that are stored. The input format must never change. */
#ifndef DLQ_BASE_DIGEST_H
#define DLQ_BASE_DIGEST_H

#include "utils/jsonb.h"
#include "utils/uuid.h"

/* One digest is open at a time. Parts are framed, so ("ab", "c") differs from ("a", "bc"). */
extern void digest_begin(void);
extern void digest_int(int32 value);
extern void digest_text(const char *data, size_t length);
extern void digest_string(const char *string); /* NULL counts as empty */
extern pg_uuid_t digest_end(void);

/* Equal for two values exactly when jsonb equality holds: 1.0 is 1. */
extern pg_uuid_t digest_json(Jsonb *value);

#endif
