\i test/lib/jobs.sql

-- Each SQLSTATE's class, and whether it is retried
SELECT FROM dlq_define_queue('work', max_attempts => 2);
SELECT attempt(format('SELECT fail(%L)', code)) FROM unnest(
    '{08006,57014,40001,40P01,55P03,53200,58030,HV000,28P01,42501,22P02,23502,23514,23503,P0002,55000,23505,DQ409,P0001,P0004,42P01,23P01,XX000}'::text[]) code;

-- dlq_raise picks the class.
SELECT attempt(format($$SELECT dlq_raise(%L, 'no')$$, class)) FROM unnest(
    '{transport,timeout,contention,quota,downstream,crash,authentication,authorization,format,schema,reference,precondition,conflict,bug," Quota "}'::text[]) class;
SELECT attempt($$SELECT dlq_raise(error_class => 'schema', message => '100% %s', code => 'v2', retry_after => '1s')$$);
SELECT error, first_error, attempts FROM dlq.dead_letters WHERE error_code = 'v2';
SELECT attempt($$DO 'BEGIN PERFORM dlq_raise(''schema'', ''no'', ''kept''); EXCEPTION WHEN OTHERS THEN RAISE; END'$$);
SELECT refusal(statement) FROM unnest(ARRAY[
    $$dlq_raise('quota', 'outside a handler')$$,
    $$dlq_raise('fatal', 'no')$$,
    $$dlq_raise(NULL, 'no')$$,
    $$dlq_raise('quota', NULL)$$,
    $$dlq_raise('quota', 'no', retry_after => '-1s')$$]) statement;

-- The history of attempts
SELECT submit($$DO 'BEGIN RAISE ''locked'' USING ERRCODE = ''55P03'', DETAIL = ''By the night run.'', HINT = ''Wait.''; END'$$) AS job \gset
SELECT dlq_run();
SELECT step, attempt, error_class, error, detail, context LIKE '%function work(dlq.job) line 5%',
       destination, worker, replay_id, started_at <= ended_at
FROM dlq.attempts WHERE job_id = :'job' ORDER BY attempt;
SELECT state, attempts, unknown_effects, effects(job_id) FROM dlq.dead_letters WHERE job_id = :'job';

-- A long error is cut between characters.
SELECT submit($$SELECT dlq_raise('bug', repeat('é ', 1000000))$$) AS job \gset
SELECT dlq_run();
SELECT octet_length(error) BETWEEN 2000 AND 2048, left(error, 3) FROM dlq.attempts WHERE job_id = :'job';

-- Five attempts by default, and three for a crash. A success keeps the history.
SELECT FROM dlq_define_queue('work', reset => '{max_attempts}');
SELECT attempt($$SELECT fail('40001')$$);
SELECT attempt($$SELECT dlq_raise('crash', 'no')$$);
SELECT attempt($$SELECT fail('40001') WHERE $1.attempt < 3$$);
SELECT attempt($$SELECT fail(CASE $1.attempt WHEN 1 THEN '40001' ELSE '22000' END)$$);

-- Backoff, seen on a pull step: the seconds until each next attempt
SELECT FROM dlq_define_queue('pulled', jitter => 0, max_attempts => 7, max_backoff => '200s');
CREATE FUNCTION next_delay(retry_after interval DEFAULT NULL) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    job dlq.job := dlq_claim('pulled', in_transaction => true);
    before timestamptz := clock_timestamp();
    delay interval;
BEGIN
    PERFORM dlq_fail(job.lease, 'quota', 'busy', retry_after => retry_after);
    SELECT run_at - before INTO delay FROM dlq.jobs WHERE job_id = job.job_id AND state = 'retrying';
    -- The delay passes. An enqueue has the next claim look from this moment on.
    PERFORM dlq_cancel(dlq_enqueue('pulled', '0'));
    UPDATE dlq.outbox SET due_at = clock_timestamp(), step_since = step_since - delay WHERE job_id = job.job_id;
    RETURN floor(extract(epoch FROM delay) / 5) * 5;
END $$;
SELECT dlq_enqueue('pulled', '1') AS job \gset
SELECT next_delay() FROM generate_series(1, 7);
SELECT state, attempt FROM dlq.jobs WHERE job_id = :'job';

-- retry_after lengthens a delay, and a delay past the retry window ends the retries.
SELECT dlq_enqueue('pulled', '2') AS job \gset
SELECT next_delay(wait) FROM unnest('{1s,40min,30min}'::interval[]) wait;
SELECT state, attempt FROM dlq.jobs WHERE job_id = :'job';
SELECT FROM dlq_define_queue('work', max_attempts => 100, backoff => '10 min', backoff_factor => 1, jitter => 0,
                             retry_window => '35 min');
SELECT attempt($$SELECT fail('40001')$$);
SELECT attempt($$SELECT dlq_raise('quota', 'no', retry_after => '20 min')$$);

-- Jitter spreads the delays.
SELECT FROM dlq_define_queue('spread', backoff => '1000s');
SELECT count(dlq_enqueue('spread', '1')) FROM generate_series(1, 300);
SELECT count(dlq_fail(lease, 'quota', 'busy')) FROM dlq_claim('spread', 300);
SELECT min(delay) BETWEEN '740s' AND '850s', max(delay) BETWEEN '1150s' AND '1250s'
FROM (SELECT run_at - ended_at FROM dlq.jobs JOIN dlq.attempts USING (job_id, queue) WHERE queue = 'spread') d (delay);

-- Error rules: another class for a code, and a budget for a code or a class
SELECT FROM dlq_define_queue('ruled', handler => 'work', max_attempts => 2);
SELECT FROM dlq_define_error('ruled', code => '23503', error_class => 'contention');
SELECT FROM dlq_define_error('ruled', code => '40P01', error_class => 'bug');
SELECT FROM dlq_define_error('ruled', code => 'p0002', max_attempts => 3);
SELECT FROM dlq_define_error('ruled', error_class => 'quota', max_attempts => 4, contact => 'ops', remedy => 'add disk');
SELECT FROM dlq_define_error('ruled', code => '53300', max_attempts => 1);
SELECT attempt(format('SELECT fail(%L)', code), 'ruled') FROM unnest('{23503,40P01,P0002,53100,53300}'::text[]) code;
SELECT DISTINCT contact, remedy FROM dlq.dead_letters WHERE queue = 'ruled' AND error_class = 'quota';

-- A rule's attempts do not come out of the queue's.
SELECT attempt($$SELECT fail(CASE WHEN $1.attempt < 4 THEN '53100' ELSE '40001' END)$$, 'ruled');

-- A duplicate that one named constraint caught counts as success, and the step's other writes are undone.
CREATE TABLE invoice (id integer PRIMARY KEY, number integer UNIQUE);
INSERT INTO invoice VALUES (1, 1);
TRUNCATE ran;
SELECT FROM dlq_define_error('ruled', code => 'invoice_pkey', is_success => true);
SELECT attempt('INSERT INTO invoice VALUES (2, 1)', 'ruled');
SELECT submit('INSERT INTO invoice VALUES (1, 2)', 'ruled') AS job \gset
SELECT dlq_run('ruled'), fate(:'job'), effects(:'job'), what_ran();
SELECT verdict FROM dlq_reconcile(:'job');

-- An intent that is too old does not run.
SELECT FROM dlq_define_queue('ruled', expires_after => '1 hour');
SELECT dlq_enqueue('ruled', '1', run_at => now() + '2 hours') AS job \gset
SELECT dlq_run('ruled'), fate(:'job'), what_ran();
