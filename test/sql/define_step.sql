\set SHOW_CONTEXT never
\pset null -

CREATE TABLE trail (n serial, step text);
CREATE FUNCTION note(job dlq.job) RETURNS void LANGUAGE sql
    AS $$ INSERT INTO trail (step) VALUES (job.step) $$;
CREATE FUNCTION ran() RETURNS text[] LANGUAGE sql
    AS $$ WITH gone AS (DELETE FROM trail RETURNING *) SELECT array_agg(step ORDER BY n) FROM gone $$;
CREATE VIEW steps AS
    SELECT position, step, kind, revision FROM dlq.steps WHERE queue = 'q' ORDER BY position;

-- The first step replaces the implicit one, and a job that waited there runs it.
SELECT dlq_define_queue('q');
SELECT dlq_enqueue('q', '{}') AS job \gset
SELECT dlq_define_step('q', 'a', 'note'), dlq_define_step('q', 'c', 'note', after => 'a');
SELECT dlq_define_step('q', 'b', 'note', after => 'a');
SELECT * FROM steps;

-- The same migration again, over a live job.
SELECT dlq_define_step('q', 'a', 'note'), dlq_define_step('q', 'c', 'note', after => 'a');
SELECT dlq_define_step('q', 'b', 'note', after => 'a');
SELECT * FROM steps;

-- A true move waits for an empty queue.
SELECT dlq_define_step('q', 'a', after => 'c');
SELECT dlq_run('q') > 0 AS worked, ran();
SELECT dlq_define_step('q', 'a', after => 'c');
SELECT dlq_define_step('q', 'b', timeout => '5s');
SELECT * FROM steps;
SELECT dlq_define_step('q', 'a', after => 'a');
SELECT dlq_define_step('q', 'd', after => 'B');
SELECT dlq_define_step('q', 'A', 'note');
SELECT dlq_define_step('q', 'a ', 'note');
SELECT dlq_define_step('q', '', 'note');
SELECT dlq_define_step('Q', 'a', 'note');

-- Dropping, and using the name again.
SELECT dlq_enqueue('q', '{}') AS job \gset
SELECT dlq_drop_step('q', 'b');
SELECT dlq_drop_step('q', 'c');
SELECT dlq_drop_step('q', 'c');
SELECT dlq_define_step('q', 'c', 'note');
SELECT dlq_run('q') > 0 AS worked, ran();
SELECT dlq_drop_step('q', 'b'), dlq_drop_step('q', 'c');
SELECT dlq_drop_step('q', 'a');

-- An open case holds its own step alone.
CREATE FUNCTION refuse(jsonb) RETURNS int LANGUAGE sql AS $$ SELECT 1 / 0 $$;
SELECT dlq_define_step('q', 'fails', 'refuse'), dlq_define_step('q', 'later');
SELECT dlq_enqueue('q', '{}') AS job \gset
SELECT dlq_run('q') > 0 AS worked, ran();
SELECT dlq_drop_step('q', 'fails');
SELECT dlq_drop_step('q', 'later');

-- The shorthand is the step main. A first step that follows main keeps it.
SELECT dlq_define_queue('short', handler => 'note'), dlq_define_step('short', 'next');
SELECT dlq_define_queue('short', url => 'https://example.com/in', idempotent => true);
SELECT dlq_define_queue('kept'), dlq_define_step('kept', 'next', after => 'main');
SELECT queue, step, kind, handler, url, idempotent, external FROM dlq.steps
WHERE queue <> 'q' ORDER BY queue, position;
SELECT dlq_define_queue('q', handler => 'note');

-- Functions, as people name them.
CREATE SCHEMA app;
CREATE FUNCTION app."Mixed Case"(jsonb) RETURNS text LANGUAGE sql AS $$ SELECT 'x' $$;
CREATE FUNCTION twice(jsonb) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION twice(dlq.job) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION once(jsonb) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION once(text) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION wrong(text) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION records(dlq.job) RETURNS SETOF jsonb LANGUAGE sql AS $$ SELECT '{}'::jsonb $$;
CREATE FUNCTION pg_temp.fleeting(jsonb) RETURNS void LANGUAGE sql AS '';
CREATE PROCEDURE proc(jsonb) LANGUAGE sql AS '';
CREATE FUNCTION try(options text, shown text, OUT state text, OUT result text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT dlq_define_step(''kept'', ''next'', %s)', options);
    EXECUTE format('SELECT ''ok'', %s FROM dlq.steps WHERE (queue, step) = (''kept'', ''next'')', shown)
        INTO state, result;
EXCEPTION WHEN OTHERS THEN
    SELECT SQLSTATE, SQLERRM INTO state, result;
END $$;
SELECT name, t.* FROM unnest(ARRAY[
    ' NOTE ', 'public . note', 'note()', 'note( DLQ.job )', 'app."Mixed Case"', 'once',
    'twice(jsonb)', 'twice', 'wrong', 'once(text)', 'records', 'proc', 'missing', 'nowhere.note',
    'missing(jsonb)', 'pg_temp.fleeting', 'https://example.com', ''
]) name, try(format('handler => %L', name), 'handler') t;
SELECT dlq_define_step('kept', 'next', handler => 'twice');

-- The other options.
SELECT options, t.* FROM (VALUES
    ($$probe => 'records'$$, 'probe'),
    ($$probe_url => 'https://example.com/{effect_key}'$$, '(probe, probe_url)'),
    ($$compensate => 'note'$$, 'compensate'),
    ($$url => ' https://example.com/a '$$, '(kind, handler, url)'),
    ($$method => ' put', encoding => 'Form '$$, '(method, encoding)'),
    ($$reset => '{method,encoding,url}'$$, '(method, encoding, kind)'),
    ($$probe => 'note'$$, '1'),
    ($$probe => 'records', probe_url => 'https://a.test'$$, '1'),
    ($$url => 'example.com'$$, '1'),
    ($$url => 'https://example.com/{nothing}'$$, '1'),
    ($$method => 'FETCH'$$, '1'),
    ($$encoding => 'xml'$$, '1'),
    ($$headers => '[]'$$, '1'),
    ($$match => '["amount"]'$$, '1'),
    ($$probe_delay => '-1 min'$$, '1')
) given (options, shown), try(options, shown) t;

-- 64 steps, whatever has been dropped.
SELECT dlq_define_queue('long');
SELECT count(dlq_define_step('long', 's' || n, 'note')) FROM generate_series(1, 64) n;
SELECT dlq_define_step('long', 's65', 'note');
SELECT dlq_drop_step('long', 's1'), dlq_define_step('long', 's65', 'note');
SELECT dlq_enqueue('long', '{}') AS job \gset
SELECT dlq_run('long') > 0 AS worked,
    ran() = ARRAY(SELECT 's' || n FROM generate_series(2, 65) n) AS in_order;
