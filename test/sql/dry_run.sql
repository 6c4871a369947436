\set ECHO none
\i test/lib/shop_regress.sql

SELECT place(1, extra => '{"tax": "ann@example.com"}') AS masked \gset
SELECT place(2) AS paid \gset
SELECT place(3, 'lost') AS lost \gset
SELECT place(4, 'refused') AS refused \gset

SELECT * FROM dlq_dry_run(:'masked');

-- The invoice may lack only the result of a capture that has yet to run.
SELECT * FROM dlq_dry_run(:'refused');

-- The worker sees a fix once it is committed.
BEGIN;
INSERT INTO taxes VALUES ('X');
SELECT action FROM dlq_dry_run(:'paid') WHERE step = 'invoice';
COMMIT;
SELECT * FROM dlq_dry_run(:'paid');
SELECT * FROM dlq_dry_run(:'lost');

-- Results and writes pass from step to step, as the owner, and triggers count.
SET ROLE shop;
CREATE TABLE journal (line text);
CREATE FUNCTION log_it() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO journal VALUES (repeat(md5(random()::text), 9000)), ('b'); RETURN NULL; END $$;
CREATE TRIGGER log_it AFTER DELETE ON invoices FOR EACH ROW EXECUTE FUNCTION log_it();
CREATE FUNCTION archive(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    ASSERT current_user = 'shop' AND job.results -> 'capture' = '{"charge": 2}';
    DELETE FROM invoices WHERE id = (job.results ->> 'invoice')::integer;
    UPDATE stock SET held = 0;
    BEGIN
        INSERT INTO taxes VALUES ('undone'), ('X');
    EXCEPTION WHEN unique_violation THEN
    END;
END $$;
RESET ROLE;
SELECT FROM dlq_define_step('orders', 'archive', handler => 'archive');
SELECT * FROM dlq_dry_run(:'paid');
SELECT step, action, why FROM dlq_dry_run(:'masked') WHERE step = 'archive';

-- It does not wait for a lock, not even the caller's.
BEGIN;
LOCK stock;
SELECT action, why FROM dlq_dry_run(:'paid') WHERE step = 'archive';
ROLLBACK;

-- Nor does it run a definition that the worker cannot see.
BEGIN;
SELECT FROM dlq_define_step('orders', 'archive', handler => 'reserve');
SELECT action, why FROM dlq_dry_run(:'paid') WHERE step = 'archive';
ROLLBACK;

-- After dlq_run, it works on what is not committed.
BEGIN;
SELECT FROM dlq_define_step('orders', 'archive', handler => 'reserve');
SELECT place(5, extra => '{"tax": "NEW"}') AS inline \gset
INSERT INTO taxes VALUES ('NEW');
SELECT * FROM dlq_dry_run(:'inline');
SELECT add_probe();
SELECT evidence #>> '{steps,1,finding}' FROM dlq_reconcile(:'inline');
SELECT count(*), current_setting('lock_timeout'), current_user = session_user FROM invoices;
ROLLBACK;

-- What no rollback would take back is not done, and does not count against the job.
CREATE FUNCTION renumber(jsonb) RETURNS bigint LANGUAGE sql RETURN setval('invoices_id_seq', 500);
SELECT FROM dlq_define_step('orders', 'archive', handler => 'renumber');
SELECT action, why FROM dlq_dry_run(:'paid') WHERE step = 'archive';
SELECT last_value < 500 FROM invoices_id_seq;

-- An HTTP request is built and not sent.
SELECT FROM dlq_define_step('orders', 'capture', url => 'https://pay.invalid/{$.customer}');
SELECT action, why FROM dlq_dry_run(:'refused') WHERE step = 'capture';
SELECT version FROM dlq_correct(:'refused', 'add it', '{"customer": "c1"}');
SELECT action, why FROM dlq_dry_run(:'refused') WHERE step = 'capture';

SELECT dlq_resolve(:'refused', 'given up');
SELECT step, action, why FROM dlq_dry_run(:'refused');

-- Nothing was left behind.
SELECT (SELECT count(*) FROM invoices), (SELECT count(*) FROM journal), (SELECT held FROM stock),
       (SELECT count(*) FROM dlq.attempts);
