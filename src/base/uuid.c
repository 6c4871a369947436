/* Job ids, effect keys and lease tokens. */
#include "postgres.h"

#include <ctype.h>

#include "common/pg_prng.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "base/uuid.h"

#define VARIANT_MASK (UINT64CONST(3) << 62)
#define LEASE_BYTES (UUID_LEN + sizeof(int64))

uint64
uuid_random_bits(void)
{
    /* Not the global generator, which setseed() and other extensions may steer. */
    static pg_prng_state state;
    static bool seeded;

    if (!seeded && !(seeded = pg_prng_strong_seed(&state)))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not draw random bytes"));
    return pg_prng_uint64(&state);
}

pg_uuid_t
uuid_at(TimestampTz moment)
{
    uint64 micros = (uint64) moment + (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY;
    uint64 fraction = micros % 1000 * 4096 / 1000; /* RFC 9562, section 6.2, method 3 */
    uint64 halves[2] = {
        pg_hton64(micros / 1000 << 16 | 0x7000 | fraction),
        pg_hton64((uuid_random_bits() & ~VARIANT_MASK) | UINT64CONST(1) << 63),
    };
    pg_uuid_t id;

    memcpy(id.data, halves, UUID_LEN);
    return id;
}

pg_uuid_t
uuid_salted(const pg_uuid_t *id, uint64 salt)
{
    uint64 halves[2];
    pg_uuid_t salted;

    memcpy(halves, id->data, UUID_LEN);
    halves[1] ^= pg_hton64(salt & ~VARIANT_MASK);
    memcpy(salted.data, halves, UUID_LEN);
    return salted;
}

char *
uuid_print(const pg_uuid_t *id)
{
    static const int groups[] = {4, 2, 2, 2, 6};
    const char *bytes = (const char *) id->data;
    char *printed = palloc(UUID_TEXT_LEN + 1);
    char *end = printed;

    /* uuid_out is several times slower, and every external step needs this. */
    for (size_t i = 0; i < lengthof(groups); bytes += groups[i++])
    {
        end += hex_encode(bytes, groups[i], end);
        *end++ = '-';
    }
    end[-1] = '\0';
    return printed;
}

char *
lease_print(const pg_uuid_t *job_id, int64 fence)
{
    char bytes[LEASE_BYTES];
    char *token = palloc(2 * LEASE_BYTES + 1);

    memcpy(bytes, job_id->data, UUID_LEN);
    memcpy(bytes + UUID_LEN, &fence, sizeof(fence));
    token[hex_encode(bytes, LEASE_BYTES, token)] = '\0';
    return token;
}

bool
lease_parse(const char *token, size_t length, pg_uuid_t *job_id, int64 *fence)
{
    char bytes[LEASE_BYTES];

    if (length != 2 * LEASE_BYTES)
        return false;
    for (size_t i = 0; i < length; i++)
        if (!isxdigit((unsigned char) token[i]))
            return false;
    hex_decode(token, length, bytes);
    memcpy(job_id->data, bytes, UUID_LEN);
    memcpy(fence, bytes + UUID_LEN, sizeof(*fence));
    return *fence != 0;
}
