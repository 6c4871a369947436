-- The schema exists already only when the extension itself is created in it.
DO $$
BEGIN
    IF '@extschema@' <> 'dlq' THEN
        CREATE SCHEMA dlq;
    ELSIF NOT (SELECT r.rolsuper FROM pg_catalog.pg_namespace n
               JOIN pg_catalog.pg_roles r ON r.oid = n.nspowner WHERE n.nspname = 'dlq') THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema dlq belongs to a role that is not a superuser',
            HINT = 'Run ALTER SCHEMA dlq OWNER TO CURRENT_USER.';
    END IF;
END $$;

COMMENT ON SCHEMA dlq IS 'Views and types of the dlq extension. Its tables are private.';
GRANT USAGE ON SCHEMA dlq TO PUBLIC;

CREATE TYPE dlq.job AS (
    job_id uuid,
    queue text,
    step text,
    payload jsonb,
    headers jsonb,
    key text,
    effect_key text,
    attempt integer,
    results jsonb,
    enqueued_at timestamptz,
    ordering_key text,
    version bigint,
    replay_id bigint,
    lease text
);
COMMENT ON TYPE dlq.job IS 'One step of one job, as a handler, a probe or a pull worker sees it.';
COMMENT ON COLUMN dlq.job.job_id IS 'The job, a UUIDv7.';
COMMENT ON COLUMN dlq.job.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.job.step IS 'The step to carry out.';
COMMENT ON COLUMN dlq.job.payload IS 'The message, or its latest correction in a replay.';
COMMENT ON COLUMN dlq.job.headers IS 'The headers given to dlq_enqueue.';
COMMENT ON COLUMN dlq.job.key IS 'The idempotency key given to dlq_enqueue.';
COMMENT ON COLUMN dlq.job.effect_key IS 'The same in every attempt and replay of this step. Give it to the destination.';
COMMENT ON COLUMN dlq.job.attempt IS 'The attempt at this step, from 1.';
COMMENT ON COLUMN dlq.job.results IS 'The results of earlier steps, by step name.';
COMMENT ON COLUMN dlq.job.enqueued_at IS 'When the job was enqueued.';
COMMENT ON COLUMN dlq.job.ordering_key IS 'Jobs that share it run one at a time, in order.';
COMMENT ON COLUMN dlq.job.version IS 'The version of the aggregate that ordering_key names.';
COMMENT ON COLUMN dlq.job.replay_id IS 'The replay that is running the job, if any.';
COMMENT ON COLUMN dlq.job.lease IS 'The token for dlq_complete, dlq_fail, dlq_extend and dlq_unclaim.';
