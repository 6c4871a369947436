\i test/lib/pull.sql

-- What dlq_fail says about the effect. Only an absent one is retried.
SELECT FROM dlq_define_queue('pay', backoff => '0', max_attempts => 5);
CREATE FUNCTION failed(queue text, class text, effect text DEFAULT NULL) RETURNS uuid LANGUAGE sql AS $$
    SELECT job_id FROM leased(queue) j, dlq_fail(j.lease, class, 'it failed', effect => effect) $$;
SELECT class, state(failed('pay', class)), state(failed('pay', class, 'absent')),
       state(failed('pay', class, ' Unknown'))
FROM unnest('{transport, timeout, contention, quota, downstream, crash, authentication, authorization,
              format, schema, reference, precondition, conflict, bug}'::text[]) class;

-- The history has all that the worker said, masked.
SELECT FROM dlq_define_queue('mail', backoff => '0', max_attempts => 2);
SELECT dlq_enqueue('mail', '{}') AS job \gset
SELECT dlq_fail(lease => lease, error_class => 'Quota', message => 'ann@example.com is over quota',
                code => '452', detail => 'try later', retry_after => '20 min')
FROM dlq_claim('mail', worker => 'mailer 1.2');
SELECT attempt, error_class, error_code, error, detail, worker FROM dlq.attempts WHERE job_id = :'job';
SELECT state, run_at - now() BETWEEN '15 min' AND '20 min' FROM dlq.jobs WHERE job_id = :'job';
SELECT count(*) FROM dlq_claim('mail');

-- The budget runs out; a rule may count a code as success.
SELECT failed('mail', 'quota') AS job \gset
SELECT attempt, dlq_fail(lease, 'quota', 'again') FROM dlq_claim('mail');
SELECT state(:'job');
SELECT FROM dlq_define_error('mail', code => 'already_sent', is_success => true);
SELECT job_id AS job FROM leased('mail') j, dlq_fail(j.lease, 'conflict', 'x', 'already_sent') \gset
SELECT state(:'job');

-- An idempotent step is sent again under its key. A refusal does not clear the doubt; a success does.
SELECT FROM dlq_define_queue('again', idempotent => true, backoff => '0');
SELECT job_id AS job, effect_key FROM leased('again') j, dlq_fail(j.lease, 'timeout', 'x') \gset
SELECT state(:'job');
SELECT attempt, effect_key = :'effect_key', dlq_fail(lease, 'quota', 'x', effect => 'absent') FROM dlq_claim('again');
SELECT state(:'job');
SELECT attempt, dlq_complete(lease) FROM dlq_claim('again');
SELECT state(:'job');
SELECT failed('again', 'timeout') AS job \gset
SELECT dlq_fail(lease, 'format', 'x') FROM dlq_claim('again');
SELECT state(:'job');

-- Only for idempotent_for, which is checked again when the retry is claimed.
SELECT failed('again', 'timeout') AS job \gset
SELECT FROM dlq_define_step('again', 'main', idempotent_for => '1 microsecond');
SELECT count(*) FROM dlq_claim('again');
SELECT state(:'job'), state(failed('again', 'timeout'));
SELECT FROM dlq_define_step('again', 'main', idempotent_for => '1 min');
SELECT job_id AS job FROM leased('again') j, dlq_fail(j.lease, 'timeout', 'x', retry_after => '2 min') \gset
SELECT state(:'job');

-- A lease that runs out is a crash. Once it is reaped, only a success still counts.
SELECT FROM dlq_define_queue('late');
SELECT job_id AS job, lease FROM leased('late', '1 microsecond') \gset
SELECT FROM dlq_run('late');
SELECT state(:'job');
SELECT lease_refusal(f, :'lease') FROM unnest(ARRAY['dlq_unclaim(%L)', $$dlq_extend(%L, '1s')$$,
    $$dlq_fail(%L, 'quota', 'x')$$]) f;
SELECT dlq_complete(:'lease', '{"id": 1}');
SELECT d.state, d.unknown_effects, e.state, e.result
FROM dlq.dead_letters d JOIN dlq.effects e USING (job_id) WHERE job_id = :'job';
SELECT lease_refusal('dlq_complete(%L)', :'lease');

-- With trust_ack, that closes the case.
SELECT FROM dlq_define_step('late', 'main', trust_ack => true);
SELECT job_id AS job, lease FROM leased('late', '1 microsecond') \gset
SELECT FROM dlq_run('late');
SELECT dlq_complete(:'lease');
SELECT state(:'job');

-- It outweighs a person's "absent", so that a replay does not repeat it; but not a replay under way.
SELECT job_id AS job, lease FROM leased('late', '1 microsecond') \gset
SELECT FROM dlq_run('late');
SELECT dlq_set_effect(:'job', 'main', 'absent', 'not in the log'), dlq_complete(:'lease');
SELECT state(:'job');
SELECT job_id AS job, lease, effect_key FROM leased('late', '1 microsecond') \gset
SELECT FROM dlq_run('late');
SELECT dlq_set_effect(:'job', 'main', 'absent', 'not in the log');
SELECT state FROM dlq_replay(:'job', 'send it');
SELECT FROM dlq_run('late');
SELECT lease AS newer, replay_id IS NOT NULL AND effect_key = :'effect_key' AS replayed FROM dlq_claim('late') \gset
SELECT :'replayed', lease_refusal('dlq_complete(%L)', :'lease'), dlq_complete(:'newer');
SELECT state(:'job');

-- A late success counts until another worker takes the job; then the newer outcome stands.
SELECT job_id AS job, lease FROM leased('again', '1 microsecond') \gset
SELECT FROM dlq_run('again');
SELECT state(:'job'), dlq_complete(:'lease'), state(:'job');
SELECT job_id AS job, lease FROM leased('again', '1 microsecond') \gset
SELECT FROM dlq_run('again');
SELECT lease AS newer FROM dlq_claim('again') \gset
SELECT lease_refusal($$dlq_complete(%L, '"old"')$$, :'lease'), dlq_complete(:'newer', '"new"');
SELECT lease_refusal($$dlq_complete(%L, '"old"')$$, :'lease');
SELECT result FROM dlq.effects WHERE job_id = :'job';

-- Three crashes are enough.
SELECT job_id AS job FROM leased('again', '1 microsecond') \gset
SELECT dlq_run('again') >= 0, (SELECT attempt FROM dlq_claim('again', lease => '1 microsecond'));
SELECT dlq_run('again') >= 0, (SELECT attempt FROM dlq_claim('again', lease => '1 microsecond'));
SELECT FROM dlq_run('again');
SELECT state(:'job');

-- A SQL probe decides: one matching record, or none.
CREATE TABLE records (effect_key text, record jsonb);
CREATE FUNCTION find(job dlq.job) RETURNS SETOF jsonb LANGUAGE sql
    AS 'SELECT record FROM records r WHERE r.effect_key = job.effect_key';
SELECT FROM dlq_define_queue('probed', backoff => '0');
SELECT FROM dlq_define_step('probed', 'pay', probe => 'find',
                            match => '{"amount": "$.amount", "status": "\"paid\""}');
CREATE FUNCTION probed(held jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    job dlq.job := leased('probed');
BEGIN
    INSERT INTO records SELECT job.effect_key, jsonb_array_elements(held);
    PERFORM dlq_fail(job.lease, 'timeout', 'no reply');
    PERFORM dlq_run('probed');
    RETURN concat_ws(' / ', state(job.job_id), (SELECT state FROM dlq.dead_letters WHERE job_id = job.job_id),
                     (SELECT result FROM dlq.effects WHERE job_id = job.job_id));
END $$;
SELECT probed('[{"amount": 100.0, "status": "paid"}]');
SELECT probed('[]');
SELECT probed('[{"amount": 99, "status": "paid"}]');
SELECT probed('[{"amount": 100, "status": "failed"}]');
SELECT probed('[{"amount": 100}]');
SELECT probed('[{"amount": 100, "status": "paid"}, {"amount": 100, "status": "paid"}]');

-- A probe is asked about the version that was sent.
SELECT failed('probed', 'format') AS job \gset
SELECT version FROM dlq_correct(:'job', 'wrong amount', patch => '{"amount": 70}');
SELECT state FROM dlq_replay(:'job', 'corrected');
SELECT FROM dlq_run('probed');
CREATE TABLE sent AS SELECT * FROM dlq_claim('probed', 99);
INSERT INTO records SELECT effect_key, payload || '{"status": "paid"}' FROM sent WHERE job_id = :'job';
SELECT payload, dlq_fail(lease, 'timeout', 'no reply') FROM sent WHERE job_id = :'job';
SELECT FROM dlq_run('probed');
SELECT state(:'job'), verdict FROM dlq.cases WHERE job_id = :'job';

-- A probe that sums up, fails or writes is no answer.
SELECT FROM dlq_define_step('probed', 'pay', reset => '{match}');
SELECT held, probed(held) FROM jsonb_array_elements('[[{}], [false], [0], [null], [[]]]') held;
CREATE OR REPLACE FUNCTION find(job dlq.job) RETURNS SETOF jsonb LANGUAGE sql AS 'SELECT to_jsonb(1 / 0)';
SELECT probed('[]');
CREATE OR REPLACE FUNCTION find(job dlq.job) RETURNS SETOF jsonb LANGUAGE sql
    AS $$ INSERT INTO records VALUES ('x', '{}') RETURNING record $$;
SELECT probed('[]');
SELECT DISTINCT error_code, error FROM dlq.attempts WHERE queue = 'probed' AND action = 'probe' ORDER BY 1;
