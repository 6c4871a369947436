\i test/lib/jobs.sql

-- A job belongs to its transaction, and to its savepoint.
BEGIN;
SELECT FROM dlq_enqueue('work', '"rolled back"');
ROLLBACK;
BEGIN;
SELECT dlq_enqueue('work', '"kept"') AS kept \gset
SAVEPOINT inner_part;
SELECT FROM dlq_enqueue('work', '"undone"');
ROLLBACK TO inner_part;
COMMIT;
SELECT job_id = :'kept', queue, state, step, attempt, key, priority, run_at <= now() FROM dlq.jobs;
SELECT dlq_run(), what_ran(), fate(:'kept');
SELECT dlq_run(), what_ran();

-- Ids are UUIDv7: they hold the time, and rise.
SELECT substr(:'kept', 15, 1), substr(:'kept', 20, 1) IN ('8', '9', 'a', 'b'),
       ('x' || left(replace(:'kept', '-', ''), 12))::bit(48)::bigint
           = floor(extract(epoch FROM enqueued_at) * 1000)
FROM dlq.jobs;
BEGIN;
SELECT ids = ARRAY(SELECT DISTINCT unnest(ids) ORDER BY 1)
FROM (SELECT array_agg(dlq_enqueue('work', '{}')) FROM generate_series(1, 5000)) j (ids);
ROLLBACK;

-- Any JSON value is a payload.
SELECT count(dlq_enqueue('work', payload::jsonb))
FROM unnest(ARRAY['null', '1.50', '"it''s \"é\""', '[]', '{"a": [{}]}']) payload;
SELECT dlq_run(), what_ran();

-- A higher priority runs first, and equals in the order they came.
SELECT count(dlq_enqueue('work', to_jsonb(name), priority => priority))
FROM (VALUES ('zero', 0), ('least', -2147483648), ('five', 5), ('null', NULL), ('most', 2147483647),
             ('five again', 5), ('minus', -1)) v (name, priority);
SELECT dlq_run(), what_ran();

-- run_at
SELECT count(dlq_enqueue('work', to_jsonb(name), key => name, run_at => at))
FROM (VALUES ('later', timestamptz '2200-01-02'), ('soon', '2200-01-01'), ('past', '2000-01-01'),
             ('always', '-infinity')) v (name, at);
SELECT key, state, CASE WHEN run_at > now() THEN run_at::date - '2200-01-01' END
FROM dlq.jobs WHERE key IS NOT NULL ORDER BY job_id;
SELECT dlq_run(), what_ran();

-- Batches: one id for each element, in order, however few of them are read
SELECT count(*) FROM dlq_enqueue_batch('work', '[]');
SELECT count(*) FROM (SELECT dlq_enqueue_batch(queue => 'work', payloads => '[1, {"a": 2}, [3], null]') LIMIT 1) first;
SELECT dlq_run(), what_ran();
CREATE TABLE batch AS
SELECT * FROM dlq_enqueue_batch('work', (SELECT jsonb_agg(n) FROM generate_series(1, 1234) n),
                                keys => ARRAY(SELECT 'n' || generate_series(1, 1234)))
    WITH ORDINALITY b (job_id, n);
SELECT count(*) FROM batch JOIN dlq.jobs USING (job_id) WHERE key = 'n' || n;
SELECT dlq_run();
SELECT array_agg(payload::integer ORDER BY place) = ARRAY(SELECT generate_series(1, 1234)) FROM ran;
TRUNCATE ran;

-- Cancelling
SELECT dlq_enqueue('work', '"unwanted"', run_at => now() + '1 day') AS unwanted \gset
BEGIN;
SELECT dlq_cancel(:'unwanted');
ROLLBACK;
SELECT fate(:'unwanted');
SELECT dlq_cancel(job_id => :'unwanted', reason => 'ordered twice');
SELECT dlq_cancel(:'unwanted') AS again, dlq_cancel(:'kept') AS done, dlq_cancel(gen_random_uuid());
SELECT dlq_run(), what_ran(), fate(:'unwanted');
SELECT action, reason FROM dlq.audit_log WHERE job_id = :'unwanted';

-- One with effects goes to quarantine. One that is running, or quarantined, stays as it is.
SELECT FROM dlq_define_queue('two');
SELECT FROM dlq_define_step('two', 'first', handler => 'work');
SELECT FROM dlq_define_step('two', 'second');
SELECT dlq_enqueue('two', '{}') AS half \gset
SELECT dlq_run('two');
SELECT lease FROM dlq_claim('two') \gset
SELECT dlq_cancel(:'half'), fate(:'half');
SELECT FROM dlq_unclaim(:'lease');
SELECT dlq_cancel(:'half', 'changed my mind'), fate(:'half'), effects(:'half');
SELECT dlq_cancel(:'half'), fate(:'half');
SELECT submit('SELECT dlq_cancel($1.job_id)', 'two') AS itself \gset
SELECT dlq_run('two'), fate(:'itself'), effects(:'itself');

-- Limits
SELECT refusal($$dlq_enqueue('work', to_jsonb(repeat('x', 16 * 1024 * 1024 + 1)))$$);
SELECT refusal($$dlq_enqueue_batch('work', jsonb_build_array(1, repeat('x', 16 * 1024 * 1024 + 1)))$$);
SELECT refusal($$dlq_enqueue('work', '1', headers => jsonb_build_object('h', repeat('x', 65536)))$$);
SELECT refusal($$dlq_enqueue('work', '1', key => repeat('é', 513))$$);
SELECT refusal($$dlq_enqueue('work', '1', ordering_key => repeat('x', 1025))$$);
SELECT refusal($$dlq_enqueue_batch('work', '[1]', ARRAY[repeat('x', 1025)])$$);
TRUNCATE ran;
SELECT dlq_enqueue('work', to_jsonb(repeat('x', 16 * 1024 * 1024 - 100)), key => repeat('é', 512),
                   headers => jsonb_build_object('h', repeat('x', 65000))) AS large \gset
SELECT dlq_run('work'), fate(:'large');
SELECT 16 * 1024 * 1024 - length(payload #>> '{}') FROM ran;

-- Bad input
SELECT refusal(statement) FROM unnest(ARRAY[
    $$dlq_enqueue('nowhere', '1')$$,
    $$dlq_enqueue('Work', '1')$$,
    $$dlq_enqueue(NULL, '1')$$,
    $$dlq_enqueue('work', NULL)$$,
    $$dlq_enqueue('work', '1', key => '')$$,
    $$dlq_enqueue('work', '1', headers => '[]')$$,
    $$dlq_enqueue('work', '1', run_at => 'infinity')$$,
    $$dlq_enqueue('work', '1', version => 1)$$,
    $$dlq_enqueue_batch('work', NULL)$$,
    $$dlq_enqueue_batch('work', '{}')$$,
    $$dlq_enqueue_batch('work', '1')$$,
    $$dlq_enqueue_batch('work', '[1, 2]', '{a}')$$,
    $$dlq_cancel(NULL)$$]) statement;
BEGIN READ ONLY;
SELECT refusal($$dlq_enqueue('work', '1')$$);
ROLLBACK;
SELECT count(*) FROM dlq.jobs WHERE queue = 'work' AND state NOT IN ('done', 'cancelled');
