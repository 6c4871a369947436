\set SHOW_CONTEXT never
\pset format unaligned
-- Workers are off here, and other backends come and go. The TAP tests cover those checks.
CREATE VIEW problems AS
SELECT name, status, regexp_replace(detail, '\d\d:\d\d:\d\d', 'N') AS detail,
       regexp_replace(hint, 'signature => ''\w+''', 'signature => S') AS hint
FROM dlq_health() WHERE status <> 'ok' AND name NOT IN ('enabled', 'launcher', 'vacuum_horizon');
GRANT SELECT ON problems TO PUBLIC;

SELECT string_agg(name, ' ' ORDER BY name COLLATE "C") AS checks FROM dlq_health();
SELECT * FROM dlq_health() WHERE name = 'enabled';
TABLE problems;

CREATE ROLE regress_app LOGIN;
CREATE SCHEMA app;
GRANT USAGE ON SCHEMA app TO regress_app;
CREATE FUNCTION app.work(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF payload ? 'fail' THEN RAISE 'no'; END IF;
END $$;
SELECT FROM dlq_define_queue('it''s', handler => 'app.work', owner => 'regress_app');
SELECT FROM dlq_define_queue('pulled');

-- Each hint is a statement, and running it mends the problem.
SELECT FROM dlq_pause('it''s', 'maintenance');
REVOKE EXECUTE ON FUNCTION app.work FROM PUBLIC;
REVOKE USAGE ON SCHEMA app FROM regress_app;
REVOKE CONNECT ON DATABASE regression FROM PUBLIC;
ALTER DATABASE regression SET default_transaction_read_only = on;
UPDATE dlq.queue SET alert_queue = 'gone' WHERE name = 'pulled';
TABLE problems;
\o /dev/null
SELECT hint FROM problems \gexec
\o
TABLE problems;

-- From PostgreSQL 17, a worker needs no LOGIN.
ALTER ROLE regress_app NOLOGIN;
SELECT EXISTS (SELECT FROM problems WHERE hint = 'ALTER ROLE regress_app LOGIN;')
       = (current_setting('server_version_num')::int < 170000) AS reported_where_it_matters;
ALTER ROLE regress_app LOGIN;

BEGIN;
DROP FUNCTION app.work;
TABLE problems;
ROLLBACK;

-- A failed job holds up its key, and then grows old. A hold answers for its age alone.
SELECT dlq_enqueue('it''s', '{"fail": 1}', ordering_key => 'ann') AS job \gset
SELECT dlq_run('it''s') > 0 AS ran;
UPDATE dlq.quarantine SET quarantined_at = now() - interval '25 hours';
TABLE problems;
SELECT FROM dlq_hold(:'job', 'asked the customer');
SELECT name FROM problems;
SELECT FROM dlq_resolve(:'job', 'not needed');
TABLE problems;

-- Jobs that nobody takes. A pause explains them.
SELECT FROM dlq_enqueue('pulled', '{}');
UPDATE dlq.outbox SET due_at = now() - interval '2 min';
TABLE problems;
UPDATE dlq.outbox SET due_at = now() - interval '1 hour';
SELECT name, status FROM problems;
SELECT FROM dlq_pause('pulled');
SELECT name, status FROM problems;

-- A reader hears of its own queues, pg_monitor of all, and others of none.
CREATE ROLE regress_monitor IN ROLE pg_monitor;
CREATE ROLE regress_nobody;
SET ROLE regress_app;
SELECT name FROM problems;
SET ROLE regress_monitor;
SELECT name FROM problems;
SET ROLE regress_nobody;
SELECT * FROM dlq_health();
SELECT * FROM dlq.health_of('{1, 2}');
RESET ROLE;
