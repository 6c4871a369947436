-- For the tests of pull steps.
\set ECHO none
\pset format unaligned
\pset tuples_only on
\o /dev/null
\i test/lib/shop.sql
\o

CREATE FUNCTION state(job uuid) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' / ', j.state, effects(job), d.error_class)
    FROM dlq.jobs j LEFT JOIN dlq.dead_letters d USING (job_id) WHERE j.job_id = job $$;

-- Enqueues a job and claims it.
CREATE FUNCTION leased(queue text, lease interval DEFAULT '1h', payload jsonb DEFAULT '{"amount": 100}')
RETURNS dlq.job LANGUAGE plpgsql AS $$
DECLARE
    id uuid := dlq_enqueue(queue, payload, priority => (SELECT count(*)::integer FROM dlq.jobs));
    job dlq.job;
BEGIN
    SELECT * INTO STRICT job FROM dlq_claim(queue, lease => lease, in_transaction => true);
    ASSERT job.job_id = id;
    RETURN job;
END $$;

CREATE FUNCTION lease_refusal(statement text, lease text) RETURNS text LANGUAGE sql
    RETURN split_part(refusal(format(statement, lease)), E'\n', 1);
\set ECHO all
