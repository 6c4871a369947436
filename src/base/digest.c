/* SHA-256, cut to 128 bits, for identities that are stored. */
#include "postgres.h"

#include "common/cryptohash.h"
#include "common/sha2.h"
#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/resowner.h"

#include "base/digest.h"

static pg_cryptohash_ctx *hasher;

static void
check(int status)
{
    if (status < 0)
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
                errmsg("could not compute SHA-256: %s", pg_cryptohash_error(hasher)));
}

void
digest_begin(void)
{
    if (hasher == NULL)
    {
        /* Making a context costs more than hashing a key, so one outlives all transactions. */
        ResourceOwner owner = CurrentResourceOwner;
        MemoryContext context = MemoryContextSwitchTo(TopMemoryContext);

        CurrentResourceOwner = ResourceOwnerCreate(NULL, "dlq digest");
        hasher = pg_cryptohash_create(PG_SHA256);
        CurrentResourceOwner = owner;
        MemoryContextSwitchTo(context);
    }
    check(pg_cryptohash_init(hasher));
}

void
digest_int(int32 value)
{
    uint32 bytes = pg_hton32(value);
    check(pg_cryptohash_update(hasher, (uint8 *) &bytes, sizeof(bytes)));
}

void
digest_text(const char *data, size_t length)
{
    /* As UTF-8, so that keys survive a restore into another encoding. */
    if (GetDatabaseEncoding() != PG_SQL_ASCII)
    {
        const char *utf8 = pg_server_to_any(data, (int) length, PG_UTF8);
        length = utf8 == data ? length : strlen(utf8);
        data = utf8;
    }
    digest_int((int32) length);
    check(pg_cryptohash_update(hasher, (const uint8 *) data, length));
}

void
digest_string(const char *string)
{
    digest_text(string != NULL ? string : "", string != NULL ? strlen(string) : 0);
}

pg_uuid_t
digest_end(void)
{
    uint8 full[PG_SHA256_DIGEST_LENGTH];
    pg_uuid_t cut;

    check(pg_cryptohash_final(hasher, full, sizeof(full)));
    memcpy(cut.data, full, UUID_LEN);
    return cut;
}

static void
digest_scalar(const JsonbValue *value)
{
    digest_int(value->type);
    if (value->type == jbvString)
        digest_text(value->val.string.val, value->val.string.len);
    else if (value->type == jbvBool)
        digest_int(value->val.boolean);
    else if (value->type == jbvNumeric)
    {
        char *number = numeric_normalize(value->val.numeric);
        digest_string(number);
        pfree(number);
    }
}

/* The server's own jsonb hash will not do: it gives 100 and -100 the same value. */
pg_uuid_t
digest_json(Jsonb *value)
{
    JsonbIterator *iterator = JsonbIteratorInit(&value->root);
    JsonbIteratorToken token;
    JsonbValue item;

    digest_begin();
    digest_int(JB_ROOT_IS_SCALAR(value));
    while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
    {
        if (token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM)
            digest_scalar(&item);
        else
            digest_int(-(int32) token);
    }
    return digest_end();
}
