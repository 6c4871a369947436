\pset format unaligned
\pset tuples_only on
CREATE FUNCTION claim(queue text, jobs int DEFAULT 100, step text DEFAULT NULL) RETURNS text[]
    LANGUAGE sql AS $$
    SELECT array_agg(lease) FROM dlq_claim(queue, jobs, '1h', step => step, in_transaction => true) $$;
CREATE FUNCTION count_of(leases text[]) RETURNS int LANGUAGE sql RETURN coalesce(cardinality(leases), 0);
SELECT FROM dlq_define_queue('three', concurrency => 3, backoff => '1h', retry_window => '1 day');
SELECT count(*) FROM dlq_enqueue_batch('three', to_jsonb(array_fill(0, '{20}')));

-- Each way of ending a lease frees its permit.
SELECT l[1] AS a, l[2] AS b, l[3] AS c, count_of(l) AS claimed FROM claim('three') l \gset
SELECT :claimed, count_of(claim('three'));
SELECT dlq_complete(:'a'), dlq_fail(:'b', 'quota', 'later'), dlq_unclaim(:'c');

-- A transaction counts its own leases once, and a rollback frees them.
BEGIN;
SELECT count_of(claim('three', 1)), count_of(claim('three', 1)), claim('three', 1) AS last \gset
SELECT count_of(:'last'), count_of(claim('three'));
SELECT dlq_complete_batch(:'last'), count_of(claim('three'));
ROLLBACK;
SELECT count_of(claim('three'));

-- A changed limit counts what is already running.
SELECT FROM dlq_define_queue('three', concurrency => 5);
SELECT count_of(claim('three'));
SELECT FROM dlq_define_queue('three', reset => '{concurrency}');
SELECT count_of(claim('three'));

-- Steps share the limit, and a permit is kept for a later step that has asked for one.
SELECT FROM dlq_define_queue('two steps', concurrency => 1);
SELECT FROM dlq_define_step('two steps', 'first');
SELECT FROM dlq_define_step('two steps', 'second');
SELECT count(*) FROM dlq_enqueue_batch('two steps', '[1, 2, 3]');
SELECT dlq_complete_batch(claim('two steps', step => 'first'));
SELECT claim('two steps', step => 'first') AS held \gset
SELECT count_of(claim('two steps', step => 'second')) AS refused, dlq_complete_batch(:'held'),
       count_of(claim('two steps', step => 'first')) AS gives_way,
       count_of(claim('two steps', step => 'second')) AS goes;

-- Defining something, even this queue, lets no job through early. A higher rate counts at once.
SELECT FROM dlq_define_queue('hourly', rate => 1 / 3600.0);
SELECT count_of(claim('hourly')) AS when_empty;
SELECT count(*) FROM dlq_enqueue_batch('hourly', '[1, 2, 3]');
SELECT count_of(claim('hourly')), count_of(claim('hourly'));
SELECT FROM dlq_define_queue('hourly', rate => 1 / 3600.0, contact => 'shop');
SELECT count_of(claim('hourly'));
SELECT FROM dlq_define_queue('hourly', rate => 1000);
SELECT count(*) FROM dlq_claim('hourly', wait => '30s');

-- A consumer that polls gets what came due since it last asked.
SELECT FROM dlq_define_queue('polled', rate => 50);
SELECT count(*) FROM dlq_enqueue_batch('polled', to_jsonb(array_fill(0, '{200}')));
SELECT count_of(claim('polled')) AS at_first, pg_sleep(0.3), count_of(claim('polled')) BETWEEN 10 AND 51;
