-- Compares the producers' commits, dlq's tables and the destination's ledger, once all is still.
-- The tables acknowledged and ledger hold what was kept outside the server. The result is the
-- table violation; promise 0 stands for the order of jobs and of compensations.
SET client_min_messages = warning;
SET work_mem = '256MB';
SET jit = off;
DROP SCHEMA IF EXISTS audit CASCADE;
CREATE SCHEMA audit;
SET search_path = audit, public;

-- Every effect that really happened. A position orders those of one ledger book, or all SQL writes.
CREATE UNLOGGED TABLE seen AS
SELECT n, step, undo, effect_key, true AS in_sql, position, replayed FROM written
UNION ALL
SELECT (entry ->> 'n')::integer, entry ->> 'step', entry ? 'undo', entry ->> 'key', false,
       position, NULL
FROM ledger, jsonb_each(books) book, jsonb_array_elements(value) WITH ORDINALITY e (entry, position);

CREATE UNLOGGED TABLE stored AS
SELECT job_id, payload, erased, CASE WHEN cancelled THEN 'cancelled' ELSE 'done' END AS state,
       NULL AS verdict
FROM dlq.completed
UNION ALL
SELECT job_id, payload, erased, state, verdict FROM dlq.quarantine
UNION ALL
SELECT job_id, payload, false, 'live', NULL FROM dlq.outbox WHERE replay_id IS NULL;
ANALYZE placed, seen, stored, steps;

-- For each job and step: what dlq has on record, beside what happened.
CREATE UNLOGGED TABLE tally AS
SELECT p.n, p.job_id, s.step, s.kind, s.probed, s.idempotent, j.state, j.verdict,
       coalesce(j.erased, false) AS erased, coalesce(e.state, 'absent') AS recorded,
       coalesce(k.standing, 0) AS standing, coalesce(k.repeats, 0) AS repeats, k.repeated_by_replay
FROM placed p
JOIN steps s USING (queue)
LEFT JOIN stored j USING (job_id)
LEFT JOIN (SELECT job_id, step, state FROM dlq.effects) e USING (job_id, step)
LEFT JOIN (
    SELECT n, step, sum(CASE WHEN undo THEN -1 ELSE 1 END) AS standing, sum(times - 1) AS repeats,
           bool_or(times > 1 AND replayed) AS repeated_by_replay
    FROM (SELECT n, step, undo, count(*) AS times, bool_or(replayed) AS replayed
          FROM seen GROUP BY n, step, undo, effect_key) keys
    GROUP BY n, step) k USING (n, step);

-- Attempts that may have left a doubt, those that certainly did, and a person's answers.
CREATE UNLOGGED TABLE doubt AS
SELECT job_id, step,
       count(*) FILTER (WHERE error_class IN ('transport', 'timeout', 'downstream', 'crash', 'bug')) AS possible,
       count(*) FILTER (WHERE error_code = '500' OR error_class = 'crash') AS certain
FROM dlq.attempts WHERE action <> 'probe' GROUP BY job_id, step;

CREATE UNLOGGED TABLE decision AS
SELECT job_id, action, count(*) AS times FROM dlq.audit_log
WHERE actor = 'clerk' AND reason <> '' GROUP BY job_id, action;
ANALYZE tally, doubt, decision;

CREATE UNLOGGED TABLE violation (promise integer, n integer, what text);

-- 1. A committed job is never lost.
INSERT INTO violation
SELECT 1, NULL::integer, format('batch %s was acknowledged, and is gone', batch)
FROM acknowledged a WHERE NOT EXISTS (SELECT FROM placed p WHERE p.batch = a.batch)
UNION ALL
SELECT 1, n, CASE count(j.job_id) WHEN 0 THEN 'the job is nowhere' ELSE 'the job is there twice' END
FROM placed LEFT JOIN stored j USING (job_id) GROUP BY n HAVING count(j.job_id) <> 1
UNION ALL
SELECT 1, n, 'the job never ended: it is ' || state
FROM placed JOIN stored USING (job_id) WHERE state IN ('live', 'replaying')
UNION ALL
SELECT 1, n, 'the job is cancelled, but nobody asked for that'
FROM placed JOIN stored USING (job_id)
WHERE state = 'cancelled' AND job_id NOT IN (SELECT job_id FROM cancelled)
UNION ALL
SELECT 1, n, format('the job is done without its step %s', step)
FROM tally WHERE state = 'done' AND standing = 0
UNION ALL
SELECT 1, (payload -> 'n')::integer, 'no producer committed this job'
FROM stored j WHERE NOT EXISTS (SELECT FROM placed p WHERE p.job_id = j.job_id)
UNION ALL
SELECT 1, n, 'its key gave a second job'
FROM placed p JOIN placed_again a USING (n) WHERE a.job_id <> p.job_id;

-- 2. A SQL step's writes commit exactly once, with the record that it is done.
INSERT INTO violation
SELECT 2, n, format('%s is recorded as %s, with %s writes standing and %s repeated', step, recorded,
                    standing, repeats)
FROM tally
WHERE kind IN ('sql', 'external') AND state IS NOT NULL
  AND (standing <> (recorded = 'done')::integer AND NOT erased OR repeats > 0 AND NOT repeated_by_replay)
UNION ALL
SELECT 2, n, format('%s ran for a job that no producer committed', step)
FROM seen s WHERE NOT EXISTS (SELECT FROM placed p WHERE p.n = s.n);

-- 3. A step recorded as done never runs again. Only a doubt can explain a second call.
INSERT INTO violation
SELECT 3, n, format('%s ran again after it was done', step)
FROM tally LEFT JOIN doubt USING (job_id, step)
WHERE repeated_by_replay OR standing NOT IN (0, 1)
   OR kind IN ('http', 'pull') AND repeats > coalesce(possible, 0) AND NOT erased;

-- 4. An unknown outcome is sent again only if the step is idempotent, or the effect is absent.
INSERT INTO violation
SELECT 4, n, format('%s was in doubt, and its effect was repeated', step)
FROM tally LEFT JOIN doubt USING (job_id, step)
WHERE kind IN ('http', 'pull') AND NOT idempotent AND repeats > 0 AND (possible > 0 OR erased)
UNION ALL
SELECT 4, n, format('%s left doubt with no probe, and no person answered it', step)
FROM tally JOIN doubt USING (job_id, step)
LEFT JOIN decision d ON d.job_id = tally.job_id AND d.action = 'set_effect'
WHERE kind = 'http' AND NOT probed AND NOT idempotent
  AND certain - (recorded = 'unknown')::integer > coalesce(d.times, 0)
UNION ALL
SELECT 4, n, format('%s is recorded as %s, but the destination has it', step, recorded)
FROM tally
WHERE kind IN ('http', 'pull') AND recorded IN ('absent', 'compensated') AND standing > 0
  AND state IS NOT NULL AND NOT erased;

-- 5. The original message never changes. A case closes on evidence or on a signed decision.
INSERT INTO violation
SELECT 5, n, 'the original payload has changed'
FROM placed p JOIN stored j USING (job_id)
WHERE j.payload <> p.payload AND job_id NOT IN (SELECT job_id FROM decision WHERE action = 'erase')
UNION ALL
SELECT 5, n, format('%s was given another payload', step)
FROM placed JOIN written USING (n) WHERE payload_hash <> jsonb_hash(payload - 'fate')
UNION ALL
SELECT 5, n, format('%s is recorded as done, but the destination lacks it', step)
FROM tally WHERE kind IN ('http', 'pull') AND recorded = 'done' AND standing = 0
UNION ALL
SELECT 5, n, format('the case closed as %s, which %s does not bear out', verdict, step)
FROM tally
WHERE state = 'closed' AND NOT coalesce(CASE
    WHEN verdict = 'resolved' OR erased
        THEN job_id IN (SELECT job_id FROM decision WHERE action IN ('resolve', 'erase'))
    WHEN verdict = 'converged' THEN standing = 1 AND (kind = 'sql' OR probed)
    WHEN verdict = 'acknowledged' THEN standing = 1
    WHEN verdict IN ('compensated', 'no_effect') THEN standing = 0 END, false);

-- Repeats are judged above. An idempotent step's may land late, after a timeout.
CREATE VIEW first_seen AS
SELECT n, step, undo, min(position) AS position FROM seen
WHERE step <> 'post' GROUP BY n, step, undo, effect_key;

-- Jobs of one ordering key never overlap, and each producer's run in the order that it committed.
INSERT INTO violation
SELECT 0, n, 'it ran out of turn in ' || lane
FROM (SELECT n, lane, began,
             lag(ended) OVER (PARTITION BY lane ORDER BY began) AS previous_ended,
             lag(began) OVER (PARTITION BY lane, batch % :producers ORDER BY n) AS earlier_began
      FROM (SELECT n, batch, payload ->> 'lane' AS lane, min(position) AS began, max(position) AS ended
            FROM placed JOIN first_seen USING (n) WHERE payload ? 'lane'
            GROUP BY 1, 2, 3) spans) turns
WHERE previous_ended > began OR earlier_began > began;

-- A step and its undo alternate.
INSERT INTO violation
SELECT 0, n, format('%s was undone out of turn', step)
FROM (SELECT n, step, undo, lag(undo, 1, true) OVER (PARTITION BY n, step ORDER BY position) AS previous
      FROM first_seen WHERE n IN (SELECT n FROM seen WHERE undo)) turns
WHERE undo = previous;
