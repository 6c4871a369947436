-- The work that every contender is given, and the means to time it.

-- About 200 bytes of JSON.
CREATE FUNCTION payload(n bigint) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object('n', n, 'customer', 'customer-' || n % 1000, 'amount', 100 + n % 900,
    'currency', 'EUR', 'note', repeat('lorem ipsum ', 10));

-- Input is made beforehand, in the form that each contender takes it.
CREATE VIEW input AS
SELECT n, payload(n), 'order:' || md5(n::text) AS key
FROM generate_series(1, current_setting('bench.jobs')::bigint) n;

CREATE TABLE sink (n bigint);
CREATE FUNCTION handle(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink VALUES ((payload ->> 'n')::bigint);
END $$;

CREATE FUNCTION seconds() RETURNS float8 LANGUAGE sql
RETURN extract(epoch FROM clock_timestamp());

-- The most memory that one of the matching processes does not share.
CREATE FUNCTION private_mb(process text) RETURNS float8 LANGUAGE sql AS $$
    SELECT max(substring(pg_read_file(format('/proc/%s/status', pid), 0, 8192, true)
        FROM 'RssAnon:\s*(\d+)')::float8) / 1024
    FROM pg_stat_activity
    WHERE backend_type LIKE process OR application_name LIKE process
$$;

-- Waits for work in the background. "near" is a cheap sign of the end, so that "done", which may
-- scan a table, does not compete with the work; the time is taken before that scan.
CREATE PROCEDURE await(near text, done text, process text, OUT ended float8, OUT peak_mb float8)
LANGUAGE plpgsql AS $$
DECLARE
    reached boolean;
    polls int := 0;
BEGIN
    LOOP
        EXECUTE 'SELECT ' || near INTO reached;
        ended := seconds();
        IF reached OR polls % 20 = 0 THEN
            peak_mb := greatest(peak_mb, private_mb(process));
        END IF;
        IF reached THEN
            EXECUTE 'SELECT ' || done INTO reached;
            EXIT WHEN reached;
        END IF;
        polls := polls + 1;
        COMMIT;
        PERFORM pg_sleep(0.005);
    END LOOP;
END $$;
