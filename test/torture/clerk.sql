-- What the person on call does about dead letters.
SET ROLE shop;

-- Cases that are to be undone: wholly, or only these steps before a replay.
CREATE TABLE to_undo (job_id uuid PRIMARY KEY, steps text[]);

RESET ROLE;

-- The open cases that nothing is working on, with their original payloads' fields.
CREATE VIEW desk AS
SELECT d.job_id, d.queue, d.step, d.error_code, d.unknown_effects, d.failed_at,
       q.payload ->> 'fate' AS fate, q.payload -> 'n' AS n, q.payload ->> 'book' AS book,
       q.payload_version IS NOT NULL AS corrected
FROM dlq.dead_letters d JOIN dlq.quarantine q USING (job_id)
WHERE d.state <> 'replaying';
GRANT SELECT ON desk TO shop;
SET ROLE shop;

CREATE FUNCTION effects_of(job uuid) RETURNS TABLE (step text, state text) LANGUAGE sql ROWS 3
    AS 'SELECT step, state FROM dlq.effects WHERE job_id = job';

-- Unknown effects that no probe can settle, once the call has had time to land.
CREATE VIEW doubts AS
SELECT job_id, failed_at, book, n, e.step, undo::integer
FROM desk, effects_of(job_id) e JOIN steps s ON s.step = e.step,
LATERAL (SELECT action = 'compensate' AS undo FROM dlq.attempts a
         WHERE a.job_id = desk.job_id AND a.step = e.step AND action <> 'probe'
         ORDER BY ended_at DESC LIMIT 1) latest
WHERE unknown_effects > 0 AND e.state = 'unknown' AND (undo OR NOT probed)
  AND failed_at < now() - interval '1 s';

CREATE FUNCTION rule(job uuid, seen_at timestamptz, step text, state text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM desk WHERE job_id = job AND failed_at = seen_at AND unknown_effects > 0) THEN
        PERFORM dlq_set_effect(job, step, state, 'looked in the ledger');
    END IF;
END $$;

CREATE FUNCTION mend() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    c record;
BEGIN
    FOR c IN SELECT * FROM desk WHERE unknown_effects = 0 LOOP
        IF c.error_code = 'cancelled' AND c.queue IN ('accounts', 'orders') OR c.error_code = 'doomed' THEN
            INSERT INTO to_undo VALUES (c.job_id) ON CONFLICT DO NOTHING;
        ELSIF c.error_code = 'erased' THEN
            PERFORM dlq_erase(c.job_id, 'the customer asked');
        ELSIF c.error_code IN ('dropped', 'cancelled') THEN
            PERFORM dlq_resolve(c.job_id, 'not worth it');
        ELSIF c.error_code = 'malformed' THEN
            PERFORM dlq_correct(c.job_id, 'a typo', patch => '{"fate": null}') WHERE NOT c.corrected;
        ELSIF c.fate = 'redone' AND ('capture', 'done') IN (SELECT * FROM effects_of(c.job_id))
              AND NOT EXISTS (SELECT FROM fixed WHERE job_id = c.job_id) THEN
            INSERT INTO to_undo VALUES (c.job_id, '{capture}') ON CONFLICT DO NOTHING;
        ELSIF c.fate IN ('broken', 'redone', 'flaky') THEN
            INSERT INTO fixed VALUES (c.job_id) ON CONFLICT DO NOTHING;
            DELETE FROM to_undo WHERE job_id = c.job_id AND steps IS NOT NULL;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION ask_probes() RETURNS void LANGUAGE sql AS $$
    SELECT FROM desk JOIN steps USING (queue, step), dlq_reconcile(job_id)
    WHERE unknown_effects > 0 AND probed AND failed_at < now() - interval '1 s' $$;

CREATE FUNCTION replay(job_ids uuid[], action text, steps text[], canary integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    plan record;
BEGIN
    FOR plan IN EXECUTE format(
        'SELECT * FROM dlq_replay(job_ids => $1, reason => ''mended'', action => $2, canary => $4,
                                  max_error_rate => 0.5 %s)',
        CASE WHEN steps IS NOT NULL THEN ', steps => $3' END) USING job_ids, action, steps, canary
    LOOP
        IF plan.state = 'planned' AND plan.jobs > plan.to_investigate THEN
            PERFORM dlq_approve(plan.replay_id, plan.jobs, accept => plan.will_run, start_at => now());
        END IF;
    END LOOP;
END $$;

-- One statement for each replay to make. Cases that an earlier one has not reached yet are in it too.
CREATE VIEW replays_to_make AS
SELECT format('SELECT replay(%L, %L, %L, %s)', array_agg(job_id),
              CASE WHEN u.job_id IS NULL THEN 'replay' ELSE 'compensate' END, u.steps,
              (random() < 0.3)::integer)
FROM desk LEFT JOIN to_undo u USING (job_id)
WHERE unknown_effects = 0
GROUP BY queue, u.job_id IS NULL, u.steps;

-- A colleague who clicks on whatever is there, open or closed, mended or not.
CREATE VIEW clicks AS
SELECT format(CASE WHEN random() < 0.7 THEN 'SELECT dlq_replay(%1$L, ''click''); SELECT dlq_replay(%1$L, ''click'')'
                   ELSE 'SELECT dlq_reconcile(%L)' END, job_id)
FROM (SELECT job_id FROM dlq.cases WHERE coalesce(closed_at, now()) > now() - interval '1 s'
      ORDER BY random() LIMIT 2) chosen
UNION ALL
SELECT format('SELECT dlq_stop_replay(%s, ''click'')', replay_id)
FROM dlq.replays WHERE state = 'running' AND random() < 0.05;
