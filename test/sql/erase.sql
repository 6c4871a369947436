\set ECHO none
\i test/lib/shop_regress.sql

-- Which of dlq's tables hold this text anywhere?
CREATE FUNCTION holders(needle text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class
    WHERE CASE WHEN relnamespace = 'dlq'::regnamespace AND relkind = 'r' THEN
        query_to_xml(format('SELECT t::text FROM %s t', oid::regclass), false, false, '')::text
            ILIKE '%' || needle || '%' END $$;
\set ann '''{"subject": "zelda"}'''

SET ROLE shop;
CREATE FUNCTION greet(jsonb) RETURNS void LANGUAGE plpgsql AS
    $$ BEGIN RAISE 'cannot greet %', $1 ->> 'name'; END $$;
RESET ROLE;
SELECT FROM dlq_define_queue('hello', owner => 'shop', handler => 'greet');
INSERT INTO taxes VALUES ('OK');

SELECT place(1, extra => '{"name": "Zelda", "tax": "OK"}', headers => :ann) AS done \gset
SELECT place(2, extra => '{"name": "Zelda"}', headers => :ann) AS dead \gset
SELECT place(3, extra => '{"name": "Yuri"}', headers => '{"subject": "yuri"}') AS other \gset
SELECT version FROM dlq_correct(:'dead', 'moved', '{"name": "Zelda Z"}');
SELECT dlq_enqueue('hello', '{"name": "Zelda"}', 'zelda:1', :ann, ordering_key => 'zelda') AS head \gset
SELECT dlq_enqueue('hello', '{"name": "Zelda"}', 'zelda:2', :ann, ordering_key => 'zelda') AS blocked \gset
SELECT dlq_run('hello');
SELECT state, to_investigate FROM dlq_replay(queue => 'hello', reason => 'trying');
SELECT holders('zelda');

SELECT refusal($$dlq_erase(reason => 'x')$$);
SELECT refusal($$dlq_erase(%L, 'x', 'zelda')$$, :'dead');
SELECT refusal($$dlq_erase(%L)$$, :'dead');

-- All or nothing: a queue without the power, then a running job
CREATE ROLE clerk;
SELECT FROM dlq_grant('clerk', '{erase}', 'orders');
SET ROLE clerk;
SELECT refusal($$dlq_erase(subject => 'zelda', reason => 'x')$$);
RESET ROLE;
SELECT FROM dlq_define_queue('mail', owner => 'shop');
SELECT dlq_enqueue('mail', '"Zelda"', headers => :ann) AS running \gset
SELECT lease FROM dlq_claim('mail') \gset
SELECT refusal($$dlq_erase(subject => 'zelda', reason => 'x')$$);
SELECT count(dlq_unclaim(:'lease'));

\set VERBOSITY terse
SELECT dlq_erase(subject => ' Zelda', reason => 'a near miss');
SELECT dlq_erase(subject => 'zelda', reason => 'zelda asked');
SELECT holders('zelda') IS NULL, holders('yuri');
SELECT dlq_erase(subject => 'zelda', reason => 'again'), dlq_erase(:'dead', 'again');
SELECT state FROM dlq.jobs WHERE job_id IN (:'done', :'blocked', :'running') ORDER BY job_id;
SELECT state, verdict, erased, key, payload, error, effects(job_id) FROM dlq.cases WHERE job_id = :'dead';
SELECT reason, count(*) FROM dlq.audit_log WHERE action = 'erase' GROUP BY 1;
SELECT refusal($$dlq_reveal(%L, 'x')$$, :'done');
SELECT add_probe();
SELECT verdict FROM dlq_reconcile(:'done');

-- The cause still explains the cases that are left.
SELECT open, error FROM dlq.signatures WHERE queue = 'orders';

-- A redelivery does not bring a job back, and the ordering key is free.
SELECT dlq_enqueue('hello', '{"name": "Zelda"}', 'zelda:2') = :'blocked';
SELECT holders('zelda') IS NULL;
SELECT dlq_enqueue('hello', '{}', ordering_key => 'zelda') IS NOT NULL;
SELECT dlq_run('hello');

SELECT dlq_erase(:'other', 'by id');
SELECT holders('yuri') IS NULL;

-- Cases that a plan did not try take the error of one that it did, and lose it with that one.
SET ROLE shop;
CREATE OR REPLACE FUNCTION greet(jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'closed'; END $$;
RESET ROLE;
SELECT FROM dlq_define_queue('crowd', owner => 'shop', handler => 'greet');
SELECT count(dlq_enqueue('crowd', '{"name": "Ann"}')) FROM generate_series(1, 99);
SELECT dlq_enqueue('crowd', '{"name": "Xenia"}') AS last \gset
SELECT dlq_run('crowd');
CREATE OR REPLACE FUNCTION greet(jsonb) RETURNS void LANGUAGE plpgsql AS
    $$ BEGIN RAISE 'cannot greet %', $1 ->> 'name'; END $$;
SELECT to_investigate FROM dlq_replay(queue => 'crowd', reason => 'trying');
SELECT count(*) > 1 FROM dlq.replay_items WHERE why LIKE '%Xenia';
SELECT dlq_erase(:'last', 'by id');
SELECT holders('xenia') IS NULL;
