\i test/lib/jobs.sql

-- What a handler is given, and the results that it may return
CREATE ROLE app LOGIN;
CREATE TABLE seen (job dlq.job, who name);
GRANT ALL ON seen, ran, ran_place_seq TO app;
CREATE FUNCTION double(payload jsonb) RETURNS integer LANGUAGE sql IMMUTABLE RETURN 2 * (payload -> 'n')::integer;
CREATE FUNCTION pair(jsonb, OUT name text, OUT tags text[]) LANGUAGE sql AS $$ SELECT 'x', '{a,b}'::text[] $$;
CREATE FUNCTION nothing(jsonb) RETURNS text LANGUAGE sql RETURN NULL;
CREATE FUNCTION look(job dlq.job) RETURNS jsonb LANGUAGE sql
    AS $$ INSERT INTO seen VALUES (job, current_user) RETURNING job.results -> 'double' $$;
SELECT FROM dlq_define_queue('chain', owner => 'app');
SELECT count(dlq_define_step('chain', name, handler => name)) FROM unnest('{double,pair,nothing,look}'::text[]) name;
SELECT dlq_enqueue('chain', '{"n": 21}', key => 'k', headers => '{"source": "web", "x": [1]}',
                   ordering_key => 'o', version => 0) AS job \gset
SELECT count(*) FROM dlq.effects;
SELECT dlq_run('chain'), current_user = session_user;
SELECT who, (job).job_id = :'job', (job).enqueued_at <= now(),
       jsonb_pretty(to_jsonb(job) - '{job_id,enqueued_at,effect_key}'::text[]) FROM seen;
SELECT step, state, result FROM dlq.effects WHERE job_id = :'job' ORDER BY step;
SELECT queue, state, step, key, ordering_key, version, finished_at >= enqueued_at FROM dlq.jobs;
SELECT count(*) FROM dlq.attempts;

-- A failed step leaves no write, and the steps before it stand.
SELECT FROM dlq_define_queue('three');
SELECT count(dlq_define_step('three', name, handler => 'work')) FROM unnest('{a,b,c}'::text[]) name;
SELECT submit($$SELECT fail('23503') WHERE $1.step = 'b'$$, 'three') AS job \gset
SELECT dlq_run(), fate(:'job'), effects(:'job');
SELECT step FROM ran;
SELECT step, attempt FROM dlq.jobs WHERE job_id = :'job';

-- Each step has its own attempts. effect_key is the same in all of them, and in no other step or job.
CREATE FUNCTION tell(job dlq.job) RETURNS void LANGUAGE sql
    AS $$ SELECT dlq_raise('quota', 'busy', code => 'at_' || job.attempt) WHERE job.attempt < 5 $$;
CREATE SEQUENCE key_hash MINVALUE -2147483648;
CREATE FUNCTION same_key(job dlq.job) RETURNS text LANGUAGE sql AS $$
    SELECT setval('key_hash', hashtext(job.effect_key)) WHERE job.attempt = 1;
    SELECT tell(job);
    SELECT job.effect_key FROM key_hash WHERE last_value = hashtext(job.effect_key) $$;
SELECT FROM dlq_define_queue('patient');
SELECT count(dlq_define_step('patient', name, handler => 'same_key')) FROM unnest('{a,b}'::text[]) name;
SELECT min(job::text) AS job FROM dlq_enqueue_batch('patient', '[1, 1]') job \gset
SELECT dlq_run(), fate(:'job');
SELECT count(DISTINCT e ->> 'result') FROM dlq.completed, jsonb_array_elements(progress) e
WHERE job_id IN (SELECT job_id FROM dlq.jobs WHERE queue = 'patient');

-- Steps change under a job that waits at "wait". Only what is added ahead of it runs.
TRUNCATE ran;
SELECT FROM dlq_define_queue('live');
SELECT FROM dlq_define_step('live', 'a', handler => 'work');
SELECT FROM dlq_define_step('live', 'wait');
SELECT FROM dlq_define_step('live', 'gone', handler => 'work');
SELECT FROM dlq_define_step('live', 'z', handler => 'work');
SELECT dlq_enqueue('live', '"old"') AS job \gset
SELECT dlq_run(), what_ran();
SELECT FROM dlq_define_step('live', 'behind', handler => 'work', after => 'a');
SELECT FROM dlq_define_step('live', 'ahead', handler => 'work', after => 'wait');
SELECT FROM dlq_drop_step('live', 'gone');
SELECT left(refusal($$dlq_drop_step('live', 'wait')$$), 5);
SELECT FROM dlq_define_step('live', 'wait', handler => 'work');
SELECT FROM dlq_enqueue('live', '"new"');
SELECT dlq_run(), what_ran();
SELECT effects(:'job');

-- A done step that is dropped and defined again, further on, does not run twice. Those before its
-- new place still run, for a live job and for a case.
SELECT FROM dlq_define_queue('again');
SELECT FROM dlq_define_step('again', 'a', handler => 'work');
SELECT FROM dlq_define_step('again', 'wait');
SELECT FROM dlq_define_step('again', 'b', handler => 'work');
SELECT dlq_enqueue('again', '2') AS failed \gset
SELECT dlq_run(stubs => '{"wait": {"error_class": "reference"}}'), what_ran();
SELECT dlq_enqueue('again', '1') AS job \gset
SELECT dlq_run(), what_ran();
SELECT FROM dlq_drop_step('again', 'a');
SELECT FROM dlq_define_step('again', 'a', handler => 'work');
SELECT dlq_run(stubs => '{"wait": {}}'), what_ran(), fate(:'job');
SELECT FROM dlq_define_step('again', 'wait', trust_ack => true);
SELECT will_run, will_skip FROM dlq_replay(:'failed', 'fixed');
SELECT FROM dlq_pause('again');
SELECT waiting_for FROM dlq.replays;
SELECT dlq_run(stubs => '{"wait": {}}'), what_ran();
SELECT state, step FROM dlq.jobs WHERE job_id = :'failed';

-- Jobs enqueued before the first step was defined start at that step.
SELECT FROM dlq_define_queue('early');
SELECT dlq_enqueue('early', '1') AS job \gset
SELECT FROM dlq_define_step('early', 'a', handler => 'work');
SELECT dlq_run(), what_ran(), fate(:'job');

-- A handler has the owner's rights, and is found by name at each call.
SELECT FROM dlq_define_queue('owned', owner => 'app', handler => 'work');
SELECT attempt('TABLE pg_authid', 'owned');
ALTER FUNCTION work RENAME TO moved;
SELECT attempt('SELECT', 'owned');
ALTER FUNCTION moved RENAME TO work;
REVOKE EXECUTE ON FUNCTION work FROM PUBLIC;
SELECT attempt('SELECT', 'owned');

-- A handler may enqueue, and that job shares its fate.
SELECT attempt($$SELECT dlq_enqueue('work', '"orphan"'), fail('22000')$$);
SELECT attempt($$SELECT dlq_enqueue('work', '"child"')$$);
SELECT payload FROM ran WHERE NOT payload ? 'sql';

-- Acting outside the transaction needs external => true.
SELECT attempt($$COPY ran TO PROGRAM 'cat > /dev/null'$$);
SELECT error, detail FROM dlq.attempts WHERE error_code = '0A000';
SELECT FROM dlq_define_step('work', 'main', external => true);
SELECT submit($$COPY ran TO PROGRAM 'cat > /dev/null'$$) AS job \gset
SELECT dlq_run(stubs => '{"main": {}}'), fate(:'job');
