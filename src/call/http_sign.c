/* Standard Webhooks signatures: HMAC-SHA256 over "id.timestamp.body". */
#include "postgres.h"

#include "common/base64.h"
#include "common/hmac.h"
#include "common/sha2.h"

#include "call/http_internal.h"

#define SECRET_PREFIX "whsec_"

/* Verifiers take the key as base64, with or without its prefix. Returns the key's length. */
static int
decode_key(const char *name, const char *secret, uint8 **key)
{
    if (strncmp(secret, SECRET_PREFIX, strlen(SECRET_PREFIX)) == 0)
        secret += strlen(SECRET_PREFIX);

    int digits = (int) strcspn(secret, "= \r\n");
    char *padded = psprintf("%.*s%.*s", digits, secret, (4 - digits % 4) % 4, "===");
    int space = pg_b64_dec_len((int) strlen(padded));

    *key = palloc(space);
    int length = pg_b64_decode(padded, (int) strlen(padded), (void *) *key, space);
    if (length <= 0 || secret[digits + strspn(secret + digits, "= \r\n")] != '\0')
        refuse(ERRCODE_INSUFFICIENT_PRIVILEGE,
               "With dlq_set_secret, set it to whsec_ followed by the key in base64.",
               "secret \"%s\" is not a signing key", name);
    return length;
}

char *
http_sign(const char *secret_name, const char *secret, const char *id, const char *timestamp,
          const HttpRequest *request)
{
    uint8 *key;
    int key_length = decode_key(secret_name, secret, &key);
    char *prefix = psprintf("%s.%s.", id, timestamp);
    uint8 digest[PG_SHA256_DIGEST_LENGTH];
    char encoded[2 * PG_SHA256_DIGEST_LENGTH];
    pg_hmac_ctx *hmac = pg_hmac_create(PG_SHA256);

    if (pg_hmac_init(hmac, key, key_length) < 0 ||
        pg_hmac_update(hmac, (uint8 *) prefix, strlen(prefix)) < 0 ||
        (request->body != NULL &&
         pg_hmac_update(hmac, (uint8 *) request->body, request->body_length) < 0) ||
        pg_hmac_final(hmac, digest, sizeof(digest)) < 0)
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
                errmsg("could not sign the request: %s", pg_hmac_error(hmac)));
    pg_hmac_free(hmac);

    int length = pg_b64_encode((void *) digest, sizeof(digest), encoded, sizeof(encoded));
    return psprintf("v1,%.*s", length, encoded);
}
