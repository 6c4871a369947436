-- Short, stable forms of errors and effects, for regression files.
CREATE FUNCTION plain(message text) RETURNS text LANGUAGE sql
    RETURN regexp_replace(message, '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', '<job>', 'g');

-- The error of a statement that must fail, with %L for the job.
CREATE FUNCTION refusal(statement text, job uuid DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE 'SELECT ' || format(statement, job);
    RETURN 'NOT REFUSED';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN plain(format(E'%s %s\n      %s', SQLSTATE, SQLERRM, hint));
END $$;

CREATE FUNCTION effects(job uuid) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(step || ' ' || state, ', ' ORDER BY step) FROM dlq.effects WHERE job_id = job $$;
