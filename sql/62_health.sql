-- Each check gives a row for each problem, and its hint is a statement that can be run as it is.
-- All but dlq_health() are private, and take the ids of the queues that its caller may see.

CREATE FUNCTION dlq.worker_status()
    RETURNS TABLE (enabled boolean, launcher_up boolean, runners integer, starved_since timestamptz)
    AS 'MODULE_PATHNAME', 'dlq_worker_status' LANGUAGE c ROWS 1;
COMMENT ON FUNCTION dlq.worker_status IS 'Internal: what shared memory knows of the workers.';

CREATE FUNCTION dlq.queue_status()
    RETURNS TABLE (queue_id integer, paused boolean, copied boolean, alerts_loop boolean)
    AS 'MODULE_PATHNAME', 'dlq_queue_status' LANGUAGE c ROWS 10;
COMMENT ON FUNCTION dlq.queue_status IS 'Internal: what the engine has worked out about each queue.';

-- A busy server uses up ids quickly, so for a holder that is at work the count alone says little.
CREATE FUNCTION dlq.vacuum_holders()
    RETURNS TABLE (holder text, xids integer, harmful boolean, remedy text)
LANGUAGE sql AS $$
    SELECT holder, xids,
           xids >= 10000000
               OR xids >= 10000 AND coalesce(idle_since < clock_timestamp() - interval '2s', false)
               OR xids >= 1000 AND coalesce(since < clock_timestamp() - interval '5 min', false),
           remedy
    FROM (SELECT format('backend %s of role %I', pid, coalesce(usename, backend_type)),
                 greatest(age(backend_xmin), age(backend_xid)), xact_start,
                 CASE WHEN state LIKE 'idle%' THEN xact_start END,
                 format('SELECT pg_terminate_backend(%s);', pid)
          FROM pg_stat_activity
          WHERE (datname = current_database() OR backend_type = 'walsender')
            AND pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker'
            AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
          UNION ALL
          SELECT format('prepared transaction %L', gid), age(transaction), prepared, prepared,
                 format('COMMIT PREPARED %L; -- or ROLLBACK PREPARED, as its coordinator decided', gid)
          FROM pg_prepared_xacts WHERE database = current_database()
          UNION ALL
          SELECT format('replication slot %L', slot_name), age(xmin), NULL,
                 CASE WHEN NOT active THEN timestamptz '-infinity' END,
                 CASE WHEN active
                     THEN 'ALTER SYSTEM SET hot_standby_feedback = off; SELECT pg_reload_conf(); -- on that standby'
                     ELSE format('SELECT pg_drop_replication_slot(%L); -- if its standby is gone for good',
                                 slot_name) END
          FROM pg_replication_slots) h (holder, xids, since, idle_since, remedy)
    WHERE xids > 0
$$;
COMMENT ON FUNCTION dlq.vacuum_holders IS 'Internal: what keeps dead rows from being removed.';

CREATE FUNCTION dlq.check_server() RETURNS TABLE (name text, status text, detail text, hint text)
LANGUAGE sql AS $$
    SELECT 'enabled', 'critical', 'dlq.enabled is off, so no job runs.',
           'ALTER SYSTEM SET dlq.enabled = on; SELECT pg_reload_conf();'
    FROM dlq.worker_status() WHERE NOT enabled AND NOT pg_is_in_recovery()
    UNION ALL
    SELECT 'enabled', 'critical',
           format('The extension is version %s and the library %s, so no job runs.', extversion, loaded),
           'ALTER EXTENSION dlq UPDATE;'
    FROM pg_extension, current_setting('dlq.library_version') loaded
    WHERE extname = 'dlq' AND extversion <> loaded
    UNION ALL
    SELECT 'launcher', 'critical',
           'The launcher is not running. If it stays so, the server had no worker slot for it.',
           format('ALTER SYSTEM SET max_worker_processes = %s; -- then restart the server',
                  current_setting('max_worker_processes')::integer + 8)
    FROM dlq.worker_status() WHERE NOT launcher_up AND NOT pg_is_in_recovery()
    UNION ALL
    SELECT 'worker_slots', CASE WHEN workers = 0 THEN 'critical' ELSE 'warning' END,
           format(CASE WHEN workers = 0 THEN 'No worker slot has been free since %s.'
                       ELSE 'Databases or owners have had to take turns at the workers since %s.' END,
                  date_trunc('second', starved_since)),
           format('ALTER SYSTEM SET max_worker_processes = %s; ALTER SYSTEM SET dlq.max_workers = %s; -- then restart the server',
                  current_setting('max_worker_processes')::integer + 8,
                  least(current_setting('dlq.max_workers')::integer + 4, 128))
    FROM dlq.worker_status(),
         (SELECT count(*) FROM pg_stat_activity
          WHERE backend_type IN ('dlq dispatcher', 'dlq runner')) a (workers)
    WHERE starved_since < clock_timestamp() - interval '2s'
    UNION ALL
    -- The caller's session may be read-only by choice, so look where the workers' setting comes from.
    SELECT 'read_only', 'critical', 'Transactions here are read-only by default, so no job runs.',
           format('ALTER DATABASE %I SET default_transaction_read_only = off;', current_database())
    WHERE NOT pg_is_in_recovery() AND coalesce(
        (SELECT split_part(setting, '=', 2)::boolean
         FROM pg_db_role_setting, unnest(setconfig) setting
         WHERE setrole = 0 AND setting LIKE 'default\_transaction\_read\_only=%'
           AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
         ORDER BY setdatabase DESC LIMIT 1),
        (SELECT reset_val::boolean FROM pg_settings
         WHERE name = 'default_transaction_read_only' AND source = 'configuration file'))
    UNION ALL
    SELECT 'autovacuum', 'warning', 'Autovacuum is off, so the tables of dlq only grow.',
           'ALTER SYSTEM SET autovacuum = on; ALTER SYSTEM SET track_counts = on; SELECT pg_reload_conf();'
    WHERE NOT (current_setting('autovacuum')::boolean AND current_setting('track_counts')::boolean)
    UNION ALL
    (SELECT 'vacuum_horizon', CASE WHEN harmful THEN 'warning' ELSE 'ok' END,
            format('Vacuum is held back %s transactions by %s.', xids, holder),
            CASE WHEN harmful THEN remedy END
     FROM dlq.vacuum_holders()
     -- Others' snapshots are as old as the oldest open transaction, so that one is named first.
     ORDER BY harmful DESC, xids DESC, holder LIKE 'prepared%' DESC LIMIT 1)
$$;
COMMENT ON FUNCTION dlq.check_server IS 'Internal: the health checks that concern no queue.';

CREATE FUNCTION dlq.check_definitions(queues integer[])
    RETURNS TABLE (name text, status text, detail text, hint text)
LANGUAGE sql AS $$
    WITH q AS (
        SELECT q.*, s.paused AS stopped, s.copied, s.alerts_loop, r.rolname, r.rolcanlogin
        FROM dlq.queue q JOIN dlq.queue_status() s USING (queue_id)
        LEFT JOIN pg_roles r ON r.oid = q.owner
        WHERE queue_id = ANY (queues)
    ), functions AS (
        SELECT q.name AS queue, q.owner, q.rolname, s.name AS step, f.option, f.signature,
               p.oid, p.pronamespace
        FROM q JOIN dlq.step s USING (queue_id)
        CROSS JOIN LATERAL (VALUES ('handler', handler), ('probe', probe), ('compensate', compensate))
            f (option, signature)
        LEFT JOIN pg_proc p ON p.oid = to_regprocedure(f.signature)
        WHERE NOT s.dropped AND f.signature IS NOT NULL
    )
    SELECT 'paused_queues', 'warning',
           CASE WHEN copied THEN format('Queue "%s" is paused, as this database is a copy.', name)
                ELSE format('Queue "%s" is paused%s.', name, ': ' || pause_reason) END,
           format('SELECT dlq_resume(%L);', name)
               || CASE WHEN copied THEN ' -- once the original has stopped for good' ELSE '' END
    FROM q WHERE stopped
    UNION ALL
    SELECT 'owners', 'critical', format('The owner of queue "%s" %s.', name, problem), remedy
    FROM q, LATERAL (
        SELECT 'no longer exists', format('SELECT dlq_define_queue(%L, owner => current_user);', name)
        WHERE rolname IS NULL
        UNION ALL
        SELECT 'cannot log in', format('ALTER ROLE %I LOGIN;', rolname)
        WHERE NOT rolcanlogin AND current_setting('server_version_num')::integer < 170000
          AND name IN (SELECT queue FROM functions)
        UNION ALL
        SELECT 'may not connect to this database',
               format('GRANT CONNECT ON DATABASE %I TO %I;', current_database(), rolname)
        WHERE NOT has_database_privilege(rolname, current_database(), 'CONNECT')
          AND name IN (SELECT queue FROM functions)) p (problem, remedy)
    UNION ALL
    SELECT 'handlers', 'critical',
           format('The %s of step "%s" in queue "%s", %s, %s.', option, step, queue, signature, problem),
           remedy
    FROM functions, LATERAL (
        SELECT 'does not exist',
               format('SELECT dlq_define_step(%L, %L, %s => %L); -- once it is created again',
                      queue, step, option, signature)
        WHERE oid IS NULL
        UNION ALL
        SELECT 'may not be run by the owner',
               format('GRANT EXECUTE ON FUNCTION %s TO %I;', signature, rolname)
        WHERE NOT has_function_privilege(rolname, oid, 'EXECUTE')
        UNION ALL
        SELECT 'is in a schema that the owner may not use',
               format('GRANT USAGE ON SCHEMA %s TO %I;', pronamespace::regnamespace, rolname)
        WHERE NOT has_schema_privilege(rolname, pronamespace, 'USAGE')) p (problem, remedy)
    UNION ALL
    SELECT 'alert_queues', 'warning',
           format('Alerts about queue "%s" are not enqueued, as "%s" %s.', name, alert_queue,
                  CASE WHEN alerts_loop THEN 'leads back to it' ELSE 'does not exist' END),
           format('SELECT dlq_define_queue(%L, reset => ''{alert_queue}''); -- or name another', name)
    FROM q WHERE alerts_loop OR alert_queue NOT IN (SELECT name FROM dlq.queue)
    UNION ALL
    SELECT 'schedules', 'critical',
           format('Schedule "%s" has stopped, as this server has no time zone "%s".', s.name, timezone),
           format('SELECT dlq_schedule(%L, %L, %L, payload => ?, timezone => ?);', s.name, cron, q.name)
    FROM dlq.schedule s JOIN q USING (queue_id) WHERE NOT isfinite(next_run_at)
$$;
COMMENT ON FUNCTION dlq.check_definitions IS 'Internal: the health checks of what is defined.';

CREATE FUNCTION dlq.check_work(queues integer[])
    RETURNS TABLE (name text, status text, detail text, hint text)
LANGUAGE sql AS $$
    WITH q AS (
        SELECT q.*, s.paused AS stopped FROM dlq.queue q JOIN dlq.queue_status() s USING (queue_id)
        WHERE queue_id = ANY (queues)
    ), waiting AS (
        SELECT track, count(*) AS jobs, date_trunc('second', statement_timestamp() - min(due_at)) AS lag
        FROM dlq.outbox
        WHERE track >> 2 & 3 = 0 AND replay_id IS NULL
          AND due_at < statement_timestamp() - interval '1 min'
        GROUP BY track
    ), cases AS (
        SELECT q.name, c.signature, count(c.lane_seq) AS keys,
               count(*) FILTER (WHERE c.quarantined_at <= statement_timestamp() - q.escalate_after
                   AND (c.state <> 'held' OR c.held_until <= statement_timestamp())) AS overdue
        FROM dlq.quarantine c JOIN q USING (queue_id) WHERE c.closed_at IS NULL
        GROUP BY 1, 2
    )
    SELECT 'stuck_queues', CASE WHEN lag > '15 min' THEN 'critical' ELSE 'warning' END,
           format('Step "%s" of queue "%s" is %s behind. Jobs due for over a minute: %s.',
                  s.name, q.name, lag, jobs),
           CASE WHEN s.handler IS NULL AND s.url IS NULL AND track & 3 = 0
                    THEN format('SELECT * FROM dlq.jobs WHERE queue = %L AND step = %L; -- start workers that call dlq_claim',
                                q.name, s.name)
                WHEN q.rate IS NOT NULL OR q.concurrency IS NOT NULL
                    THEN format('SELECT dlq_define_queue(%L, reset => ''{rate, concurrency}''); -- or raise them',
                                q.name)
                ELSE format('ALTER SYSTEM SET dlq.max_workers = %s; SELECT pg_reload_conf(); -- if no other check fails',
                            least(current_setting('dlq.max_workers')::integer * 2, 128)) END
    FROM waiting JOIN dlq.step s ON s.step_id = track >> 4 JOIN q USING (queue_id)
    WHERE NOT q.stopped
    UNION ALL
    SELECT check_name, 'warning', format(wording, name, sum(n)),
           format('SELECT * FROM dlq_replay(queue => %L, signature => %L); -- previews the commonest cause',
                  name, (array_agg(signature ORDER BY n DESC, signature))[1])
    FROM cases, LATERAL (VALUES
        ('blocked_keys', 'Ordering keys in queue "%s" that wait for a case to close: %s.', keys),
        ('overdue_cases', 'Cases in queue "%s" that are open after escalate_after: %s.', overdue))
        c (check_name, wording, n)
    WHERE n > 0 GROUP BY check_name, wording, name
    UNION ALL
    SELECT 'emergencies', 'warning',
           format('Replay %s of queue "%s" was approved as an emergency by %s, and is not reviewed.',
                  replay_id, q.name, approved_by),
           format('SELECT dlq_review(%s, ''reviewed''); -- as someone else', replay_id)
    FROM dlq.replay JOIN q USING (queue_id) WHERE emergency IS NOT NULL AND reviewed_at IS NULL
$$;
COMMENT ON FUNCTION dlq.check_work IS 'Internal: the health checks of jobs, cases and replays.';

CREATE FUNCTION dlq.health_of(queues integer[])
    RETURNS TABLE (name text, status text, detail text, hint text)
LANGUAGE sql SET jit = off SET intervalstyle = postgres AS $$
    SELECT name, coalesce(status, 'ok'), coalesce(detail, if_well), hint
    FROM (VALUES
        ('enabled', CASE WHEN pg_is_in_recovery() THEN 'This is a standby: jobs run on its primary.'
                         ELSE 'dlq.enabled is on.' END),
        ('launcher', CASE WHEN pg_is_in_recovery() THEN 'The launcher starts on promotion.'
                          ELSE 'The launcher is running.' END),
        ('worker_slots', 'No worker is waiting for a slot.'),
        ('read_only', 'No setting keeps the workers from writing.'),
        ('autovacuum', 'Autovacuum is on.'),
        ('vacuum_horizon', 'Nothing holds vacuum back.'),
        ('paused_queues', 'No queue is paused.'),
        ('owners', 'Each owner can run its steps.'),
        ('handlers', 'Each function of a step exists, and may be run.'),
        ('alert_queues', 'No alert_queue is missing or leads in a circle.'),
        ('schedules', 'No schedule has stopped.'),
        ('stuck_queues', 'No job has been due for over a minute.'),
        ('blocked_keys', 'No case holds up an ordering key.'),
        ('overdue_cases', 'No case is overdue.'),
        ('emergencies', 'No emergency awaits review.')) checks (name, if_well)
    LEFT JOIN (SELECT * FROM dlq.check_server()
               UNION ALL SELECT * FROM dlq.check_definitions(queues)
               UNION ALL SELECT * FROM dlq.check_work(queues)) problems USING (name)
    ORDER BY status = 'critical' IS NOT TRUE, status = 'warning' IS NOT TRUE,
             name COLLATE "C", detail COLLATE "C"
$$;
COMMENT ON FUNCTION dlq.health_of IS 'Internal: every health check, the worst first.';

REVOKE ALL ON FUNCTION dlq.worker_status, dlq.queue_status, dlq.vacuum_holders, dlq.check_server,
    dlq.check_definitions, dlq.check_work, dlq.health_of FROM PUBLIC;

CREATE FUNCTION dlq_health() RETURNS TABLE (name text, status text, detail text, hint text)
    AS 'MODULE_PATHNAME' LANGUAGE c ROWS 20;
COMMENT ON FUNCTION dlq_health IS
    'A row for each problem, or for each check that found none. status is ok, warning or critical, and hint is the statement that mends it.';
