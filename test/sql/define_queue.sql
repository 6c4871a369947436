\set SHOW_CONTEXT never
\pset null -

-- Defaults, and the implicit pull step.
SELECT dlq_define_queue('orders');
SELECT key, value FROM dlq.queues q, jsonb_each_text(to_jsonb(q) - 'owner') ORDER BY key COLLATE "C";
SELECT owner = :'USER' AS mine FROM dlq.queues;
SELECT step, position, kind FROM dlq.steps;

-- An omitted or NULL option keeps its value; reset restores the default.
SELECT dlq_define_queue('orders', contact => ' payments ', max_attempts => 9, backoff => '2s',
    concurrency => 4, rate => 0.5, redact => '{$.name, $.card.*}', value_path => '$.amount');
SELECT dlq_define_queue('orders', contact => NULL, jitter => 0);
CREATE VIEW shown AS
    SELECT contact, max_attempts, backoff::text, jitter, concurrency, rate, redact, value_path
    FROM dlq.queues WHERE queue = 'orders';
SELECT * FROM shown;
SELECT dlq_define_queue('orders', reset => '{max_attempts, " Concurrency", REDACT}');
SELECT * FROM shown;

-- A migration that runs again changes nothing, so it adds no audit row.
SELECT dlq_define_queue('orders', contact => 'payments', backoff => '2000 ms', reset => '{redact}');
SELECT action, queue, detail - 'created_for' AS detail FROM dlq.audit_log ORDER BY at;

-- Bad options.
CREATE FUNCTION try(statement text, OUT state text, OUT message text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    state := 'ok';
EXCEPTION WHEN OTHERS THEN
    SELECT SQLSTATE, SQLERRM INTO state, message;
END $$;
SELECT bad, t.* FROM unnest(ARRAY[
    'max_attempts => 0', 'max_attempts => 3000000000', 'backoff => ''-1s''',
    'backoff_factor => 0.5', 'backoff_factor => ''NaN''', 'jitter => 25', 'timeout => ''0''',
    'timeout => ''8 days''', 'concurrency => 0', 'rate => 0', 'rate => ''Infinity''',
    'expires_after => ''0''', 'keep_keys => ''100000 years''', 'criticality => -1',
    'replay_rate => -5', 'contact => '' ''', 'contact => repeat(''x'', 8193)',
    'redact => ''{card number}''', 'redact => ''{$.a,NULL}''',
    'redact => array_fill(''$.a''::text, ''{257}'')', 'value_path => ''$amount''',
    'alert_queue => ''nowhere''', 'owner => ''nobody_at_all''', 'reset => ''{colour}''',
    'rate => 1, reset => ''{rate}''', 'handler => ''f'', url => ''https://example.com'''
]) bad, try(format('SELECT dlq_define_queue(''orders'', %s)', bad)) t;
SELECT * FROM shown;

-- A failed or rolled-back definition leaves nothing, in the tables or the cache.
SELECT dlq_define_queue('half', jitter => 2);
BEGIN;
SELECT dlq_define_queue('half');
SAVEPOINT inner_work;
SELECT dlq_drop_queue('half');
ROLLBACK TO inner_work;
SELECT dlq_enqueue('half', '{}') IS NOT NULL AS enqueued;
ROLLBACK;
SELECT dlq_enqueue('half', '{}');

-- Names.
SELECT dlq_define_queue(NULL);
SELECT dlq_define_queue('  ');
SELECT dlq_define_queue('orders ');
SELECT dlq_define_queue(E'two\nlines');
SELECT dlq_define_queue('Orders');
SELECT dlq_define_queue(repeat('q', 129));
SELECT dlq_enqueue(' ORDERS', '{}');
SELECT dlq_define_queue(name), dlq_enqueue(name, '{}') IS NOT NULL AS enqueued
FROM unnest(ARRAY[repeat('q', 128), 'it''s "odd"; DROP TABLE x; -- %s']) name;

-- Pause and resume.
SELECT dlq_pause('orders', 'ask ann@example.com');
SELECT dlq_pause('orders');
SELECT dlq_enqueue('orders', '{}', key => 'k') AS job \gset
SELECT paused, pause_reason FROM dlq.queues WHERE queue = 'orders';
SELECT dlq_resume('orders');
SELECT paused, pause_reason FROM dlq.queues WHERE queue = 'orders';

-- Error rules.
SELECT dlq_define_error('orders', 'Card_Declined', 'Pre-condition', remedy => 'ask for a new card');
SELECT dlq_define_error('orders', ' card_declined', contact => 'billing');
SELECT dlq_define_error('orders', error_class => 'QUOTA', max_attempts => 50);
SELECT dlq_define_error('orders', 'invoice_pkey', is_success => true);
SELECT * FROM dlq.error_rules ORDER BY code COLLATE "C";
SELECT dlq_define_error('orders', 'invoice_pkey', reset => '{is_success}');
SELECT dlq_define_error('orders', error_class => 'quota', reset => '{max_attempts}');
SELECT code FROM dlq.error_rules;
SELECT dlq_define_error('orders', contact => 'billing');
SELECT dlq_define_error('orders', error_class => 'conflict', is_success => true);
SELECT dlq_define_error('orders', '500', 'flaky');

-- A rule takes effect, and a queue is not dropped over live jobs or open cases.
CREATE FUNCTION decline(jsonb) RETURNS void LANGUAGE sql
    AS $$ SELECT dlq_raise('downstream', 'no funds', code => 'CARD_DECLINED') $$;
SELECT dlq_define_queue('orders', handler => 'decline');
SELECT dlq_drop_queue('orders');
SELECT dlq_run('orders');
SELECT error_class, state FROM dlq.quarantine;
SELECT dlq_drop_queue('orders');
SELECT dlq_resolve(:'job', 'written off') IS NULL AS ignored \gset

-- Dropping takes all but the audit log.
SELECT dlq_define_queue('watched', alert_queue => 'orders');
SELECT dlq_set_secret('orders', 'api_key', 'hunter2'), dlq_grant('public', '{read}', 'orders');
SELECT queue_id AS dropped FROM dlq.queue WHERE name = 'orders' \gset
SELECT dlq_drop_queue('orders');
SELECT c.relname AS still_has_rows
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'queue_id'
WHERE c.relnamespace = 'dlq'::regnamespace AND c.relkind = 'r' AND CASE WHEN c.relkind = 'r' THEN
    (try(format('SELECT 1 / count(*) FROM %s WHERE queue_id = %s', c.oid::regclass, :dropped))).state
    END = 'ok';
SELECT alert_queue FROM dlq.queues WHERE queue = 'watched';
SELECT dlq_drop_queue('orders');
SELECT dlq_define_queue('orders');
SELECT dlq_enqueue('orders', '{"other": true}', key => 'k') <> :'job' AS key_is_free;

BEGIN READ ONLY;
SELECT dlq_pause('orders');
ROLLBACK;

-- Many queues, each found again.
SELECT count(dlq_define_queue('q' || n, max_attempts => n)) FROM generate_series(1, 1000) n;
SELECT count(dlq_enqueue('q' || n, '{}')) FROM generate_series(1, 1000) n;
SELECT count(*), sum(max_attempts) FROM dlq.queues JOIN dlq.jobs USING (queue) WHERE queue ~ '^q\d';
