-- Decisions about external steps, with this session as the pull worker.
\set ECHO none
\i test/replay/shop.sql
\set ECHO all
\set SHOW_CONTEXT never
SELECT dlq_define_queue('mail') \gset
SELECT dlq_define_step('mail', 'send') \gset
SELECT count(dlq_enqueue('mail', jsonb_build_object('n', n), key => 'order ' || n)) FROM generate_series(1, 5) n;
CREATE TABLE claimed AS SELECT (payload ->> 'n')::integer AS n, lease FROM dlq_claim('mail', 5, in_transaction => true);
SELECT count(*) FROM claimed, dlq_fail(lease, (ARRAY['bug', 'bug', 'format', 'format', 'authentication'])[n], 'no good');

SELECT jobs, to_replay, to_investigate FROM dlq_replay(queue => 'mail', reason => 'new password');
SELECT * FROM items;

-- A person, a correction or a fix on record lifts each of those.
SELECT dlq_set_effect(job(1), 'send', 'done', 'it is in the sent folder');
SELECT dlq_set_effect(job(2), 'send', 'absent', 'it is not');
SELECT version FROM dlq_correct(job(3), 'add a subject', patch => '{"subject": "hello"}');
SELECT to_replay, to_close, to_investigate FROM dlq_replay(queue => 'mail');
SELECT dlq_mark_fixed(signature, 'subjects are optional now') FROM dlq.dead_letters WHERE job_id = job(4);
SELECT to_replay, to_close, to_investigate, next FROM dlq_replay(queue => 'mail', reason => 'all fixed');

-- A step that is not idempotent must be accepted by name.
SELECT state FROM dlq_approve(last_replay(), 5);
SELECT state FROM dlq_approve(last_replay(), 5, accept => '{sned}');
SELECT state FROM dlq_approve(last_replay(), 5, accept => '{Send}');

-- The job that was sent already is not handed out again.
SELECT dlq_run() >= 0 AS ran;
SELECT state, remaining FROM dlq.replays WHERE replay_id = last_replay();
TRUNCATE claimed;
INSERT INTO claimed SELECT (payload ->> 'n')::integer, lease FROM dlq_claim('mail', 5, in_transaction => true);
SELECT n FROM claimed ORDER BY n;
SELECT count(*) FROM claimed, dlq_complete(lease);
SELECT dlq_run() >= 0 AS ran;
SELECT * FROM status;
SELECT * FROM items;
SELECT state, count(*) FROM dlq.cases GROUP BY state;

-- With no probe they stay unverified, until the step's word is trusted.
SELECT dlq_define_step('mail', 'send', trust_ack => true) \gset
SELECT to_close, will_run, will_skip FROM dlq_replay(queue => 'mail', reason => 'trusted');
CALL go();
SELECT state, verdict, count(*) FROM dlq.cases GROUP BY 1, 2;
