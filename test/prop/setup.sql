-- Included by test/sql/prop_*.sql: the module's functions, and seeded generators.
CREATE FUNCTION digest_json(jsonb) RETURNS text AS 'dlq_prop', 'prop_digest_json' LANGUAGE c;
CREATE FUNCTION lease_print(uuid, bigint) RETURNS text AS 'dlq_prop', 'prop_lease_print' LANGUAGE c;
CREATE FUNCTION lease_parse(text) RETURNS text AS 'dlq_prop', 'prop_lease_parse' LANGUAGE c;
CREATE FUNCTION finding(text) RETURNS text AS 'dlq_prop', 'prop_finding' LANGUAGE c;
CREATE FUNCTION path_all(jsonb, text) RETURNS jsonb AS 'dlq_prop', 'prop_path_all' LANGUAGE c;
CREATE FUNCTION class(text) RETURNS text AS 'dlq_prop', 'prop_class' LANGUAGE c;
CREATE FUNCTION classify_sqlstate(text) RETURNS text
    AS 'dlq_prop', 'prop_classify_sqlstate' LANGUAGE c;
CREATE FUNCTION classify_http(int, idempotent bool) RETURNS text
    AS 'dlq_prop', 'prop_classify_http' LANGUAGE c;
CREATE FUNCTION http_is_unknown(int, has_retry_after bool) RETURNS bool
    AS 'dlq_prop', 'prop_http_is_unknown' LANGUAGE c;
CREATE FUNCTION apply_rules(queue jsonb, failure jsonb) RETURNS text
    AS 'dlq_prop', 'prop_apply_rules' LANGUAGE c;
CREATE FUNCTION backoff(base bigint, factor float8, cap bigint, jitter float8, attempt int,
    draw float8) RETURNS bigint AS 'dlq_prop', 'prop_backoff' LANGUAGE c;
CREATE FUNCTION mask_text(text, payload jsonb = NULL, queue jsonb = NULL) RETURNS text
    AS 'dlq_prop', 'prop_mask_text' LANGUAGE c;
CREATE FUNCTION mask_json(jsonb, payload jsonb = NULL, queue jsonb = NULL) RETURNS jsonb
    AS 'dlq_prop', 'prop_mask_json' LANGUAGE c;
CREATE FUNCTION pattern(text) RETURNS text AS 'dlq_prop', 'prop_pattern' LANGUAGE c;
CREATE FUNCTION signature(jsonb, text) RETURNS text AS 'dlq_prop', 'prop_signature' LANGUAGE c;
CREATE FUNCTION match_records(queue jsonb, payload jsonb, records jsonb) RETURNS jsonb
    AS 'dlq_prop', 'prop_match' LANGUAGE c;
CREATE FUNCTION match_check(jsonb) RETURNS bool AS 'dlq_prop', 'prop_match_check' LANGUAGE c;
CREATE FUNCTION match_differs(queue jsonb, jsonb, jsonb) RETURNS bool
    AS 'dlq_prop', 'prop_match_differs' LANGUAGE c;
CREATE FUNCTION patch_apply(jsonb, jsonb) RETURNS jsonb
    AS 'dlq_prop', 'prop_patch_apply' LANGUAGE c;
CREATE FUNCTION patch_diff(jsonb, jsonb, queue jsonb = NULL) RETURNS jsonb
    AS 'dlq_prop', 'prop_patch_diff' LANGUAGE c;
CREATE FUNCTION cron_next(text, after timestamptz, zone text = 'UTC') RETURNS timestamptz
    AS 'dlq_prop', 'prop_cron_next' LANGUAGE c;

CREATE FUNCTION any_int(low int, high int) RETURNS int
    RETURN low + floor(random() * (high - low + 1));

CREATE FUNCTION any_of(VARIADIC choices text[]) RETURNS text
    RETURN choices[any_int(1, cardinality(choices))];

CREATE FUNCTION any_text(alphabet text, size int) RETURNS text
    RETURN (SELECT string_agg(substr(alphabet, any_int(1, length(alphabet)), 1), '')
            FROM generate_series(1, size));

CREATE FUNCTION any_uuid() RETURNS uuid RETURN md5(random()::text)::uuid;

-- Few keys and scalars, so that two documents often overlap.
CREATE FUNCTION any_json(depth int, keys text[] = '{a,b,c,"d e"}',
    scalars text[] = ARRAY['1', '1.0', '-1', '100', '1e2', '0', '"1"', '""', '"a"', '"é"', 'true',
                           'false', 'null'])
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    kind int := any_int(1, CASE WHEN depth > 0 THEN 5 ELSE 1 END);
    result jsonb := CASE kind WHEN 1 THEN any_of(VARIADIC scalars) WHEN 2 THEN '[]' ELSE '{}' END;
BEGIN
    FOR i IN 1 .. CASE kind WHEN 1 THEN 0 ELSE any_int(0, 3) END LOOP
        result := result || CASE kind
            WHEN 2 THEN jsonb_build_array(any_json(depth - 1, keys, scalars))
            ELSE jsonb_build_object(any_of(VARIADIC keys), any_json(depth - 1, keys, scalars)) END;
    END LOOP;
    RETURN result;
END $$;

-- The SQLSTATE and message of an expression that fails.
CREATE FUNCTION refusal(expression text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || expression;
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

DO $$ BEGIN PERFORM setseed(0.42); END $$;
SET jit = off;
SET timezone = 'UTC';
SET datestyle = 'ISO';
\pset format unaligned
\pset tuples_only on
\pset fieldsep ' | '
\pset null '(null)'
