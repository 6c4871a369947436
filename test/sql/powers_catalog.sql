-- Installed under default privileges that are too wide for tables and too narrow for functions
DROP EXTENSION dlq;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;
ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC;
CREATE EXTENSION dlq;
ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO PUBLIC;
\set ECHO none
\i test/lib/shop_regress.sql

SET client_min_messages = warning;

-- Something for every view to show, and for every function to act on
SELECT place(1) AS job \gset
SELECT version FROM dlq_correct(:'job', 'x', '{"a": 1}');
SELECT replay_id FROM dlq_replay(queue => 'orders', reason => 'x') \gset
SELECT FROM dlq_schedule('nightly', '@daily', 'orders');
SELECT FROM dlq_define_error('orders', code => '1', max_attempts => 2);
SELECT FROM dlq_set_secret('orders', 'token', 'abcdefgh');
SELECT FROM dlq_define_queue('mail', owner => 'shop');
SELECT dlq_enqueue('mail', '{}') IS NOT NULL;
SELECT lease FROM dlq_claim('mail') \gset
SELECT dlq_once('scope', 'key');

CREATE TABLE samples (argument text, value text);
INSERT INTO samples VALUES
    ('queue', 'orders'), ('step', 'capture'), ('job_id', :'job'), ('replay_id', :'replay_id'),
    ('lease', :'lease'), ('leases', ARRAY[:'lease']::text), ('reason', 'x'), ('note', 'x'),
    ('signature', (SELECT signature FROM dlq.signatures)), ('payload', '{}'), ('payloads', '[{}]'),
    ('result', '{}'), ('key', 'key'), ('scope', 'scope'), ('name', 'nightly'), ('value', 'abcdefgh'),
    ('cron', '@daily'), ('state', 'done'), ('error_class', 'bug'), ('message', 'x'), ('jobs', '1'),
    ('duration', '1 min'), ('role', 'shop'), ('powers', '{read}');

-- What each function needs, and which optional arguments it must be given. A new function that is
-- missing here fails this test.
CREATE TABLE needs (power text, name text, also text[]);
INSERT INTO needs SELECT power, 'dlq_' || split_part(f, ':', 1), string_to_array(split_part(f, ':', 2), ',')
FROM (VALUES
    ('define', 'define_queue define_step define_error:error_class set_secret drop_secret drop_step drop_queue pause resume schedule unschedule'),
    ('enqueue', 'enqueue enqueue_batch cancel'),
    ('once', 'once once_set_result once_result'),
    ('work', 'claim complete complete_batch fail extend unclaim'),
    ('read', 'inspect health metrics metric_rows'),
    ('reveal', 'reveal'),
    ('erase', 'erase:job_id,reason'),
    ('correct', 'correct:payload withdraw_correction reissue set_effect hold release resolve mark_fixed'),
    ('replay', 'dry_run replay:job_id,reason stop_replay reconcile'),
    ('approve', 'approve review'),
    ('ownership', 'grant:queue revoke:queue run:queue'),
    ('nothing', 'raise')) p (power, functions), string_to_table(functions, ' ') f;

CREATE FUNCTION call_of(name text, arguments jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT format('SELECT count(*) FROM %s(%s)', name, string_agg(format('%I => %L', key, value), ', '))
    FROM jsonb_each_text(arguments) $$;
CREATE VIEW calls AS
SELECT p.proname AS name, n.power, arguments, call_of(p.proname, arguments) AS statement
FROM pg_proc p LEFT JOIN needs n ON n.name = p.proname, LATERAL (
    SELECT coalesce(jsonb_object_agg(a.name, s.value), '{}')
    FROM unnest(p.proargnames[1:p.pronargs]) WITH ORDINALITY a (name, i)
    LEFT JOIN samples s ON s.argument = a.name
    WHERE a.i <= p.pronargs - p.pronargdefaults OR a.name = ANY (also)) given (arguments)
WHERE p.proname LIKE 'dlq\_%';
SELECT name AS unlisted FROM calls WHERE power IS NULL;

-- Runs a query as a new role with these powers, and undoes it all.
CREATE FUNCTION with_powers(powers text[], statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found text;
BEGIN
    CREATE ROLE tester;
    PERFORM dlq_grant('tester', powers) WHERE powers <> '{}';
    SET LOCAL ROLE tester;
    EXECUTE statement INTO found;
    RAISE SQLSTATE 'P0099';
EXCEPTION
    WHEN SQLSTATE 'P0099' THEN RETURN found;
    WHEN insufficient_privilege THEN RETURN 'refused';
    WHEN OTHERS THEN RETURN SQLSTATE;
END $$;
\set all '''{define,enqueue,once,work,read,reveal,erase,correct,replay,approve}''::text[]'

-- With no power, or with all but the one needed, each call is refused: none is listed.
SELECT count(*) > 35 FROM calls;
SELECT name, outcome FROM calls,
    LATERAL (VALUES ('{}'), (array_remove(:all, power))) held (powers),
    with_powers(powers, statement) outcome
WHERE power <> 'nothing' AND outcome <> 'refused' ORDER BY 1, 2;

-- That one power is enough: none is listed.
SELECT name FROM calls
WHERE CASE WHEN power = ANY (:all) THEN with_powers(ARRAY[power], statement) = 'refused' END ORDER BY 1;

-- Each view shows rows to a reader, and none to anyone else. No table can be read.
SELECT FROM dlq_grant('shop', '{read}');
CREATE VIEW relations AS
    SELECT relname, relkind, reloptions, format('SELECT count(*) > 0 FROM dlq.%I', relname) AS statement
    FROM pg_class WHERE relnamespace = 'dlq'::regnamespace AND relkind IN ('v', 'r', 'S');
SELECT count(*) > 12 FROM relations WHERE relkind = 'v';
SELECT relname FROM relations WHERE relkind = 'v' AND (
    with_powers('{read}', statement) <> 'true' OR
    with_powers(array_remove(:all, 'read'), statement) <> 'false' OR
    reloptions IS DISTINCT FROM '{security_barrier=true}') ORDER BY 1;
SELECT relname FROM relations WHERE relkind <> 'v' AND with_powers(:all, statement) <> 'refused';

-- Nothing can be written.
SELECT relname FROM pg_class WHERE relnamespace = 'dlq'::regnamespace
    AND has_table_privilege('shop', oid, 'INSERT, UPDATE, DELETE, TRUNCATE');

-- The views' helpers are open to all, and tell a stranger nothing. The rest of the schema's
-- functions cannot be called.
SELECT proname FROM pg_proc, with_powers('{}', format('SELECT f::text FROM dlq.%I(%s) f', proname, (
    SELECT string_agg(format('%L::%s', CASE WHEN type::regtype::text LIKE '%[]' THEN '{1}' ELSE '1' END,
                             type::regtype), ', ') FROM unnest(proargtypes) type))) outcome
WHERE pronamespace = 'dlq'::regnamespace AND outcome NOT IN ('refused', 'false', '{}') ORDER BY 1;

-- A power on one queue gives none on another.
CREATE ROLE neighbour;
SELECT FROM dlq_grant('neighbour', :all, 'mail');
SELECT signature FROM dlq.signatures \gset
SET ROLE neighbour;
SELECT count(*) FROM dlq_reconcile();
SELECT count(*) FROM dlq.cases;
SELECT left(refusal(call, :'job'), 5) FROM unnest(ARRAY[
    'dlq_inspect(%L)', $$dlq_reveal(%L, 'x')$$, $$dlq_resolve(%L, 'x')$$, $$dlq_erase(%L, 'x')$$,
    'dlq_dry_run(%L)', 'dlq_reconcile(%L)', format('dlq_reconcile(replay_id => %s)', :replay_id),
    format('dlq_reconcile(signature => %L)', :'signature')]) call;
RESET ROLE;

-- Every function, view, type and column explains itself: none is listed.
SELECT pg_describe_object(d.classid, d.objid, coalesce(a.attnum, 0)) FROM pg_depend d
JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'dlq' AND d.deptype = 'e'
LEFT JOIN pg_class c ON d.classid = c.tableoid AND d.objid = c.oid
LEFT JOIN LATERAL (SELECT 0 UNION ALL SELECT attnum FROM pg_attribute WHERE attrelid = c.oid) a (attnum) ON true
WHERE (d.classid = 'pg_proc'::regclass OR c.relkind = 'v') AND NOT EXISTS (
    SELECT FROM pg_description WHERE (classoid, objoid, objsubid) = (d.classid, d.objid, a.attnum));
SELECT attname FROM pg_attribute WHERE attrelid = 'dlq.job'::regclass AND col_description(attrelid, attnum) IS NULL;

-- A null, empty or extreme value in any one argument works, or is refused with a hint: none is listed.
CREATE FUNCTION unexplained(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE statement;
    RAISE SQLSTATE 'P0099' USING HINT = 'It worked, and is undone.';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN CASE WHEN hint = '' OR SQLSTATE = 'XX000' THEN SQLSTATE || ' ' || left(SQLERRM, 80) END;
END $$;
CREATE TABLE odd (type regtype, value text);
INSERT INTO odd SELECT type::regtype, unnest(NULL::text || list) FROM (VALUES
    ('text', ARRAY['', ' ', '''"%s\{(', repeat('é', 9000)]), ('text[]', '{"{}","{NULL}","{\"\"}"}'),
    ('uuid', '{}'), ('uuid[]', '{"{}","{NULL}"}'), ('boolean', '{t}'),
    ('jsonb', '{"null","[]","{}",1}'), ('integer', '{-2147483648,0,2147483647}'),
    ('bigint', '{-9223372036854775808,0,9223372036854775807}'), ('float8', '{NaN,-1,0,Infinity}'),
    ('interval', '{-1s,0,178000000 years}'), ('timestamptz', '{-infinity,infinity,2000-01-01Z}')) v (type, list);
SET client_min_messages = error;
SELECT c.name, a.name, left(o.value, 20), problem
FROM calls c JOIN pg_proc p ON p.proname = c.name,
    unnest(p.proargnames[1:p.pronargs], p.proargtypes::oid[]) a (name, type) JOIN odd o USING (type),
    unexplained(call_of(c.name, c.arguments || jsonb_build_object(a.name, o.value))) problem
WHERE problem IS NOT NULL AND c.name <> 'dlq_raise' AND a.name <> 'wait' ORDER BY 1, 2, 3;
