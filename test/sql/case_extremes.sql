-- One odd case must not make a view fail for all the others.
\pset format unaligned
\pset tuples_only on
CREATE FUNCTION fail(jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
SELECT FROM dlq_define_queue('odd', handler => 'fail', criticality => 1e9);

-- 100 kB that would print as 1.3 GB
SELECT dlq_enqueue('odd', ('[1e9, 1e-401' || repeat(', -1e131000', 10000) || ']')::jsonb) AS job \gset
SELECT dlq_run('odd');
SELECT left(summary, 36) FROM dlq.dead_letters;

-- An age that no interval holds, once it is weighted
UPDATE dlq.quarantine SET quarantined_at = now() - interval '1 day';
SELECT weighted_age > '100000 years' FROM dlq.signatures;

-- A time left that no number holds
SELECT state FROM dlq_replay(queue => 'odd', reason => 'slowly', rate => 1e-310);

-- A diff that is larger than a payload may be
SELECT dlq_enqueue('odd', to_jsonb(repeat('.', 8400000))) AS job \gset
SELECT dlq_run('odd');
SELECT version FROM dlq_correct(:'job', 'other', payload => to_jsonb(repeat('!', 8400000)));
SELECT length(diff -> 0 ->> 'new') FROM dlq.corrections;

-- A long path is not repeated for each change under it.
SELECT dlq_enqueue('odd', jsonb_build_object(repeat('k', 2000), array_fill(1, '{10000}'))) AS job \gset
SELECT dlq_run('odd');
SELECT jsonb_array_length(diff)
FROM dlq_correct(:'job', 'other', jsonb_build_object(repeat('k', 2000), array_fill(2, '{10000}')));
