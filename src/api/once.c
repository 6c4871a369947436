/* dlq_once: an idempotency key for the application's own writes. */
#include "postgres.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "api/rights.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/uuid.h"
#include "engine/enqueue.h"
#include "store/keys.h"

#define DEFAULT_KEEP (30 * USECS_PER_DAY)

PG_FUNCTION_INFO_V1(dlq_once);
PG_FUNCTION_INFO_V1(dlq_once_set_result);
PG_FUNCTION_INFO_V1(dlq_once_result);

static pg_uuid_t
hash_arguments(FunctionCallInfo fcinfo)
{
    rights_require(NULL, POWER_ONCE);

    const text *scope = args_required_text(fcinfo, 0, "scope");
    const text *key = args_required_text(fcinfo, 1, "key");

    enqueue_check_key("scope", scope);
    enqueue_check_key("key", key);
    return keys_hash_for_scope(scope, key);
}

Datum
dlq_once(PG_FUNCTION_ARGS)
{
    Key key = {.hash = hash_arguments(fcinfo)};
    Jsonb *params = args_json(fcinfo, 2);
    int64 keep = PG_ARGISNULL(3) ? DEFAULT_KEEP : args_duration(fcinfo, 3, "keep");
    Key holder;

    enqueue_check_size("params", params, MAX_PAYLOAD_BYTES);
    if (keep == 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Keep it for as long as the caller may retry.",
               "keep must be more than zero");
    key.at = GetCurrentTimestamp() + keep;
    if (params != NULL)
        key.fingerprint = digest_json(params);
    if (keys_claim(&key, &holder))
        PG_RETURN_BOOL(true);
    if (params != NULL && uuid_is_set(&holder.fingerprint) &&
        !uuid_same(&holder.fingerprint, &key.fingerprint))
        refuse(ERRCODE_DLQ_CONFLICT,
               "Send the same params again, or use a new key for a new intent.",
               "this key was already used with other params");
    PG_RETURN_BOOL(false);
}

Datum
dlq_once_set_result(PG_FUNCTION_ARGS)
{
    pg_uuid_t hash = hash_arguments(fcinfo);
    Jsonb *result = args_required_json(fcinfo, 2, "result");
    Key key;

    enqueue_check_size("result", result, MAX_PAYLOAD_BYTES);
    if (keys_get(&hash, ACCESS_LOCK, &key) != FOUND_ROW)
        refuse(ERRCODE_NO_DATA_FOUND, "Call dlq_once with the same scope and key first.",
               "this key has not been taken");
    if (key.result != NULL && !json_equal(key.result, result))
        refuse(ERRCODE_DLQ_CONFLICT, "Set the result only where dlq_once returned true.",
               "this key already has another result");
    key.result = result;
    table_update(&key_table, &key);
    PG_RETURN_VOID();
}

Datum
dlq_once_result(PG_FUNCTION_ARGS)
{
    pg_uuid_t hash = hash_arguments(fcinfo);
    Key key;

    /* As of the transaction's start, so that a key which dlq_once just found is still there. */
    if (keys_get(&hash, ACCESS_READ, &key) != FOUND_ROW || key.result == NULL ||
        keys_is_lapsed(&key, GetCurrentTransactionStartTimestamp()))
        PG_RETURN_NULL();
    PG_RETURN_JSONB_P(key.result);
}
