CREATE EXTENSION pgq;
SELECT pgq.create_queue('q'), pgq.register_consumer('q', 'consumer');

-- A tick ends a batch. The ticker daemon's work is done here, outside the timed part.
CREATE PROCEDURE fill(first bigint, last bigint, batch int) LANGUAGE plpgsql AS $$
BEGIN
    FOR start IN first..last BY batch LOOP
        PERFORM pgq.insert_event('q', 'job', payload(n)::text)
        FROM generate_series(start, least(start + batch - 1, last)) n;
        COMMIT;
        PERFORM pgq.force_tick('q'), pgq.ticker('q');
        COMMIT;
    END LOOP;
END $$;

CREATE PROCEDURE drain() LANGUAGE plpgsql AS $$
DECLARE
    batch bigint;
    event record;
BEGIN
    LOOP
        batch := pgq.next_batch('q', 'consumer');
        EXIT WHEN batch IS NULL;
        FOR event IN SELECT ev_id, ev_data FROM pgq.get_batch_events(batch) LOOP
            BEGIN
                PERFORM handle(event.ev_data::jsonb);
            EXCEPTION WHEN OTHERS THEN
                PERFORM pgq.event_retry(batch, event.ev_id, 15);
            END;
        END LOOP;
        PERFORM pgq.finish_batch(batch);
        COMMIT;
    END LOOP;
END $$;
