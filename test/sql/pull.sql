\i test/lib/pull.sql

-- A claim gives the whole job.
SELECT FROM dlq_define_queue('mail', backoff => '0', timeout => '10 min');
SELECT dlq_enqueue('mail', '{"n": 1}', key => 'k1', headers => '{"source": "web"}') AS one \gset
CREATE TABLE got AS SELECT * FROM dlq_claim('mail', worker => 'mailer 1.2');
SELECT job_id = :'one', queue, step, payload, headers, key, attempt, results, ordering_key, version,
       replay_id, enqueued_at <= now(), effect_key <> job_id::text FROM got;
SELECT lease FROM got \gset
SELECT state(:'one'), worker FROM dlq.jobs;
SELECT due_at - started_at AS default_lease FROM dlq.outbox;
SELECT count(*) FROM dlq_claim('mail');

-- Extending counts from now, and may shorten.
SELECT dlq_extend(:'lease', '2 min') - now() BETWEEN '2 min' AND '5 min';

-- Giving it back spends no attempt and ends the lease; the effect key stays.
SELECT dlq_unclaim(:'lease');
SELECT state(:'one'), attempt FROM dlq.jobs;
SELECT lease_refusal(f, :'lease') FROM unnest(ARRAY['dlq_complete(%L)', 'dlq_unclaim(%L)',
    $$dlq_extend(%L, '1s')$$, $$dlq_fail(%L, 'quota', 'x')$$]) f;
SELECT c.lease, c.attempt, c.lease <> g.lease AS new_lease, c.effect_key = g.effect_key AS same_key
FROM got g, dlq_claim('mail') c \gset
\echo :attempt :new_lease :same_key

-- A completion belongs to the caller's transaction, and counts once.
BEGIN;
SELECT dlq_complete(:'lease');
ROLLBACK;
SELECT state(:'one');
BEGIN;
SAVEPOINT s;
SELECT dlq_complete(:'lease', '{"id": "lost"}');
ROLLBACK TO s;
SELECT dlq_complete(lease => :'lease', result => '{"id": "m1"}');
COMMIT;
SELECT state(:'one'), result FROM dlq.effects;
SELECT lease_refusal($$dlq_complete(%L, '{"id": "m2"}')$$, :'lease');
SELECT result FROM dlq.effects;

-- By priority, then in order; never early; and (f()).* claims once.
SELECT count(dlq_enqueue('mail', to_jsonb(n), priority => n / 6)) FROM generate_series(1, 6) n;
SELECT dlq_enqueue('mail', '0', run_at => now() + '1 day') IS NOT NULL;
TRUNCATE got;
INSERT INTO got SELECT (dlq_claim('mail', 3)).*;
SELECT array_agg(payload) FROM got;

-- complete finishes leases in the same call. A lost one does not take back the others.
SELECT array_agg(lease) AS leases FROM got \gset
TRUNCATE got;
INSERT INTO got SELECT * FROM dlq_claim('mail', max_jobs => 4294967296, complete => :'leases');
SELECT array_agg(payload) FROM got;
\set VERBOSITY sqlstate
SELECT dlq_complete_batch(array_agg(lease) || min(lease) || (:'leases'::text[])[1]) FROM got WHERE payload < '5';
\set VERBOSITY default
SELECT count(*) FROM dlq_claim('mail', 0, complete => ARRAY(SELECT lease FROM got WHERE payload = '5'));
SELECT dlq_complete_batch(leases => '{}');
SELECT state, count(*) FROM dlq.jobs GROUP BY 1 ORDER BY 1;

-- A rollback would erase the intent.
SELECT dlq_enqueue('mail', '7') AS seven \gset
BEGIN;
SELECT * FROM dlq_claim('mail');
\echo :SQLSTATE
ROLLBACK;
SELECT 1 \; SELECT * FROM dlq_claim('mail') \; SELECT 1 / 0;
BEGIN;
SELECT payload, attempt FROM dlq_claim('mail', in_transaction => true);
ROLLBACK;
SELECT FROM dlq_define_queue('mail', idempotent => true);
BEGIN;
SELECT payload, attempt FROM dlq_claim('mail');
COMMIT;

-- Steps: later ones first, or the one named; results are handed on.
SELECT FROM dlq_define_queue('two');
SELECT FROM dlq_define_step('two', 'render', idempotent => true);
SELECT FROM dlq_define_step('two', 'send', timeout => '7 min');
SELECT count(*) FROM dlq_enqueue_batch('two', '[1, 2, 3]');
SELECT dlq_complete(lease, '{"pdf": "a.pdf"}') FROM dlq_claim('two');
BEGIN;
SELECT step, payload FROM dlq_claim('two', step => 'render');
COMMIT;
SELECT step, payload, results FROM dlq_claim('two', 5);
SELECT due_at - started_at FROM dlq.outbox WHERE payload = '1';

-- A queue's limits hold for pull workers too.
SELECT FROM dlq_define_queue('few', concurrency => 2);
SELECT count(*) FROM dlq_enqueue_batch('few', '[1, 2, 3, 4, 5]');
SELECT count(*), min(lease) AS lease FROM dlq_claim('few', 5) \gset
SELECT :count, (SELECT count(*) FROM dlq_claim('few', 5));
SELECT count(*), min(lease) AS lease FROM dlq_claim('few', 5, complete => ARRAY[:'lease']) \gset
\echo :count
SELECT FROM dlq_pause('few');
SELECT count(*) FROM dlq_claim('few', 5, complete => ARRAY[:'lease']);
SELECT FROM dlq_resume('few');
SELECT count(*) FROM dlq_claim('few', 5);

-- A large payload survives its steps.
SELECT FROM dlq_define_queue('big');
SELECT job_id, lease, md5(payload::text) AS sum
FROM leased('big', payload => (SELECT jsonb_agg(md5(n::text)) FROM generate_series(1, 9000) n)) \gset
SELECT dlq_unclaim(:'lease');
SELECT md5(payload::text) = :'sum', dlq_complete(lease) FROM dlq_claim('big');
SELECT md5(dlq_reveal(:'job_id', 'test')::text) = :'sum';

-- Bad input changes nothing.
SELECT FROM dlq_define_queue('idle', idempotent => true);
SELECT job_id, lease FROM leased('idle') \gset
SELECT refusal(format(f, :'lease')) FROM unnest(ARRAY[
    $$dlq_claim(NULL)$$, $$dlq_claim('nope')$$, $$dlq_claim('idle', -1)$$,
    $$dlq_claim('idle', lease => '0')$$, $$dlq_claim('idle', wait => '31s')$$,
    $$dlq_claim('idle', wait => '-1s')$$, $$dlq_claim('idle', step => 'Main')$$,
    $$dlq_claim('orders', step => 'reserve')$$, $$dlq_claim('idle', worker => repeat('w', 1025))$$,
    $$dlq_claim('idle', complete => ARRAY[%L, 'x'])$$, $$dlq_complete(NULL)$$,
    $$dlq_complete(gen_random_uuid()::text)$$, $$dlq_complete(%L, to_jsonb(repeat('x', 17000000)))$$,
    $$dlq_complete_batch(NULL)$$, $$dlq_complete_batch(ARRAY[%L, NULL])$$,
    $$dlq_extend(%L, NULL)$$, $$dlq_extend(%L, '-1s')$$, $$dlq_fail(%L, 'oops', 'x')$$,
    $$dlq_fail(%L, 'bug', NULL)$$, $$dlq_fail(%L, 'bug', 'x', effect => 'done')$$]) f;
SELECT state(:'job_id');

-- A lease is no power of its own.
CREATE ROLE puller;
SELECT FROM dlq_grant('puller', '{enqueue, read}', 'idle');
SET ROLE puller;
SELECT lease_refusal(f, :'lease') FROM unnest(ARRAY[$$dlq_claim('idle')$$, 'dlq_complete(%L)',
    'dlq_complete_batch(ARRAY[%L])', 'dlq_unclaim(%L)', $$dlq_extend(%L, '1s')$$,
    $$dlq_fail(%L, 'quota', 'x')$$]) f;
RESET ROLE;
SELECT FROM dlq_grant('puller', '{work}', 'idle');
SET ROLE puller;
SELECT dlq_complete(:'lease');
SELECT state(:'job_id');
