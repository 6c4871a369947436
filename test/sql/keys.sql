\i test/lib/jobs.sql

-- The same key and an equal payload give the first id, whether that job waits or is done.
SELECT dlq_enqueue('work', '{"a": 1, "b": [1.0, "x"]}', key => 'k') AS first \gset
SELECT dlq_enqueue('work', '{"b": [1, "x"], "a": 1.00}', key => 'k', priority => 9, headers => '{"try": 2}') = :'first';
SELECT dlq_run(), what_ran();
SELECT dlq_enqueue('work', '{"a": 1, "b": [1, "x"]}', key => 'k') = :'first', dlq_run();
SELECT refusal($$dlq_enqueue('work', '{"a": 2}', key => 'k')$$);

-- Or is quarantined
SELECT dlq_enqueue('work', '{"sql": "SELECT 1 / 0"}', key => 'dead') AS dead \gset
SELECT dlq_run(), fate(:'dead');
SELECT dlq_enqueue('work', '{"sql": "SELECT 1 / 0"}', key => 'dead') = :'dead', dlq_run();
SELECT left(refusal($$dlq_enqueue('work', '{}', key => 'dead')$$), 5);

-- Two payloads conflict exactly when jsonb says that they differ.
BEGIN;
CREATE TABLE sample AS SELECT n, value::jsonb FROM unnest(ARRAY[
    '0', '-0.0', '1', '1.0', '1e0', '-1', '100', '1e2', '-100', '"1"', '[1]', '[[1]]', '[1, 2]', '[2, 1]',
    '[[1], 2]', '[[1, 2]]', '[]', '{}', '[{}]', 'null', '[null]', '"null"', 'true', 'false', '""',
    '["ab", "c"]', '["a", "bc"]', '["a", 1]', '{"a": 1}', '{"a": 1, "a": 1.0}', '{"A": 1}',
    '{"a": null}', '{"a": {"b": 1}}', '{"a": {}, "b": 1}']) WITH ORDINALITY s (value, n);
SELECT count(dlq_enqueue('work', value, key => 'sample ' || n)) FROM sample;
SELECT a.value = b.value AS equal,
       left(refusal(format($$dlq_enqueue('work', %L, key => %L)$$, b.value, 'sample ' || a.n)), 5),
       count(*)
FROM sample a, sample b GROUP BY 1, 2 ORDER BY 1;
ROLLBACK;

-- A key is exact, belongs to one queue, and is free again after a rollback.
SELECT FROM dlq_define_queue('other', handler => 'work');
SELECT dlq_enqueue('other', '2', key => 'k') <> :'first', dlq_enqueue('work', '2', key => 'K') <> :'first',
       dlq_once('work', 'k');
BEGIN;
SAVEPOINT try;
SELECT FROM dlq_enqueue('work', '1', key => 'undone');
ROLLBACK TO try;
SELECT dlq_enqueue('work', '2', key => 'undone') = dlq_enqueue('work', '2', key => 'undone');
COMMIT;
SELECT dlq_run(), what_ran();

-- In a batch: a known key, a repeated one, and none. A conflict refuses all of it.
SELECT job_id = :'first', job_id = lag(job_id) OVER ()
FROM dlq_enqueue_batch('work', '[{"a": 1, "b": [1, "x"]}, 7, 7, 8, 8]', '{k, seven, seven, NULL, NULL}') job_id;
SELECT left(refusal($$dlq_enqueue_batch('work', '[9, 10]', '{nine, nine}')$$), 5);
SELECT dlq_run(), what_ran();

-- Cancelling frees the key of a job with no effects, and only of such a job.
SELECT dlq_enqueue('work', '"old"', key => 'freed') AS old \gset
SELECT dlq_cancel(:'old'), dlq_enqueue('work', '"new"', key => 'freed') <> :'old';
SELECT dlq_run(), what_ran();
SELECT FROM dlq_define_step('other', 'pulled');
SELECT dlq_enqueue('other', '1', key => 'half') AS half \gset
SELECT dlq_run(), dlq_cancel(:'half'), dlq_enqueue('other', '1', key => 'half') = :'half';

-- A key outlives its job's row. It lasts while the job is open, and keep_keys after that.
SELECT FROM dlq_define_queue('brief', handler => 'work', keep_completed => '0', keep_keys => '1 hour');
CREATE FUNCTION pass(elapsed interval) RETURNS void LANGUAGE sql AS 'UPDATE dlq.key SET at = at - elapsed';
SELECT dlq_enqueue('brief', '1', key => 'slow') AS slow, dlq_enqueue('brief', '{"sql": "?"}', key => 'dead') AS dead \gset
SELECT FROM pass('2 hours');
UPDATE dlq.outbox SET enqueued_at = enqueued_at - interval '2 hours';
SELECT dlq_enqueue('brief', '1', key => 'slow') = :'slow';
SELECT dlq_run('brief'), fate(:'slow'), fate(:'dead');
SELECT FROM pass('59 min');
SELECT dlq_enqueue('brief', '1', key => 'slow') = :'slow';
SELECT FROM pass('2 min');
SELECT dlq_enqueue('brief', '2', key => 'slow') <> :'slow';
SELECT dlq_enqueue('brief', '{"sql": "?"}', key => 'dead') = :'dead';

-- dlq_once
SELECT dlq_once('pay', 'a'), dlq_once('pay', 'a'), dlq_once('refund', 'a'), dlq_once('pa', 'ya');
BEGIN;
SELECT dlq_once('pay', 'b', '{"amount": 1}');
SELECT FROM dlq_once_set_result('pay', 'b', '"lost"');
ROLLBACK;
SELECT dlq_once_result('pay', 'b') IS NULL;
SELECT dlq_once(scope => 'pay', key => 'b', params => '{"amount": 2}', keep => '1 hour');
SELECT dlq_once_result('pay', 'b') IS NULL;
SELECT FROM dlq_once_set_result(scope => 'pay', key => 'b', result => '{"id": 7}');
SELECT FROM dlq_once_set_result('pay', 'b', '{"id": 7}');
SELECT dlq_once('pay', 'b', '{"amount": 2.0}'), dlq_once('pay', 'b'), dlq_once_result(scope => 'pay', key => 'b');
SELECT refusal($$dlq_once('pay', 'b', '{"amount": 3}')$$);
SELECT refusal($$dlq_once_set_result('pay', 'b', '{"id": 8}')$$);
SELECT refusal($$dlq_once_set_result('pay', 'never', '1')$$);
BEGIN READ ONLY;
SELECT dlq_once_result('pay', 'b');
ROLLBACK;

-- A large result, set twice
SELECT jsonb_agg(md5(n::text)) AS large FROM generate_series(1, 5000) n \gset
SELECT FROM dlq_once_set_result('pay', 'a', :'large');
SELECT FROM dlq_once_set_result('pay', 'a', :'large');
SELECT dlq_once_result('pay', 'a') = :'large';

-- After keep, the key is new and has no result.
SELECT FROM pass('61 min');
SELECT dlq_once_result('pay', 'b') IS NULL, dlq_once('pay', 'b', '{"amount": 3}'),
       dlq_once_result('pay', 'b') IS NULL, dlq_once('pay', 'a');
SELECT FROM pass('30 days');
SELECT dlq_once('pay', 'a');

SELECT refusal(statement) FROM unnest(ARRAY[
    $$dlq_once(NULL, 'k')$$,
    $$dlq_once('pay', NULL)$$,
    $$dlq_once('pay', '')$$,
    $$dlq_once('pay', repeat('x', 1025))$$,
    $$dlq_once('pay', 'k', to_jsonb(repeat('x', 16 * 1024 * 1024 + 1)))$$,
    $$dlq_once('pay', 'k', keep => '0')$$,
    $$dlq_once('pay', 'k', keep => '-1 day')$$,
    $$dlq_once_set_result('pay', 'a', NULL)$$,
    $$dlq_once_result('pay', NULL)$$]) statement;

-- After a long run of new keys, a duplicate is still one, in a read-only transaction too.
SELECT bool_and(dlq_once('run', 'a' || n)) FROM generate_series(1, 100) n;
SELECT dlq_once('run', 'a1');
SELECT bool_and(dlq_once('run', 'b' || n)) FROM generate_series(1, 100) n;
BEGIN READ ONLY;
SELECT dlq_once('run', 'b1');
ROLLBACK;
SELECT count(*), count(DISTINCT id)
FROM dlq_enqueue_batch('work', (SELECT jsonb_agg('{}'::jsonb) FROM generate_series(1, 150)),
    ARRAY(SELECT 'run:' || n % 100 FROM generate_series(1, 150) n)) id;
