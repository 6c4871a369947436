\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE TABLE ran (id serial, name text);
CREATE TABLE broken (name text);
CREATE FUNCTION work(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF job.key IN (TABLE public.broken) THEN RAISE 'broken'; END IF;
    INSERT INTO public.ran (name) VALUES (job.key);
END $$;
CREATE FUNCTION put(queue text, name text, version bigint DEFAULT NULL, priority int DEFAULT 0)
    RETURNS text LANGUAGE sql AS $$
    SELECT dlq_enqueue(queue, '{}', name, ordering_key => left(name, 1), version => version,
                       priority => priority);
    SELECT name $$;
CREATE FUNCTION job(name text) RETURNS uuid LANGUAGE sql STABLE
    AS $$ SELECT job_id FROM dlq.jobs WHERE key = name $$;
CREATE VIEW open AS
    SELECT string_agg(key || ':' || state, ' ' ORDER BY key) FROM dlq.jobs
    WHERE state NOT IN ('done', 'cancelled');
CREATE FUNCTION run() RETURNS text LANGUAGE sql AS $$
    SELECT dlq_run('sql');
    WITH gone AS (DELETE FROM ran RETURNING *) SELECT string_agg(name, ' ' ORDER BY id) FROM gone $$;
SELECT FROM dlq_define_queue('sql', handler => 'work');
SELECT FROM dlq_define_queue('pull', backoff => '1h', retry_window => '1 day');

-- A priority does not jump its own key's line. A case holds up that key alone.
INSERT INTO broken VALUES ('a2');
SELECT put('sql', 'a1'), put('sql', 'a2'), put('sql', 'a3', priority => 9), put('sql', 'b1');
TABLE open;
SELECT run();
TABLE open;
SELECT state, to_replay FROM dlq_replay(job('a2'), 'still broken');
DELETE FROM broken;
SELECT state FROM dlq_replay(job('a2'), 'fixed');
SELECT run();

-- Each way of closing a case lets the key move on. A hold does not.
INSERT INTO broken VALUES ('c1'), ('d1'), ('e1'), ('f1');
SELECT count(put('sql', key || n)) FROM unnest('{c, d, e, f}'::text[]) key, generate_series(1, 2) n;
SELECT run();
SELECT FROM dlq_resolve(job('c1'), 'by hand');
SELECT dlq_erase(job('d1'), 'asked for');
SELECT FROM dlq_hold(job('e1'), 'asked');
SELECT run();
SELECT FROM dlq_resolve(job('e1'), 'by hand');
SELECT run();

-- A reissue takes the place of the job that it replaces.
SELECT FROM dlq_reissue(job('f1'), 'anew', '{"x": 1}', 'f1b');
SELECT run();

-- Cancelling from the middle lets nothing go early; from the front, it lets the next go.
SELECT count(put('sql', 'g' || n)) FROM generate_series(1, 4) n;
SELECT dlq_cancel(job('g2'));
TABLE open;
SELECT dlq_cancel(job('g1'));
TABLE open;
SELECT run();

-- A cancel that is rolled back leaves the job in front, also for the session that saw it gone.
SELECT put('sql', 'i1');
BEGIN;
SELECT dlq_cancel(job('i1')), put('sql', 'i2');
ROLLBACK;
SELECT put('sql', 'i3');
TABLE open;
SELECT run();

-- What is rolled back, or is a duplicate, takes no place.
BEGIN;
SELECT put('sql', 'h1');
SAVEPOINT undone;
SELECT put('sql', 'h2');
ROLLBACK TO undone;
SELECT put('sql', 'h3'), put('sql', 'h1');
COMMIT;
SELECT run();

-- An older version becomes a case and holds up nothing. An equal one runs, as does one with none.
SELECT put('sql', 'v1', 0), put('sql', 'v2', 5), put('sql', 'v3', 4), put('sql', 'v4', 5),
       put('sql', 'v5'), put('sql', 'w1', -1);
SELECT run();
SELECT key, error_class, error_code FROM dlq.dead_letters;
SELECT to_close FROM dlq_replay(job('v3'), 'out of date');
SELECT run();
SELECT verdict FROM dlq.cases WHERE key = 'v3';

-- A version that was cancelled, or closed without running, is not applied.
INSERT INTO broken VALUES ('x2');
SELECT put('sql', 'x1', 9), put('sql', 'x2', 8), put('sql', 'x3', 1);
SELECT dlq_cancel(job('x1')), run();
SELECT FROM dlq_resolve(job('x2'), 'dropped');
SELECT run();

-- A pull step: one at a time, through an unclaim and a retry. Each queue has its own keys.
SELECT put('pull', 'v6', 1), put('pull', 'v7', 0), put('pull', 'v8', 2), put('pull', 'v9');
SELECT key, lease FROM dlq_claim('pull', 10) \gset
SELECT :'key', count(*) FROM dlq_claim('pull', 10);
SELECT dlq_unclaim(:'lease');
SELECT key, ordering_key, version, lease FROM dlq_claim('pull', 10) \gset
SELECT :'key', :'ordering_key', :'version';
SELECT key, lease FROM dlq_claim('pull', 10, complete => ARRAY[:'lease']) \gset
SELECT :'key', dlq_fail(:'lease', 'quota', 'later');
SELECT count(*) FROM dlq_claim('pull', 10);
TABLE open;
SELECT dlq_cancel(job('v8')), dlq_cancel(job('v9')), dlq_resolve(job('v7'), 'old');

-- A delayed job holds up those behind it, and keeps its own time when its turn comes.
SELECT put('pull', 'y1');
SELECT FROM dlq_enqueue('pull', '{}', 'y2', ordering_key => 'y', run_at => now() + '1 day');
SELECT put('pull', 'y3');
SELECT key, dlq_complete(lease) FROM dlq_claim('pull', 10);
TABLE open;
SELECT dlq_cancel(job('y2')), dlq_cancel(job('y3'));

SELECT (SELECT count(*) FROM dlq.lane) AS places, (SELECT count(*) FROM dlq.bell) AS bells;

\set VERBOSITY sqlstate
SELECT dlq_enqueue('sql', '{}', version => 1);
SELECT dlq_enqueue('sql', '{}', ordering_key => '');
SELECT dlq_enqueue('sql', '{}', ordering_key => repeat('k', 1025));
