-- The application under torture: its queues, handlers and producers.
-- Takes :seed, :jobs, :batch (jobs in a transaction) and :origin (the mock destination).
CREATE ROLE shop LOGIN;
CREATE ROLE clerk LOGIN IN ROLE shop;
GRANT ALL ON SCHEMA public TO shop;

CREATE FUNCTION dice(n bigint, purpose integer) RETURNS float8 LANGUAGE sql IMMUTABLE
    RETURN (hashint8extended(n * 8 + purpose, :seed) & 1048575) / 1048576::float8;

-- The share of jobs with several steps. A small run needs a larger one to meet every fate.
CREATE FUNCTION rich() RETURNS float8 LANGUAGE sql IMMUTABLE
    RETURN greatest(0.12, least(0.8, 3000.0 / :jobs));

CREATE FUNCTION numbers_of(batch integer) RETURNS SETOF integer LANGUAGE sql IMMUTABLE
    BEGIN ATOMIC SELECT generate_series(batch * :batch + 1, least((batch + 1) * :batch, :jobs)); END;

SET ROLE shop;

-- None of these has a unique index, which would hide a repeat.
CREATE TABLE placed (n integer, batch integer, queue text, job_id uuid, payload jsonb);
CREATE INDEX ON placed (batch);
CREATE TABLE placed_again (n integer, job_id uuid);
CREATE TABLE cancelled (job_id uuid);
CREATE TABLE written (position bigserial, n integer, step text, undo boolean, effect_key text,
                      replayed boolean, payload_hash integer);
CREATE INDEX ON written (effect_key) WHERE step = 'archive';

CREATE TABLE fixed (job_id uuid PRIMARY KEY);

-- A job's fate strikes after the write of the step named in "at", which must then be rolled back.
CREATE FUNCTION work(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    fate text := job.payload ->> 'fate';
BEGIN
    INSERT INTO written VALUES (DEFAULT, (job.payload -> 'n')::integer, job.step, false,
        job.effect_key, job.replay_id IS NOT NULL, jsonb_hash(job.payload - 'fate'));
    IF fate IS NULL OR job.payload ->> 'at' <> job.step THEN
        RETURN;
    ELSIF fate = 'slow' THEN
        PERFORM pg_sleep(0.12);
    ELSIF fate = 'stale' OR EXISTS (SELECT FROM fixed WHERE job_id = job.job_id) THEN
        RETURN;
    ELSIF fate <> 'flaky' THEN
        PERFORM dlq_raise('reference', 'the job is ' || fate, code => fate);
    ELSIF job.attempt = 1 THEN
        PERFORM dlq_raise('contention', 'try again');
    END IF;
END $$;

CREATE FUNCTION undo(job dlq.job) RETURNS void LANGUAGE sql AS $$
    INSERT INTO written VALUES (DEFAULT, (job.payload -> 'n')::integer, job.step, true,
        job.effect_key, true, jsonb_hash(job.payload - 'fate')) $$;

CREATE FUNCTION find_archived(job dlq.job) RETURNS SETOF jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('n', n) FROM written
    WHERE step = 'archive' AND effect_key = job.effect_key $$;

-- All that a job is follows from the seed and its number. The mock keeps a book for each ordering
-- key, and for each job without one.
CREATE FUNCTION planned(batch integer)
RETURNS TABLE (n integer, queue text, key text, lane text, payload jsonb) LANGUAGE sql STABLE AS $$
    SELECT n, queue, CASE WHEN queue <> 'bulk' OR n % 4 = 0 THEN 'job ' || n END, lane,
           jsonb_strip_nulls(jsonb_build_object(
               'n', n, 'lane', lane, 'fate', fate,
               'book', CASE WHEN queue NOT IN ('bulk', 'accounts') THEN coalesce(lane, 'job-' || n) END,
               'at', CASE WHEN fate IS NOT NULL THEN
                   CASE queue WHEN 'bulk' THEN 'post' WHEN 'accounts' THEN 'credit' ELSE 'invoice' END END,
               -- Too large and too random to stay in its row.
               'pad', CASE WHEN dice(n, 3) < 0.02 * rich() THEN
                   (SELECT string_agg(md5(n || ' ' || i), '') FROM generate_series(1, 300) i) END))
    FROM (SELECT n, CASE width_bucket(dice(n, 0) / rich(), '{0.5, 0.72, 0.85, 1}'::float8[])
                    WHEN 0 THEN 'accounts' WHEN 1 THEN 'orders' WHEN 2 THEN 'hooks' WHEN 3 THEN 'mail'
                    ELSE 'bulk' END AS queue
          FROM numbers_of(batch) n OFFSET 0) kind,
    LATERAL (SELECT
        CASE WHEN queue IN ('accounts', 'hooks') THEN
            format('%s-%s-%s', queue, floor(n * rich() / 600), floor(dice(n, 1) * 30)) END AS lane,
        ('{flaky,flaky,flaky,broken,broken,malformed,doomed,doomed,redone,dropped,erased,stale}'::text[])
            [1 + floor(12 * dice(n, 2) / CASE queue WHEN 'bulk' THEN 0.001 WHEN 'accounts' THEN 0.03
                                         WHEN 'orders' THEN 0.02 + 0.2 * rich() ELSE 1e-7 END)] AS drawn) d,
    LATERAL (SELECT CASE WHEN dice(n, 4) < 0.0002 + 0.001 * rich() THEN 'slow' ELSE drawn END AS fate) f
$$;

CREATE FUNCTION enqueue(n integer, queue text, key text, lane text, payload jsonb) RETURNS uuid
LANGUAGE sql AS $$
    SELECT dlq_enqueue(queue, payload, key, ordering_key => lane, priority => (n % 11 = 0)::integer,
        version => CASE WHEN queue = 'accounts' THEN (payload -> 'fate' IS DISTINCT FROM '"stale"')::integer END,
        run_at => CASE WHEN n % 97 = 0 THEN now() + '300 ms' END) $$;

-- A producer that lost its connection calls this again, not knowing whether it had committed.
CREATE FUNCTION place(batch integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT dlq_once('batch', batch::text) THEN
        INSERT INTO placed_again
        SELECT n, enqueue(n, queue, key, lane, payload) FROM planned(batch) p
        WHERE key IS NOT NULL AND payload -> 'fate' IS DISTINCT FROM '"erased"'
          AND NOT EXISTS (SELECT FROM placed JOIN cancelled USING (job_id)
                          WHERE placed.batch = place.batch AND placed.n = p.n);
        RETURN;
    END IF;
    WITH jobs AS MATERIALIZED (SELECT * FROM planned(batch)),
    bulk AS (
        SELECT array_agg(n) AS numbers, jsonb_agg(payload) AS payloads, array_agg(key) AS keys
        FROM jobs WHERE queue = 'bulk' HAVING count(*) > 0)
    INSERT INTO placed
    SELECT n, batch, 'bulk', job_id, payload
    FROM bulk, ROWS FROM (unnest(numbers), dlq_enqueue_batch('bulk', payloads, keys),
                          jsonb_array_elements(payloads)) AS made (n, job_id, payload)
    UNION ALL
    SELECT n, batch, queue, enqueue(n, queue, key, lane, payload), payload
    FROM jobs WHERE queue <> 'bulk';
END $$;

-- Races the workers for one job of the batch.
CREATE FUNCTION cancel_one(batch integer, queue text) RETURNS void LANGUAGE sql AS $$
    WITH chosen AS MATERIALIZED (
        SELECT job_id FROM placed WHERE batch = $1 AND queue = $2 ORDER BY n DESC LIMIT 1)
    INSERT INTO cancelled SELECT job_id FROM chosen WHERE dlq_cancel(job_id, 'changed my mind') $$;

RESET ROLE;

SELECT dlq_define_queue(queue, owner => 'shop', max_attempts => 3, backoff => '20 ms',
                        max_backoff => '200 ms', replay_rate => 5000,
                        concurrency => CASE queue WHEN 'hooks' THEN 64 END)
FROM unnest('{bulk,accounts,orders,hooks,mail}'::text[]) queue;

SET ROLE shop;

-- What the checker and the clerk know about each step.
CREATE TABLE steps (position serial, queue text, step text, kind text, probed boolean,
                    idempotent boolean);
INSERT INTO steps (queue, step, kind, probed, idempotent) VALUES
    ('bulk',     'post',    'sql',      false, false),
    ('accounts', 'debit',   'sql',      false, false),
    ('accounts', 'credit',  'sql',      false, false),
    ('orders',   'reserve', 'sql',      false, false),
    ('orders',   'capture', 'http',     true,  false),
    ('orders',   'invoice', 'sql',      false, false),
    ('orders',   'confirm', 'pull',     false, false),
    ('hooks',    'notify',  'http',     false, false),
    ('hooks',    'sync',    'http',     false, true),
    ('mail',     'send',    'pull',     true,  false),
    ('mail',     'archive', 'external', true,  false);

RESET ROLE;

SELECT dlq_define_step(queue, step, handler => 'work', compensate => 'undo')
FROM steps WHERE queue IN ('bulk', 'accounts') ORDER BY position;

\set book :origin '/{$.book}'
\set probe :book '?key={effect_key}'
SELECT dlq_define_step('orders', 'reserve', handler => 'work', compensate => 'undo');
SELECT dlq_define_step('orders', 'capture', url => :'book', timeout => '1.5 s',
    body => '{"n": "{$.n}", "step": "capture", "via": "dlq"}',
    probe_url => :'probe', match => '{"n": "$.n"}', probe_delay => '1 s', compensate_url => :'book',
    compensate_body => '{"n": "{$.n}", "step": "capture", "via": "dlq", "undo": 1}');
SELECT dlq_define_step('orders', 'invoice', handler => 'work', compensate => 'undo');
SELECT dlq_define_step('orders', 'confirm', trust_ack => true);

SELECT dlq_define_step('hooks', step, url => :'book', timeout => '1.5 s', trust_ack => true,
    idempotent => idempotent, body => jsonb_build_object('n', '{$.n}', 'step', step, 'via', 'dlq'))
FROM steps WHERE queue = 'hooks' ORDER BY position;

SELECT dlq_define_step('mail', 'send', probe_url => :'probe', match => '{"n": "$.n"}',
                       probe_delay => '1 s', timeout => '1.5 s');
SELECT dlq_define_step('mail', 'archive', handler => 'work', external => true, timeout => '2 s',
                       probe => 'find_archived', match => '{"n": "$.n"}', probe_delay => '0');
