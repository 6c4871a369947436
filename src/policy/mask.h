/*
 * Hides the values of secret-looking keys, e-mail addresses, card numbers, tokens, the queue's
 * secrets, what its redact paths select, and every repeat of those. Masking twice changes nothing.
 * Any argument may be NULL, and a NULL text or value gives NULL.
 */
#ifndef DLQ_POLICY_MASK_H
#define DLQ_POLICY_MASK_H

#include "base/definition.h"

#define MASKED "[masked]"

/* The result is cut to MAX_ERROR_BYTES. */
extern char *mask_text(const Queue *queue, Jsonb *payload, const char *text);
extern Jsonb *mask_json(const Queue *queue, Jsonb *payload, Jsonb *value);

/* For several texts or values: reads each document once. The documents must outlive it. */
typedef struct Masker Masker;

extern Masker *masker_create(const Queue *queue);
extern void masker_learn(Masker *masker, Jsonb *document);
extern char *masker_text(Masker *masker, const char *text);

/* A part of a learned document, and the key that it stood under, if any. */
extern Jsonb *masker_json(Masker *masker, const char *key, Jsonb *value);

/* Would masker_json hide all of it? */
extern bool masker_hides(Masker *masker, const char *key, const JsonbValue *value);

#endif
