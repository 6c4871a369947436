\set ECHO none
\i test/replay/shop.sql
\set ECHO all
\set SHOW_CONTEXT never
CALL define_shop('orders');

-- The fix is taken away after the dry run: only the canaries are spent.
CALL fail_orders('orders', 1, 100, 'A');
INSERT INTO tax_code VALUES ('A');
SELECT to_replay FROM dlq_replay(queue => 'orders', reason => 'fixed');
DELETE FROM tax_code;
CALL go();
SELECT * FROM status;
SELECT * FROM items;
SELECT state, count(*), max(attempts) AS attempts FROM dlq.dead_letters GROUP BY state;
\set VERBOSITY sqlstate
SELECT state FROM dlq_approve(last_replay(), 100);
\set VERBOSITY default

-- Waves are 3, 6, 12 and 24. Orders from 30 on fail, so the fourth is the last.
INSERT INTO tax_code VALUES ('A');
SELECT to_replay FROM dlq_replay(queue => 'orders', reason => 'fixed again');
ALTER TABLE done ADD CONSTRAINT small CHECK (n < 30) NOT VALID;
CALL go();
SELECT * FROM status;
ALTER TABLE done DROP CONSTRAINT small;

-- A few failures are borne, and go back to their cases.
SELECT to_replay FROM dlq_replay(queue => 'orders', reason => 'once more');
ALTER TABLE done ADD CONSTRAINT unlucky CHECK (n <> 90) NOT VALID;
CALL go();
SELECT * FROM status;
SELECT key, state, error_class FROM dlq.dead_letters;
ALTER TABLE done DROP CONSTRAINT unlucky;
SELECT state FROM dlq_replay(job(90), 'the last');
SELECT dlq_run() > 0 AS ran;
SELECT * FROM effects;

-- One key conflict is enough, whatever the error rate.
CALL fail_orders('orders', 101, 140, 'B');
INSERT INTO tax_code VALUES ('B');
SELECT to_replay FROM dlq_replay(queue => 'orders', reason => 'fixed', max_error_rate => 1);
CREATE UNIQUE INDEX once ON done (what, n);
INSERT INTO done (what, n) VALUES ('invoice', 106);
CALL go();
SELECT * FROM status;
SELECT dlq_resolve(job(106), 'invoiced by hand');
DROP INDEX once;

-- A stop takes back what has not started.
SELECT state FROM dlq_replay(job(120), 'too soon');
SELECT dlq_stop_replay(last_replay(), 'changed my mind');
SELECT dlq_stop_replay(last_replay(), 'twice');
SELECT dlq_run();
SELECT * FROM status;
SELECT * FROM items;
SELECT state FROM dlq.dead_letters WHERE job_id = job(120);

-- So does a change to the steps, after approval.
SELECT state FROM dlq_approve((SELECT replay_id FROM dlq_replay(queue => 'orders', reason => 'x')), 31);
SELECT dlq_define_step('orders', 'invoice', timeout => '5s') \gset
SELECT dlq_run();
SELECT * FROM status;

-- Of two plans for the same jobs, one sends each.
SELECT to_replay FROM dlq_replay(queue => 'orders', reason => 'mine');
SELECT to_replay FROM dlq_replay(queue => 'orders', reason => 'yours');
SELECT a.state FROM dlq.replays r, dlq_approve(r.replay_id, r.jobs) a WHERE r.state = 'planned';
SELECT dlq_run() > 0 AS ran;
SELECT sum(succeeded) AS succeeded, sum(left_out) AS left_out FROM dlq.replays WHERE reason IN ('mine', 'yours');
SELECT * FROM effects;
SELECT count(*) FROM dlq.dead_letters;
