\set SHOW_CONTEXT never
\pset format unaligned
SET intervalstyle = postgres;
CREATE TABLE known (code text);
CREATE FUNCTION reserve(jsonb) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION invoice(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF payload ? 'code' AND payload ->> 'code' NOT IN (TABLE public.known) THEN
        RAISE foreign_key_violation;
    END IF;
END $$;
SELECT FROM dlq_define_queue('orders', criticality => 10);
SELECT FROM dlq_define_queue('mail', backoff => '1h', retry_window => '1 day');
SELECT FROM dlq_define_step('orders', 'reserve', handler => 'reserve');
SELECT FROM dlq_define_step('orders', 'invoice', handler => 'invoice');

-- One ready, two scheduled, one running, one retrying and one blocked.
SELECT FROM dlq_enqueue('mail', '{}', ordering_key => 'ann');
SELECT FROM dlq_enqueue('mail', '{}');
SELECT FROM dlq_claim('mail') c, dlq_fail(c.lease, 'quota', 'slow down');
SELECT FROM dlq_claim('mail', lease => '1h');
SELECT FROM dlq_enqueue('mail', '{}', ordering_key => 'ann');
SELECT count(dlq_enqueue('mail', '{}', run_at => now() + '1 day')) FROM generate_series(1, 2);
SELECT dlq_enqueue('mail', '{}') AS late \gset
UPDATE dlq.outbox SET due_at = now() - interval '10 min' WHERE job_id = :'late';
SELECT depth, ready, scheduled, running, retrying, blocked, date_trunc('min', lag) AS lag,
       failed_attempts_last_hour
FROM dlq.queue_stats WHERE queue = 'mail';
SELECT state, count(*) FROM dlq.jobs GROUP BY 1 ORDER BY 1;

-- Two jobs succeed and three fail. One of those is replayed, and one is held.
SELECT count(*) FROM dlq_enqueue_batch('orders', '[{}, {}]');
SELECT dlq_enqueue('orders', '{"code": "a"}') AS a, dlq_enqueue('orders', '{"code": "b"}') AS b,
       dlq_enqueue('orders', '{"code": "c"}') AS c \gset
SELECT FROM dlq_run('orders');
INSERT INTO known VALUES ('a');
SELECT state FROM dlq_replay(:'a', 'added');
SELECT FROM dlq_run('orders');
SELECT FROM dlq_hold(:'b', 'asked');
UPDATE dlq.quarantine SET quarantined_at = now() - interval '2 days' WHERE job_id = :'b';
UPDATE dlq.quarantine SET quarantined_at = now() - interval '3 days' WHERE job_id = :'c';
SELECT completed_last_hour, quarantined_last_hour, dead_letters, held, overdue,
       round(weighted_age_seconds / 86400) AS weighted_days, replays_succeeded, replay_yield,
       effects_avoided
FROM dlq.queue_stats WHERE queue = 'orders';

UPDATE dlq.quarantine SET quarantined_at = now() - interval '15 min', closed_at = now()
WHERE job_id = :'a';
UPDATE dlq.replay SET created_at = now() - interval '7 min', approved_at = now() - interval '3 min',
                      started_at = now() - interval '1 min';
SELECT labels ->> 'stage' AS stage, round(value) AS seconds
FROM dlq_metric_rows() WHERE metric = 'dlq_case_stage_seconds' ORDER BY value;

-- A name stays one label, whatever is in it.
SELECT FROM dlq_define_queue(E'a"} 1 \\n');
CREATE VIEW lines AS SELECT line FROM regexp_split_to_table(dlq_metrics(), E'\n') line;
GRANT SELECT ON lines TO PUBLIC;
SELECT line FROM lines WHERE line ~ 'dlq_overdue_cases|^dlq_jobs.*"mail"';

-- A scrape reads each table once. The counts stay in this backend until its transaction ends.
BEGIN;
CREATE TEMP TABLE earlier AS
    SELECT relid, seq_scan + idx_scan AS scans FROM pg_stat_xact_all_tables WHERE schemaname = 'dlq';
SELECT FROM dlq_metrics();
SELECT relname, seq_scan + idx_scan - scans AS scans FROM pg_stat_xact_all_tables JOIN earlier USING (relid)
WHERE relname IN ('outbox', 'completed', 'quarantine', 'attempt', 'replay', 'cause') ORDER BY 1;
ROLLBACK;

CREATE ROLE regress_reader;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
CREATE ROLE regress_nobody;
SELECT FROM dlq_grant('regress_reader', '{read}', 'mail');
SET ROLE regress_reader;
SELECT queue FROM dlq.queue_stats;
SELECT line FROM lines WHERE line ~ '^dlq_overdue_cases';
SET ROLE regress_monitor;
SELECT count(*) FROM lines WHERE line ~ '^dlq_overdue_cases';
SET ROLE regress_nobody;
SELECT count(*) FROM dlq.queue_stats;
SELECT dlq_metrics();
SELECT * FROM dlq_metric_rows();
RESET ROLE;
