-- For the tests of jobs: queue "work", whose handler runs the payload's "sql" with the job as $1.
\set ECHO none
\i test/lib/show.sql
CREATE TABLE ran (place serial, step text, payload jsonb);
CREATE FUNCTION work(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ran (step, payload) VALUES (job.step, job.payload);
    IF job.payload ? 'sql' THEN
        EXECUTE job.payload ->> 'sql' USING job;
    END IF;
END $$;
DO $$ BEGIN PERFORM dlq_define_queue('work', handler => 'work'); END $$;

CREATE FUNCTION fail(code text) RETURNS void LANGUAGE plpgsql
    AS $$ BEGIN RAISE 'it failed' USING ERRCODE = code; END $$;

CREATE FUNCTION submit(statement text, queue text DEFAULT 'work') RETURNS uuid LANGUAGE sql
    RETURN dlq_enqueue(queue, jsonb_build_object('sql', statement));

-- What ran since the last call, in order.
CREATE FUNCTION what_ran() RETURNS text LANGUAGE sql AS $$
    WITH gone AS (DELETE FROM ran RETURNING *)
    SELECT string_agg(step || ' ' || payload::text, ', ' ORDER BY place) FROM gone $$;

-- A job's state, and the class and code of each failed attempt.
CREATE FUNCTION fate(job uuid) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(': ', state, (
        SELECT string_agg(concat_ws(' ', error_class, error_code), ', ' ORDER BY ended_at)
        FROM dlq.attempts WHERE job_id = job))
    FROM dlq.jobs WHERE job_id = job $$;

CREATE FUNCTION attempt(statement text, queue text DEFAULT 'work') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    job uuid := submit(statement, queue);
BEGIN
    PERFORM dlq_run(queue);
    RETURN fate(job);
END $$;
\pset format unaligned
\pset tuples_only on
\set ECHO all
