/* JSON values as the text of a URL or a form. */
#ifndef DLQ_POLICY_FORM_H
#define DLQ_POLICY_FORM_H

#include "lib/stringinfo.h"
#include "utils/jsonb.h"

/* A string as it is, null as nothing, and any other value as JSON. */
extern char *form_text(JsonbValue *value);

/* Percent-encodes the text's UTF-8 bytes, but for the unreserved ones and those in keep. */
extern void form_escape(StringInfo out, const char *source, const char *keep);

/* An object as application/x-www-form-urlencoded; nested values are named a[b] and a[0]. */
extern char *form_encode(Jsonb *object);

#endif
