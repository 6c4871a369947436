CREATE EXTENSION dlq;

-- Returns the last job's id.
CREATE FUNCTION fill(first bigint, last bigint) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    PERFORM count(dlq_enqueue('q', payload(n))) FROM generate_series(first, last - 1) n;
    RETURN dlq_enqueue('q', payload(last));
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
