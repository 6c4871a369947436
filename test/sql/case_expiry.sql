\set ECHO none
\i test/lib/shop_regress.sql

SELECT FROM dlq_define_queue('mail', owner => 'shop');

-- One job is in quarantine, one between steps, and three have not begun.
SELECT place(1) AS dead \gset
SELECT dlq_enqueue('orders', '{}', 'midway') AS midway \gset
SELECT dlq_run('orders');
SELECT dlq_enqueue('orders', '{}', 'waiting') AS waiting \gset
SELECT dlq_enqueue('mail', '{}', 'first', ordering_key => 'k') AS first \gset
SELECT dlq_enqueue('mail', '{}', 'second', ordering_key => 'k') AS second \gset
SELECT count(dlq_define_queue(queue, expires_after => '1 microsecond')) FROM dlq.queues;

-- None goes on. One that has done nothing does not hold up its ordering key.
SELECT FROM dlq_run('orders');
SELECT count(*) FROM dlq_claim('orders');
SELECT count(*) FROM dlq_claim('mail');
SELECT count(*) FROM dlq_claim('mail');
SELECT held FROM stock;
SELECT key, step, error_class, error_code, attempts, effects(job_id) FROM dlq.dead_letters ORDER BY key;

-- Nor does a case that grew old in quarantine, though its cause is fixed.
INSERT INTO taxes VALUES ('X');
SELECT step, action, why FROM dlq_dry_run(:'dead');
SELECT jobs, to_replay, to_close, to_investigate FROM dlq_replay(queue => 'orders');

-- A mere look closes nothing, as the intent may be wanted after all.
SELECT verdict, evidence FROM dlq_reconcile(:'waiting');
SELECT to_close FROM dlq_replay(:'waiting', 'too late');
SELECT FROM dlq_run('orders');
SELECT state, verdict FROM dlq.cases WHERE job_id = :'waiting';

-- Without the limit, it runs.
SELECT count(dlq_define_queue(queue, reset => '{expires_after}')) FROM dlq.queues;
SELECT dlq_reissue(:'first', 'still wanted', '{}', 'again') IS NOT NULL;
SELECT key FROM dlq_claim('mail');
SELECT to_replay FROM dlq_replay(:'dead', 'still wanted');
SELECT FROM dlq_run('orders');
SELECT "order" FROM invoices;
