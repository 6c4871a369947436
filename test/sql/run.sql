\i test/lib/jobs.sql

-- A whole test in a transaction that rolls back, with a paused queue and a delayed job
SELECT FROM dlq_pause('work');
BEGIN;
SELECT FROM dlq_define_queue('mine', handler => 'work');
SELECT dlq_enqueue('mine', '1') AS one, dlq_enqueue('work', '2', run_at => now() + '1 year') AS two \gset
SELECT dlq_run(queue => 'mine'), what_ran(), fate(:'one'), fate(:'two');
SELECT dlq_run(), what_ran(), fate(:'two');
SELECT attempt('SELECT 1 / 0');
ROLLBACK;
SELECT (SELECT count(*) FROM dlq.jobs), (SELECT count(*) FROM dlq.attempts), (SELECT count(*) FROM dlq.signatures);

-- A committed job is back in place after a run that rolls back.
SELECT dlq_enqueue('work', '3') AS job \gset
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT dlq_run(), fate(:'job');
ROLLBACK;
SELECT fate(:'job'), dlq_run(), what_ran();

-- An external step waits unless it has a stub, which is its result or spells out a failure.
CREATE FUNCTION receipt(job dlq.job) RETURNS jsonb LANGUAGE sql RETURN job.results #> '{capture,id}';
SELECT FROM dlq_define_queue('orders', max_attempts => 2);
SELECT FROM dlq_define_step('orders', 'capture', url => 'https://pay.invalid/charges');
SELECT FROM dlq_define_step('orders', 'receipt', handler => 'receipt');
SELECT FROM dlq_define_step('orders', 'mail');
CREATE FUNCTION story(stubs jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    job uuid := dlq_enqueue('orders', '{"amount": 100}');
    worked bigint := dlq_run('orders', stubs);
    told text := concat_ws(' / ', worked, fate(job), effects(job),
                           (SELECT result FROM dlq.effects WHERE job_id = job AND step = 'receipt'));
BEGIN
    PERFORM dlq_cancel(job);
    RETURN told;
END $$;
SELECT story(stubs::jsonb) FROM unnest(ARRAY[
    NULL,
    '{"capture": {"id": "ch_1"}}',
    '{"capture": {"result": {"id": "ch_2"}}, "mail": null}',
    '{"capture": {"id": "ch_3", "result": "approved"}, "mail": true}',
    '{"capture": {"error_class": "precondition", "code": "card_declined", "message": "no funds"}}',
    '{"capture": {"error_class": "quota"}}',
    '{"capture": {"error_class": "timeout"}}',
    '{"capture": {"error_class": "timeout", "effect": "absent"}}']) stubs;

-- A stub may answer the step's probe.
SELECT FROM dlq_define_step('orders', 'capture', probe_url => 'https://pay.invalid/charges?key={effect_key}',
                            match => '{"amount": "$.amount"}');
SELECT story(jsonb_build_object('mail', true, 'capture', jsonb_build_object('error_class', 'timeout', 'probe', records)))
FROM unnest('{"[{\"id\": \"ch_4\", \"amount\": 100}]", "[]", "[{\"amount\": 1}]"}'::jsonb[]) records;

SELECT refusal(statement) FROM unnest(ARRAY[
    $$dlq_run('nowhere')$$,
    $$dlq_run(stubs => '[]')$$,
    $$dlq_run(stubs => '{"captur": {}}')$$,
    $$story('{"capture": {"error_class": "oops"}}')$$]) statement;
SELECT attempt('SELECT dlq_run()');

-- The caller's settings and constraint modes survive, and a deferred violation is its maker's.
CREATE TABLE parent (id integer PRIMARY KEY);
CREATE TABLE child (id integer REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
BEGIN;
SET LOCAL work_mem = '5MB';
SELECT attempt($$SET work_mem = '6MB'$$), current_setting('work_mem');
SELECT attempt('INSERT INTO child VALUES (1)');
SELECT attempt('INSERT INTO child VALUES (2); INSERT INTO parent VALUES (2)');
INSERT INTO child VALUES (3);
SELECT left(refusal($$attempt('SELECT')$$), 5);
INSERT INTO parent VALUES (3);
COMMIT;
TABLE child;

-- As in a worker, a handler's temporary tables last for its own call. The caller's stay.
BEGIN;
CREATE TEMP TABLE callers (n integer);
SELECT attempt('CREATE TEMP TABLE scratch (id serial PRIMARY KEY) ON COMMIT DROP; INSERT INTO callers VALUES (1)')
FROM generate_series(1, 2);
SELECT count(*), to_regclass('scratch') FROM callers;
COMMIT;

-- A handler that is replaced counts from the next job on, and a long run does not pile up memory.
BEGIN;
CREATE FUNCTION version(jsonb) RETURNS integer LANGUAGE sql RETURN 1;
SELECT FROM dlq_define_queue('many', handler => 'public.version');
SELECT count(dlq_enqueue('many', '1')) FROM generate_series(1, 2000);
SELECT dlq_run('many');
SELECT sum(total_bytes) < 16e6 FROM pg_backend_memory_contexts;
CREATE OR REPLACE FUNCTION version(jsonb) RETURNS integer LANGUAGE sql RETURN 2;
SELECT dlq_enqueue('many', '1') AS job \gset
SELECT dlq_run('many');
SELECT result FROM dlq.effects WHERE job_id = :'job';
ROLLBACK;

-- The caller's own timeout stops the run, and is not the job's failure.
SELECT submit('SELECT pg_sleep(100)') AS job \gset
\set VERBOSITY sqlstate
SET statement_timeout = '50ms';
SELECT dlq_run('work');
RESET statement_timeout;
SELECT fate(:'job'), dlq_cancel(:'job');

-- A membership that allows no SET ROLE, as there is from PostgreSQL 16, lends no rights either.
CREATE ROLE regress_vault;
CREATE ROLE regress_keeper;
DO $$ BEGIN
    PERFORM dlq_define_queue('vault', owner => 'regress_vault'), dlq_grant('regress_keeper', '{work}', 'vault');
    IF current_setting('server_version_num')::int >= 160000 THEN
        EXECUTE 'GRANT regress_vault TO regress_keeper WITH SET FALSE, INHERIT FALSE';
    END IF;
END $$;
SET ROLE regress_keeper;
SELECT dlq_run('vault');
RESET ROLE;
