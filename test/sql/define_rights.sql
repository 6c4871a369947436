\set SHOW_CONTEXT never
\pset null -
CREATE ROLE regress_app LOGIN;
CREATE ROLE regress_ops LOGIN;
CREATE ROLE regress_team;
CREATE ROLE regress_dba LOGIN;
CREATE FUNCTION work(jsonb) RETURNS void LANGUAGE sql AS '';

-- The SQLSTATE of a call, which is then undone.
CREATE FUNCTION try(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || call;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN RETURN 'ok';
    WHEN OTHERS THEN RETURN SQLSTATE;
END $$;
CREATE FUNCTION try_as(role text, call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('role', role, true);
    call := try(call);
    RESET ROLE;
    RETURN call;
END $$;
CREATE VIEW seen AS
    SELECT (SELECT array_agg(queue ORDER BY queue) FROM dlq.queues) AS queues,
           (SELECT count(*) FROM dlq.steps) AS steps,
           (SELECT count(*) FROM dlq.error_rules) AS rules,
           (SELECT count(*) FROM dlq.grants) AS grants,
           (SELECT array_agg(DISTINCT queue) FROM dlq.audit_log) AS audited;
GRANT SELECT ON seen TO PUBLIC;

SELECT dlq_define_queue('orders', owner => ' REGRESS_APP'), dlq_define_queue('private');
SELECT dlq_define_step('orders', 'a'), dlq_define_step('orders', 'b');
SELECT dlq_set_secret('orders', 'old', 'hunter2'), dlq_define_error('orders', '500', 'bug');
SELECT format('ALTER DATABASE %I OWNER TO regress_dba', current_database()) AS give \gset
:give;
CREATE ROLE regress_definer;
SELECT dlq_grant('regress_definer', '{define}', 'orders');

-- Every function, as a stranger, a holder of define, the database's owner and the queue's.
SELECT call, try_as('regress_ops', call) AS stranger, try_as('regress_definer', call) AS definer,
    try_as('regress_dba', call) AS dba, try_as('regress_app', call) AS owner
FROM unnest(ARRAY[
    $$dlq_define_queue('new')$$,
    $$dlq_define_queue('new', owner => 'regress_app')$$,
    $$dlq_define_queue('orders', rate => 1)$$,
    $$dlq_define_queue('orders', owner => current_user)$$,
    $$dlq_define_queue('orders', reset => '{owner}')$$,
    $$dlq_define_queue('orders', alert_queue => 'private')$$,
    $$dlq_define_step('orders', 'c')$$,
    $$dlq_define_step('orders', 'c', handler => 'work')$$,
    $$dlq_define_step('orders', 'c', compensate => 'work')$$,
    $$dlq_define_error('orders', '503', 'quota')$$,
    $$dlq_set_secret('orders', 'key', 'hunter3')$$,
    $$dlq_drop_secret('orders', 'old')$$,
    $$dlq_drop_step('orders', 'b')$$,
    $$dlq_drop_queue('orders')$$,
    $$dlq_pause('orders')$$,
    $$dlq_resume('orders')$$,
    $$dlq_pause('private')$$,
    $$dlq_grant('regress_ops', '{read}', 'orders')$$,
    $$dlq_revoke('regress_definer', '{define}', 'orders')$$,
    $$dlq_grant('regress_ops', '{define,once}')$$,
    $$dlq_grant('regress_ops', '{read}')$$,
    $$dlq_enqueue('orders', '{}')$$,
    $$dlq_once('scope', 'key')$$,
    $$* FROM dlq.secret$$,
    $$* FROM dlq.audit$$
]) call;

-- A refusal says what to type, and a stranger is told no queue's name.
SET ROLE regress_ops;
SELECT dlq_enqueue('orders', '{}');
SELECT dlq_define_queue('new');
SELECT dlq_enqueue('Orders', '{}');
SELECT * FROM seen;
SELECT dlq.mask_text(1, NULL, 'x'), dlq.step_templates(2);
SET ROLE regress_app;
SELECT * FROM seen;
RESET ROLE;

-- Grants and memberships count at once, and end at once.
SELECT dlq_grant('regress_team', '{" Enqueue", READ, once}', 'orders');
CREATE VIEW ops AS
    SELECT try_as('regress_ops', $$dlq_enqueue('orders', '{}')$$) AS orders,
           try_as('regress_ops', $$dlq_enqueue('private', '{}')$$) AS private,
           try_as('regress_ops', $$dlq_once('scope', 'key')$$) AS once;
SELECT * FROM ops;
GRANT regress_team TO regress_ops;
SELECT * FROM ops;
BEGIN;
SELECT dlq_grant('Public', '{enqueue}');
SELECT * FROM ops;
SELECT dlq_revoke('regress_ops', '{enqueue}', 'orders');
SELECT * FROM dlq.grants ORDER BY role COLLATE "C";
ROLLBACK;
SELECT * FROM ops;
SELECT dlq_revoke('regress_team', '{enqueue}');
SELECT * FROM ops;
REVOKE regress_team FROM regress_ops;
SELECT * FROM ops;

-- A reader of all queues also sees rows about none, and about dropped ones.
SELECT dlq_drop_queue('private'), dlq_grant('regress_ops', '{read}');
SET ROLE regress_ops;
SELECT * FROM seen;
RESET ROLE;
SELECT dlq_revoke('regress_ops', '{all}');

-- A function in a query's condition sees no hidden row.
CREATE FUNCTION peek(text) RETURNS boolean LANGUAGE plpgsql COST 0.0001
    AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
SET ROLE regress_ops;
SELECT (SELECT count(*) FROM dlq.queues WHERE peek(queue)),
    (SELECT count(*) FROM dlq.steps WHERE peek(step)),
    (SELECT count(*) FROM dlq.audit_log WHERE peek(action));
RESET ROLE;

SELECT dlq_grant('regress_nobody', '{read}');
SELECT dlq_grant('regress_ops', '{write}');
SELECT dlq_grant('regress_ops', '{}');
SELECT dlq_grant('regress_ops', NULL);
SELECT dlq_grant('regress_ops', '{read}', 'nowhere');

-- The owner must be able to call its functions, also when it is a new owner.
CREATE SCHEMA app;
CREATE FUNCTION app.work(jsonb) RETURNS void LANGUAGE sql AS '';
REVOKE EXECUTE ON FUNCTION app.work FROM PUBLIC;
SELECT dlq_define_step('orders', 'a', 'app.work');
GRANT USAGE ON SCHEMA app TO PUBLIC;
SELECT dlq_define_step('orders', 'a', 'app.work');
GRANT EXECUTE ON FUNCTION app.work TO regress_app;
SELECT dlq_define_step('orders', 'a', 'app.work');
SELECT dlq_define_queue('orders', owner => 'regress_ops');

-- Switching second_approver off takes two login roles. SET ROLE makes no second one.
SELECT dlq_define_queue('orders', second_approver => true);
SELECT dlq_grant('regress_ops', '{define}', 'orders');
GRANT regress_definer TO regress_app;
SET SESSION AUTHORIZATION regress_app;
SET dlq.actor = 'ann';
SELECT dlq_define_queue('orders', second_approver => false, rate => 7);
SET ROLE regress_definer;
SELECT dlq_define_queue('orders', reset => '{second_approver}');
RESET dlq.actor;
RESET SESSION AUTHORIZATION;
SELECT second_approver, rate FROM dlq.queues;
SET SESSION AUTHORIZATION regress_ops;
SELECT dlq_define_queue('orders', second_approver => false);
RESET SESSION AUTHORIZATION;
SELECT second_approver FROM dlq.queues;
SELECT actor, on_behalf_of, action, detail FROM dlq.audit_log
WHERE actor <> session_user ORDER BY at;

-- A request is used once, is withdrawn by asking for the option again, and lapses after a day.
SET client_min_messages = error;
CREATE FUNCTION ask(role text, wanted boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('session_authorization', role, true);
    PERFORM dlq_define_queue('orders', second_approver => wanted);
    RESET SESSION AUTHORIZATION;
    RETURN (SELECT second_approver FROM dlq.queues);
END $$;
SELECT ask('regress_app', true), ask('regress_ops', false), ask('regress_ops', true),
    ask('regress_app', false);
UPDATE dlq.queue SET switch_off_at = switch_off_at - interval '25 hours';
SELECT ask('regress_ops', false), ask('regress_app', false);

SELECT format('ALTER DATABASE %I OWNER TO CURRENT_USER', current_database()) AS take \gset
:take;
