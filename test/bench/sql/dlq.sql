CREATE EXTENSION dlq;

-- The queues are q, q1, q2 and so on.
CREATE FUNCTION queue_of(n bigint, queues int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN concat('q', nullif(n % queues, 0));

-- Returns the last job's id.
CREATE FUNCTION fill(first bigint, last bigint, queues int = 1, keys int = NULL) RETURNS uuid
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM count(dlq_enqueue(queue_of(n, queues), payload(n), ordering_key => (n % keys)::text))
    FROM generate_series(first, last - 1) n;
    RETURN dlq_enqueue(queue_of(last, queues), payload(last), ordering_key => (last % keys)::text);
END $$;

CREATE FUNCTION record_of(job dlq.job) RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT job.payload;
END $$;

CREATE FUNCTION refuse(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE foreign_key_violation USING MESSAGE = 'unknown tax code in order ' || (payload ->> 'n');
END $$;

CREATE TABLE delay (n bigint GENERATED ALWAYS AS IDENTITY, ms float8);
CREATE FUNCTION note_delay(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO delay (ms) VALUES (1000 * (seconds() - (payload ->> 'sent')::float8));
END $$;
