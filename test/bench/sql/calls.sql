-- Every function and view that the other rows leave out. A statement with a queue is run for
-- each of 200 jobs of that queue, whose id is $1. The others are run once.
CREATE TABLE call (n int GENERATED ALWAYS AS IDENTITY, name text, queue text, statement text);
INSERT INTO call (name, queue, statement) VALUES
    ('dlq_enqueue', 'waiting', $$SELECT dlq_enqueue('waiting', '{}', key => $1::text)$$),
    ('dlq_once, with its result', 'waiting', $$SELECT dlq_once('s', $1::text),
        dlq_once_set_result('s', $1::text, '1'), dlq_once_result('s', $1::text)$$),
    ('dlq.jobs, one job', 'waiting', 'SELECT j FROM dlq.jobs j WHERE job_id = $1'),
    ('dlq_cancel', 'waiting', 'SELECT dlq_cancel($1)'),
    ('dlq_claim, dlq_extend, dlq_unclaim', 'pulled', $$SELECT dlq_extend(lease, '1h'),
        dlq_unclaim(lease) FROM dlq_claim('pulled', in_transaction => true)$$),
    ('dlq_claim, dlq_fail', 'pulled', $$SELECT dlq_fail(lease, 'timeout', 'no reply')
        FROM dlq_claim('pulled', in_transaction => true)$$),
    ('dlq_claim, dlq_complete', 'acked', $$SELECT dlq_complete(lease)
        FROM dlq_claim('acked', in_transaction => true)$$),
    ('dlq_claim, dlq_complete_batch', 'batched', $$SELECT dlq_complete_batch(array_agg(lease))
        FROM dlq_claim('batched', in_transaction => true)$$),
    ('dlq_set_effect', 'pulled', $$SELECT dlq_set_effect($1, 'main', 'absent', 'checked')$$),
    ('dlq.effects, one job', 'dead', 'SELECT e FROM dlq.effects e WHERE job_id = $1'),
    ('dlq.attempts, one job', 'dead', 'SELECT a FROM dlq.attempts a WHERE job_id = $1'),
    ('dlq.dead_letters, one job', 'dead', 'SELECT d FROM dlq.dead_letters d WHERE job_id = $1'),
    ('dlq_inspect', 'dead', 'SELECT dlq_inspect($1)'),
    ('dlq_reveal', 'dead', $$SELECT dlq_reveal($1, 'why')$$),
    ('dlq_correct', 'dead', $$SELECT dlq_correct($1, 'why', patch => '{"amount": 1}')$$),
    ('dlq_withdraw_correction', 'dead', $$SELECT dlq_withdraw_correction($1, 'why')$$),
    ('dlq.corrections, one job', 'dead', 'SELECT c FROM dlq.corrections c WHERE job_id = $1'),
    ('dlq_hold, dlq_release', 'dead', $$SELECT dlq_hold($1, 'why'), dlq_release($1, 'why')$$),
    ('dlq_dry_run', 'dead', 'SELECT dlq_dry_run($1)'),
    ('dlq_reconcile', 'dead', 'SELECT dlq_reconcile($1)'),
    ('dlq_replay, a preview', 'dead', 'SELECT dlq_replay($1)'),
    ('dlq_mark_fixed', NULL, $$SELECT dlq_mark_fixed(signature, 'why') FROM dlq.cause
        JOIN dlq.queue USING (queue_id) WHERE name = 'dead'$$),
    ('dlq_replay, a plan of 200', NULL, $$SELECT dlq_replay(reason => 'why',
        job_ids => ARRAY(SELECT job_id FROM sample WHERE queue = 'pulled'))$$),
    ('dlq_approve', NULL, $$SELECT dlq_approve(replay_id, jobs, '{main}', now() + '1h', 'why')
        FROM dlq.replays$$),
    ('dlq_stop_replay, dlq_review', NULL, $$SELECT dlq_stop_replay(replay_id, 'why'),
        dlq_review(replay_id, 'why') FROM dlq.replays$$),
    ('dlq_reissue', 'pulled', $$SELECT dlq_reissue($1, 'why', '{}', 'new ' || $1)$$),
    ('dlq_resolve', 'dead', $$SELECT dlq_resolve($1, 'why')$$),
    ('dlq_erase, one job', 'dead', $$SELECT dlq_erase($1, 'why')$$),
    ('dlq_define_queue', NULL, $$SELECT dlq_define_queue('spare')$$),
    ('dlq_define_step', NULL, $$SELECT dlq_define_step('spare', s) FROM unnest('{a,b}'::text[]) s$$),
    ('dlq_define_error', NULL, $$SELECT dlq_define_error('spare', '23505', 'reference')$$),
    ('dlq_set_secret, dlq_drop_secret', NULL, $$SELECT dlq_set_secret('spare', 's', 'a long value'),
        dlq_drop_secret('spare', 's')$$),
    ('dlq_grant, dlq_revoke', NULL, $$SELECT dlq_grant('pg_monitor', '{read}', 'spare'),
        dlq_revoke('pg_monitor', '{read}', 'spare')$$),
    ('dlq.steps, error_rules, grants, schedules', NULL, $$SELECT s::text FROM dlq.steps s
        UNION ALL SELECT e::text FROM dlq.error_rules e UNION ALL SELECT g::text FROM dlq.grants g
        UNION ALL SELECT s::text FROM dlq.schedules s$$),
    ('dlq_pause, dlq_resume', NULL, $$SELECT dlq_pause('spare'), dlq_resume('spare')$$),
    ('dlq_schedule', NULL, $$SELECT dlq_schedule('s', '@daily', 'spare'), dlq_unschedule('s')$$),
    ('dlq_drop_step', NULL, $$SELECT dlq_drop_step('spare', 'b')$$),
    ('dlq_run, one job', NULL, $$SELECT dlq_enqueue('tested', payload(1)), dlq_run('tested')$$),
    ('dlq.audit_log', NULL, 'SELECT count(a) FROM dlq.audit_log a'),
    ('dlq_drop_queue', NULL, $$SELECT dlq_drop_queue('spare')$$),
    ('dlq_erase, a subject', NULL, $$SELECT dlq_erase(subject => 'nobody', reason => 'why')$$),
    ('dlq.dead_letters, a page', NULL, 'SELECT d FROM dlq.dead_letters d LIMIT 50'),
    ('dlq.jobs, counted by state', NULL, 'SELECT state, count(*) FROM dlq.jobs GROUP BY 1'),
    ('dlq.signatures', NULL, 'SELECT s FROM dlq.signatures s'),
    ('dlq.queue_stats', NULL, 'SELECT s FROM dlq.queue_stats s'),
    ('dlq_health', NULL, 'SELECT dlq_health()'),
    ('dlq_metric_rows', NULL, 'SELECT dlq_metric_rows()'),
    ('dlq_metrics', NULL, 'SELECT dlq_metrics()');

SELECT dlq_define_queue('waiting'), dlq_define_queue('pulled'),
    dlq_define_queue('acked'), dlq_define_queue('batched'),
    dlq_define_queue('dead', handler => 'refuse'), dlq_define_queue('tested', handler => 'handle');
CREATE TABLE sample AS
SELECT queue, dlq_enqueue(queue, payload(n)) AS job_id
FROM unnest('{waiting,pulled,acked,batched,dead}'::text[]) queue, generate_series(1, 200) n;

-- Microseconds for each execution, planning included.
CREATE FUNCTION time_call(c call) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    ids uuid[] := coalesce(array_agg(job_id), '{NULL}') FROM sample WHERE queue = c.queue;
    id uuid;
    start float8 := seconds();
BEGIN
    FOREACH id IN ARRAY ids LOOP
        EXECUTE c.statement USING id;
    END LOOP;
    RETURN 1e6 * (seconds() - start) / cardinality(ids);
END $$;
