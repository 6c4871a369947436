\set ECHO none
\i test/replay/shop.sql
\set ECHO all
\set SHOW_CONTEXT never
CALL define_shop('orders');
CREATE FUNCTION story(integer) RETURNS text LANGUAGE sql
    AS $$ SELECT string_agg(what, ', ' ORDER BY seq) FROM done WHERE n = $1 $$;
CALL fail_orders('orders', 1, 3, 'A');

-- A compensation needs approval, even for one job, and goes in reverse.
SELECT * FROM dlq_replay(job(1), 'order withdrawn', action => ' Compensate ');
SELECT dlq_run();
CALL go();
SELECT * FROM status;
SELECT story(1), verdict FROM dlq.cases WHERE job_id = job(1);

-- One that fails half way is not replayed forwards by mistake, and resumes where it stopped.
INSERT INTO refused VALUES ('undo reserve');
INSERT INTO tax_code VALUES ('A');
SELECT to_compensate FROM dlq_replay(job(2), 'order withdrawn', action => 'compensate');
CALL go();
SELECT * FROM status;
DELETE FROM refused;
SELECT state, to_investigate FROM dlq_replay(job(2), 'try again');
SELECT will_run FROM dlq_replay(job(2), 'try again', action => 'compensate');
CALL go();
SELECT story(2), verdict FROM dlq.cases WHERE job_id = job(2);

-- Undoing one step leaves the case open. A replay runs that step again, under a new key.
SELECT will_run FROM dlq_replay(job(3), 'wrong card', action => 'compensate', steps => '{" Charge"}');
CALL go();
SELECT * FROM status;
SELECT story(3), state FROM dlq.cases WHERE job_id = job(3);
SELECT will_run, will_skip FROM dlq_replay(job(3), 'new card');
SELECT dlq_run() > 0 AS ran;
SELECT story(3), verdict FROM dlq.cases WHERE job_id = job(3);
SELECT count(*), count(DISTINCT effect_key) AS keys FROM done WHERE n = 3;

-- A done step with no compensation is never passed over.
SELECT dlq_define_step('orders', 'mail', handler => 'step') \gset
INSERT INTO refused VALUES ('mail');
CALL fail_orders('orders', 4, 4, 'A');
SELECT to_investigate FROM dlq_replay(job(4), 'withdrawn', action => 'compensate');
SELECT * FROM dlq_replay(job(4), 'withdrawn', action => 'compensate', steps => '{invoice}');
SELECT * FROM dlq_replay(job(4), 'withdrawn', action => 'compensate', steps => '{ship}');

-- Expired intents are not run: those with effects are undone, and the others closed.
CALL define_shop('offers');
CALL fail_orders('offers', 10, 11, 'B');
INSERT INTO refused VALUES ('reserve');
CALL fail_orders('offers', 12, 14, 'B');
DELETE FROM refused;
INSERT INTO tax_code VALUES ('B');
SELECT to_replay FROM dlq_replay(queue => 'offers', reason => 'planned in time');
SELECT dlq_define_queue('offers', expires_after => '1 ms') \gset
CALL go();
SELECT * FROM items;
SELECT state, to_close FROM dlq_replay(job(14), 'too late');
SELECT state, to_compensate FROM dlq_replay(job(10), 'too late');
SELECT to_replay, to_compensate, to_close FROM dlq_replay(queue => 'offers', reason => 'too late');
CALL go();
SELECT * FROM items;
SELECT n, story(n), verdict FROM generate_series(10, 14) n JOIN dlq.cases ON job_id = job(n) ORDER BY n;

-- A job that rejoins its ordering key behind another dead letter is not waited for.
CALL define_shop('lanes');
SELECT dlq_define_queue('lanes', expires_after => '1 ms') \gset
SELECT dlq_enqueue('lanes', '{"n": 30, "tax": "A"}', key => 'order 30', ordering_key => 'k'), pg_sleep(0.002) \gset
SELECT dlq_run('lanes') >= 0 AS ran;
SELECT dlq_define_queue('lanes', reset => '{expires_after}') \gset
SELECT dlq_enqueue('lanes', '{"n": 31, "tax": "Z"}', key => 'order 31', ordering_key => 'k') \gset
SELECT dlq_run('lanes') > 0 AS ran;
SELECT state FROM dlq_replay(job(30), 'no longer expired');
SELECT dlq_run('lanes') >= 0 AS ran;
SELECT * FROM status;
SELECT * FROM items;
SELECT count(*) AS places FROM dlq.lane;

-- A cancelled job does not come back with a cohort.
CALL define_shop('gifts');
SELECT dlq_define_step('gifts', 'wrap', after => 'reserve') \gset
SELECT dlq_enqueue('gifts', '{"n": 20, "tax": "A"}', key => 'order 20') AS gift \gset
SELECT dlq_run('gifts') > 0 AS ran;
SELECT dlq_cancel(:'gift', 'not wanted');
SELECT to_investigate FROM dlq_replay(queue => 'gifts', reason => 'all of them');
SELECT * FROM items;

-- A replay has gone back, and the step that the job reached last moves to the end. None is skipped.
CALL define_shop('moved');
INSERT INTO refused VALUES ('charge');
CALL fail_orders('moved', 40, 40, 'A');
SELECT will_run FROM dlq_replay(job(40), 'wrong shelf', action => 'compensate', steps => '{reserve}');
CALL go();
DELETE FROM refused;
SELECT will_run FROM dlq_replay(job(40), 'other shelf');
INSERT INTO refused VALUES ('reserve');
SELECT dlq_run('moved') >= 0 AS ran;
DELETE FROM refused;
SELECT dlq_drop_step('moved', 'charge'), dlq_define_step('moved', 'charge', handler => 'step') \gset
SELECT will_run FROM dlq_replay(job(40), 'restocked');
SELECT dlq_run('moved') > 0 AS ran;
SELECT story(40), verdict FROM dlq.cases WHERE job_id = job(40);
