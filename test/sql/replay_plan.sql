\set ECHO none
\i test/replay/shop.sql
\set ECHO all
\set SHOW_CONTEXT never
CALL define_shop('orders');
CALL fail_orders('orders', 1, 3, 'A');

-- One job whose dry run still fails is not started.
SELECT * FROM dlq_replay(job(1), 'hoping');
SELECT * FROM items;

-- Nor is one whose fix is not committed.
BEGIN;
INSERT INTO tax_code VALUES ('A');
SELECT state, to_investigate FROM dlq_replay(job(1));
ROLLBACK;

-- Once fixed it starts at once, and a second click joins the first.
INSERT INTO tax_code VALUES ('A');
SELECT * FROM dlq_replay(job(1), 'tax code added');
\set VERBOSITY sqlstate
SELECT replay_id, state FROM dlq_replay(job(1), 'tax code added');
SELECT dlq_run() > 0 AS ran;
SELECT * FROM status;
SELECT replay_id, state, jobs, plain(next) FROM dlq_replay(job(1), 'and a third');
\set VERBOSITY default
SELECT what, count(*) FROM done WHERE n = 1 GROUP BY what ORDER BY what;
SELECT verdict FROM dlq.cases WHERE job_id = job(1);

-- A replay belongs to its transaction.
BEGIN;
SELECT state FROM dlq_replay(job(2), 'rolled back');
ROLLBACK;
SELECT state FROM dlq.dead_letters WHERE job_id = job(2);

-- A preview stores nothing, and works in a read-only transaction.
CALL fail_orders('orders', 4, 100, 'B');
SELECT dlq_hold(job(3), 'the customer is on the phone');
INSERT INTO tax_code VALUES ('B');
\x on
BEGIN READ ONLY;
SELECT * FROM dlq_replay();
SELECT jobs, next FROM dlq_replay(error_class => ' Reference ', max_jobs => 10, rate => 5, canary => 1);
SELECT * FROM dlq_replay(queue => 'orders', reason => 'read only');
ROLLBACK;
\x off
SELECT count(*) FROM dlq.replays;
SELECT jobs FROM dlq_replay(job_ids => ARRAY[job(1), job(2), job(2), job(4)]);
SELECT jobs FROM dlq_replay(since => (SELECT quarantined_at FROM dlq.cases WHERE job_id = job(4)));
SELECT jobs FROM dlq_replay(until => (SELECT quarantined_at FROM dlq.cases WHERE job_id = job(4)));
SELECT jobs FROM dlq_replay(signature => (SELECT ' ' || upper(signature) FROM dlq.signatures));
SELECT replay_id, state, jobs, next FROM dlq_replay(job_ids => '{}', reason => 'nothing');

-- A plan is frozen: nothing runs before approval, and later or changed cases stay out.
SELECT next AS approve FROM dlq_replay(queue => 'orders', reason => 'tax codes added') \gset
SELECT :'approve' AS approve, next = :'approve' AS in_view FROM dlq.replays WHERE state = 'planned' AND jobs > 1;
SELECT plain(jsonb_pretty(report)) FROM dlq.replays WHERE replay_id = last_replay();
SELECT dlq_run();
CALL fail_orders('orders', 101, 102, 'C');
INSERT INTO tax_code VALUES ('C');
SELECT version FROM dlq_correct(job(2), 'a note', patch => '{"note": 1}');
SELECT state FROM dlq_approve(last_replay(), 98);
SELECT state FROM dlq_approve(last_replay(), 99);
SELECT state FROM dlq_approve(last_replay(), 99);
SELECT state, time_left > '1 min' AS waits, progress FROM dlq.replays WHERE replay_id = last_replay();
SELECT dlq_run() > 0 AS ran;
SELECT * FROM status;
SELECT * FROM items;
SELECT * FROM effects;
SELECT key, state FROM dlq.dead_letters ORDER BY quarantined_at;

-- The first canary changed, so another took its place.
SELECT position, outcome FROM dlq.replay_items WHERE replay_id = last_replay() AND canary ORDER BY 1;
SELECT action, reason FROM dlq.audit_log WHERE replay_id = last_replay() ORDER BY at;

-- When a sample disagrees, every job is tried.
CALL fail_orders('orders', 200, 239, 'D');
CALL fail_orders('orders', 240, 299, 'E');
INSERT INTO tax_code VALUES ('E');
SELECT jobs, to_replay, to_investigate FROM dlq_replay(queue => 'orders', reason => 'only E');
SELECT * FROM items;

-- Neither a look at its cases nor a migration that changes nothing spoils a plan.
BEGIN;
SELECT count(*) FROM dlq_reconcile();
CALL define_shop('orders');
CALL go();
SELECT * FROM status;
ROLLBACK;

-- A plan pins its steps, and lapses.
SELECT dlq_define_step('orders', 'invoice', timeout => '5s') \gset
SELECT state FROM dlq_approve(last_replay(), 104);
SELECT jobs FROM dlq_replay(queue => 'orders', reason => 'again');
UPDATE dlq.replay SET created_at = created_at - interval '25 hours' WHERE replay_id = last_replay();
SELECT state FROM dlq_approve(last_replay(), 104);

-- A selector that spans queues gives a replay for each.
CALL define_shop('returns');
CALL fail_orders('returns', 300, 301, 'F');
SELECT jobs, next FROM dlq_replay(error_class => 'reference');

-- Nothing widens to "all" by accident.
SELECT * FROM dlq_replay(reason => 'everything');
SELECT * FROM dlq_replay(NULL, 'a lookup found no job');
\set VERBOSITY terse
SELECT * FROM dlq_replay(reason => 'x', max_jobs => 5);
SELECT * FROM dlq_replay(job_ids => NULL);
SELECT * FROM dlq_replay(job_ids => '{NULL}');
SELECT * FROM dlq_replay(queue => NULL);
SELECT * FROM dlq_replay(queue => '');
SELECT * FROM dlq_replay(queue => 'orders', signature => NULL);
SELECT * FROM dlq_replay(error_class => NULL);
SELECT * FROM dlq_replay(since => NULL);
SELECT * FROM dlq_replay(until => NULL);
SELECT * FROM dlq_replay(max_jobs => NULL);
SELECT * FROM dlq_replay(action => 'compensate', steps => NULL);
SELECT * FROM dlq_replay(action => 'compensate', steps => '{}');

-- Other mistakes.
SELECT * FROM dlq_replay(queue => 'orders', reason => ' ');
SELECT * FROM dlq_replay(signature => 'nonesuch');
SELECT * FROM dlq_replay('11111111-1111-1111-1111-111111111111', 'x');
SELECT * FROM dlq_replay(since => now(), until => now() - interval '1 day');
SELECT * FROM dlq_replay(max_jobs => 0);
SELECT * FROM dlq_replay(max_jobs => 1000001);
SELECT * FROM dlq_replay(job_ids => array_fill(job(2), '{1000001}'));
SELECT * FROM dlq_replay(action => 'retry');
SELECT * FROM dlq_replay(steps => '{charge}');
SELECT * FROM dlq_replay(rate => 0);
SELECT * FROM dlq_replay(rate => 'NaN');
SELECT * FROM dlq_replay(canary => -1);
SELECT * FROM dlq_replay(max_error_rate => 5);
SELECT * FROM dlq_approve(999, 1);
SELECT * FROM dlq_approve(last_replay(), NULL);
SELECT dlq_stop_replay(last_replay(), NULL);
SELECT dlq_review(last_replay(), 'fine');
