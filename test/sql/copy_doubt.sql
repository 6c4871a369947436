-- Which effects dlq_resume puts in doubt. The copies here are pretended; test/t makes real ones.
SET client_min_messages = error;
CREATE FUNCTION become_copy(queue text) RETURNS void LANGUAGE sql AS $$
    UPDATE dlq.queue SET home = home || '{"database": 1}' WHERE name = $1;
    SELECT FROM dlq_pause(queue) $$;
CREATE FUNCTION story(name text) RETURNS TABLE (key text, state text, effects text) LANGUAGE sql AS $$
    SELECT coalesce(key, '-'), j.state, string_agg(e.step || ':' || e.state, ' ' ORDER BY e.step)
    FROM dlq.jobs j LEFT JOIN dlq.effects e USING (job_id)
    WHERE j.queue = name GROUP BY job_id, key, j.state ORDER BY key $$;
CREATE TABLE open_for_business ();
CREATE FUNCTION nothing(jsonb) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION picky(jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT FROM dlq_raise('reference', 'closed') WHERE NOT EXISTS (SELECT FROM open_for_business) $$;

-- Every later external step is in doubt, and the SQL steps between them still run.
SELECT dlq_define_queue('mixed'),
       dlq_define_step('mixed', '1_sql', handler => 'nothing'),
       dlq_define_step('mixed', '2_pull'),
       dlq_define_step('mixed', '3_sql', handler => 'nothing'),
       dlq_define_step('mixed', '4_idempotent', idempotent => true),
       dlq_define_step('mixed', '5_external', handler => 'nothing', external => true),
       dlq_define_step('mixed', '6_sql', handler => 'nothing') \g /dev/null
SELECT dlq_enqueue('mixed', '{}', key => 'due') AS due,
       dlq_enqueue('mixed', '{}', key => 'later', run_at => now() + '1h') AS later \gset
SELECT become_copy('mixed'), dlq_resume('mixed') \g /dev/null
SELECT * FROM story('mixed');
SELECT dlq_cancel(:'later'), dlq_run('mixed');
SELECT step, error_class, error_code, unknown_effects FROM dlq.dead_letters;
SELECT dlq_set_effect(:'due', '2_pull', 'done', 'seen'),
       dlq_set_effect(:'due', '5_external', 'absent', 'not seen') \g /dev/null
SELECT step, action FROM dlq_dry_run(:'due');

-- An idempotent step is safe only while its destination remembers the key.
SELECT dlq_define_queue('hooks', idempotent => true),
       dlq_enqueue('hooks', '{}', key => 'recent'), dlq_enqueue('hooks', '{}', key => 'stale') \g /dev/null
UPDATE dlq.outbox SET enqueued_at = now() - interval '2 days', due_at = now() - interval '2 days'
WHERE key = 'stale';
SELECT become_copy('hooks'), dlq_resume('hooks') \g /dev/null
SELECT * FROM story('hooks');

-- A worker that outlives the switch may still report its success.
SELECT dlq_define_queue('mail'), dlq_enqueue('mail', '{}', key => 'leased') \g /dev/null
SELECT lease FROM dlq_claim('mail') \gset
SELECT become_copy('mail'), dlq_resume('mail') \g /dev/null
SELECT dlq_complete(:'lease') \g /dev/null
SELECT * FROM story('mail');

-- The original may have made a schedule's run too. A resume that rolls back changes nothing.
SELECT dlq_define_queue('digest'), dlq_schedule('daily', '0 8 * * *', 'digest') \g /dev/null
UPDATE dlq.schedule SET next_run_at = now() - interval '1h';
SELECT become_copy('digest') \g /dev/null
BEGIN;
SELECT dlq_resume('digest') \g /dev/null
ROLLBACK;
SELECT paused, pause_reason FROM dlq.queues WHERE queue = 'digest';
SELECT dlq_resume('digest') \g /dev/null
SELECT * FROM story('digest');

-- That run has the original's id, so a probe or the destination knows its effect key. An
-- idempotent step counts as due since the run's slot.
SELECT dlq_define_queue('slots'), dlq_define_step('slots', 'main', idempotent => true),
       dlq_schedule('recent', '@yearly', 'slots'), dlq_schedule('old', '@yearly', 'slots') \g /dev/null
UPDATE dlq.schedule SET next_run_at = now() - CASE name WHEN 'old' THEN '2 days' ELSE interval '1h' END
WHERE name IN ('recent', 'old');
BEGIN;
SELECT become_copy('slots'), dlq_resume('slots') \g /dev/null
SELECT last_job_id AS elsewhere FROM dlq.schedules WHERE name = 'recent' \gset
ROLLBACK;
SELECT dlq_schedule('recent', '@yearly', 'slots'), become_copy('slots'), dlq_resume('slots') \g /dev/null
SELECT name, j.state, job_id = :'elsewhere' AS same_id
FROM dlq.schedules JOIN dlq.jobs j ON job_id = last_job_id WHERE j.queue = 'slots' ORDER BY name;
SELECT count(dlq_resolve(job_id, 'seen')) FROM dlq.dead_letters WHERE queue = 'slots';

-- So it may have sent what an approved replay has still to run or to undo, once that is due.
SELECT dlq_define_queue('cases'),
       dlq_define_step('cases', '1_charge', compensate_url => 'https://pay.example.com/refunds'),
       dlq_define_step('cases', '2_invoice', handler => 'picky'),
       dlq_define_step('cases', '3_mail') \g /dev/null
SELECT dlq_enqueue('cases', '{}', key => k)
FROM unnest('{replayed,undone,tomorrow,untouched}'::text[]) k \g /dev/null
SELECT dlq_complete(lease) FROM dlq_claim('cases', 4, in_transaction => true) \g /dev/null
SELECT dlq_run('cases');
INSERT INTO open_for_business DEFAULT VALUES;
SELECT dlq_replay(job_ids => ARRAY[job_id], reason => 'test',
                  action => CASE key WHEN 'undone' THEN 'compensate' ELSE 'replay' END)
FROM dlq.dead_letters WHERE key IN ('replayed', 'undone', 'tomorrow') \g /dev/null
SELECT dlq_approve(replay_id, 1, ARRAY[CASE key WHEN 'undone' THEN '1_charge' ELSE '3_mail' END],
                   start_at => CASE key WHEN 'tomorrow' THEN now() + '12h' ELSE now() END)
FROM dlq.replay_items JOIN (SELECT job_id, key FROM dlq.jobs) j USING (job_id) \g /dev/null
SELECT become_copy('cases'), dlq_resume('cases') \g /dev/null
SELECT * FROM story('cases');

-- More jobs than are read at a time, beside another queue's.
SELECT dlq_define_queue('many'), dlq_define_queue('other') \g /dev/null
SELECT dlq_enqueue(q, '{}') FROM generate_series(1, 200), unnest('{many,other}'::text[]) q \g /dev/null
SELECT become_copy('many'), become_copy('other'), dlq_resume('many') \g /dev/null
SELECT queue, state, count(*) FROM dlq.jobs WHERE queue IN ('many', 'other') GROUP BY 1, 2 ORDER BY 1;

SELECT queue, detail FROM dlq.audit_log WHERE action = 'adopt_copy' ORDER BY at;
