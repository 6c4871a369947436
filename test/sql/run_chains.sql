\i test/lib/jobs.sql

-- Jobs that come due during a run are found without reading the outbox again for each.
CREATE FUNCTION due_entries_read() RETURNS bigint LANGUAGE sql
    RETURN pg_stat_get_xact_tuples_returned('dlq.outbox_due'::regclass);
CREATE FUNCTION count_down(n jsonb) RETURNS uuid LANGUAGE sql
    RETURN (SELECT dlq_enqueue('count', to_jsonb(n::integer - 1)) WHERE n::integer > 1);
SELECT FROM dlq_define_queue('count', handler => 'count_down');
BEGIN;
SELECT count(dlq_enqueue('work', to_jsonb(n), ordering_key => 'k', priority => n % 2))
FROM generate_series(1, 1000) n;
SELECT dlq_run('work');
SELECT count(*), bool_and(payload::integer = place) FROM ran;
SELECT FROM dlq_enqueue('count', '1000');
SELECT dlq_run('count');
SELECT due_entries_read() < 20000;
ROLLBACK;

-- Nor is every earlier version of a key read again.
BEGIN;
SELECT count(dlq_enqueue('work', '1', ordering_key => 'k', version => n)) FROM generate_series(1, 4000) n;
SELECT dlq_run('work');
SELECT pg_stat_get_xact_tuples_returned('dlq.lane_version_pkey'::regclass) / 4000 < 5;
ROLLBACK;

-- They run by priority, and only in the queues that were asked for.
SELECT FROM submit($$SELECT dlq_enqueue('work', '"low"'), dlq_enqueue('work', '"high"', priority => 1),
                            dlq_enqueue('count', '1')$$);
SELECT dlq_run('work');
SELECT payload FROM ran ORDER BY place OFFSET 1;
SELECT dlq_run('count');

-- A handler's deferred trigger fires once, after its call.
CREATE TABLE item (n integer);
CREATE TABLE fired (n integer);
CREATE SEQUENCE firings;
CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM nextval('firings');
    INSERT INTO fired VALUES (NEW.n);
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON item DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION fire();
BEGIN;
SAVEPOINT test;
SELECT count(submit(format('INSERT INTO item VALUES (%s)', n))) FROM generate_series(1, 100) n;
SELECT dlq_run();
SELECT count(*), currval('firings') FROM fired;
-- The caller's is still deferred, and then each fires for good only at the commit.
INSERT INTO item VALUES (101);
SELECT attempt('INSERT INTO item VALUES (102)');
SELECT count(*) FROM fired;
COMMIT;
SELECT count(*), count(DISTINCT n) FROM fired;

-- One that the caller has fired is pending again after a rollback.
BEGIN;
INSERT INTO item VALUES (103);
SAVEPOINT test;
SET CONSTRAINTS late IMMEDIATE;
SET CONSTRAINTS late DEFERRED;
SELECT attempt('INSERT INTO item VALUES (104)');
ROLLBACK TO test;
COMMIT;
SELECT n FROM fired WHERE n > 102;
