-- A hand-written queue, with no more than such a queue needs: delays, retries and leases.
ALTER DATABASE :"DBNAME" SET plan_cache_mode = force_generic_plan;

CREATE TABLE job (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_at timestamptz NOT NULL DEFAULT now(),
    attempts int NOT NULL DEFAULT 0,
    payload jsonb COMPRESSION lz4 NOT NULL
);
CREATE INDEX ON job (run_at, id);

CREATE TABLE archive (
    LIKE job INCLUDING COMPRESSION,
    done_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (id)
);

CREATE TABLE once (
    scope text,
    key text,
    expires_at timestamptz NOT NULL DEFAULT now() + '30 days',
    PRIMARY KEY (scope, key)
);

CREATE FUNCTION take(batch int) RETURNS SETOF job LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY DELETE FROM job WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM job WHERE run_at <= now() ORDER BY run_at, id
        LIMIT batch FOR UPDATE SKIP LOCKED))
    RETURNING *;
END $$;

CREATE FUNCTION take_and_archive(batch int) RETURNS SETOF job LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY INSERT INTO archive SELECT * FROM take(batch)
    RETURNING id, run_at, attempts, payload;
END $$;

CREATE PROCEDURE drain(batch int, keep boolean) LANGUAGE plpgsql AS $$
DECLARE
    taken job;
BEGIN
    LOOP
        FOR taken IN SELECT * FROM take(batch) WHERE NOT keep
            UNION ALL SELECT * FROM take_and_archive(batch) WHERE keep
        LOOP
            BEGIN
                PERFORM handle(taken.payload);
            EXCEPTION WHEN OTHERS THEN
                INSERT INTO job (run_at, attempts, payload)
                VALUES (now() + '15s', taken.attempts + 1, taken.payload);
            END;
        END LOOP;
        EXIT WHEN NOT FOUND;
        COMMIT;
    END LOOP;
END $$;

-- A lease is a later run_at.
CREATE FUNCTION claim(batch int) RETURNS SETOF job LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY UPDATE job SET run_at = now() + '30s', attempts = attempts + 1
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM job WHERE run_at <= now() ORDER BY run_at, id
        LIMIT batch FOR UPDATE SKIP LOCKED))
    RETURNING *;
END $$;
