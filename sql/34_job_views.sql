-- A track is step_id * 16 + holder * 4 + action. Holders 1 and 2 have a lease; 3 is blocked.

CREATE VIEW dlq.jobs WITH (security_barrier) AS
SELECT j.job_id, q.name AS queue, j.state, coalesce(j.last_step, s.name) AS step, j.attempt,
       dlq.mask_text(j.queue_id, j.payload, j.key) AS key, j.run_at, j.priority,
       dlq.mask_text(j.queue_id, j.payload, j.ordering_key) AS ordering_key, j.version,
       j.worker, j.replay_id, j.enqueued_at, j.finished_at
FROM (
    SELECT job_id, queue_id, track, attempt, key, payload, priority, ordering_key, version, worker,
           replay_id, enqueued_at, NULL::timestamptz AS finished_at,
           CASE WHEN track >> 2 & 3 IN (1, 2) THEN started_at
                ELSE coalesce(due_at, run_at) END AS run_at,
           CASE WHEN track >> 2 & 3 = 3 THEN 'blocked'
                WHEN track >> 2 & 3 <> 0 THEN 'running'
                WHEN attempt > 0 THEN 'retrying'
                WHEN due_at > pg_catalog.clock_timestamp() THEN 'scheduled'
                ELSE 'ready' END AS state,
           NULL::text AS last_step
    FROM dlq.outbox
    UNION ALL
    SELECT job_id, queue_id, track, attempt, key, payload, NULL, ordering_key, version, NULL,
           NULL, enqueued_at, finished_at, NULL,
           CASE WHEN cancelled THEN 'cancelled' ELSE 'done' END, NULL
    FROM dlq.completed
    UNION ALL
    SELECT job_id, queue_id, track, attempt, key, payload, priority, ordering_key, version, NULL,
           replay_id, enqueued_at, closed_at, NULL,
           CASE WHEN closed_at IS NULL THEN 'quarantined'
                WHEN finished_at IS NOT NULL AND verdict <> 'compensated' THEN 'done'
                ELSE 'cancelled' END,
           -- A case stays at the step that failed, also once a replay has finished the job.
           CASE WHEN closed_at IS NOT NULL AND finished_at IS NOT NULL
                THEN coalesce(progress -> -1 ->> 'step', progress ->> -1) END
    FROM dlq.quarantine
    WHERE state <> 'replaying'
) j
JOIN dlq.queue q ON q.queue_id = j.queue_id
LEFT JOIN dlq.step s ON s.step_id = j.track >> 4
WHERE dlq.may_read(q.queue_id);
COMMENT ON VIEW dlq.jobs IS 'One row for each live, quarantined or recently completed job.';
COMMENT ON COLUMN dlq.jobs.job_id IS 'The id that dlq_enqueue returned.';
COMMENT ON COLUMN dlq.jobs.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.jobs.state IS 'scheduled, ready, running, retrying, blocked, done, cancelled or quarantined. A SQL step in progress has committed nothing, so it shows as ready.';
COMMENT ON COLUMN dlq.jobs.step IS 'The step that it is at, or ended at.';
COMMENT ON COLUMN dlq.jobs.attempt IS 'Attempts made at that step.';
COMMENT ON COLUMN dlq.jobs.key IS 'Its idempotency key, masked.';
COMMENT ON COLUMN dlq.jobs.run_at IS 'When it is due; for a running job, when it started.';
COMMENT ON COLUMN dlq.jobs.priority IS 'Higher runs first.';
COMMENT ON COLUMN dlq.jobs.ordering_key IS 'Its ordering key, masked.';
COMMENT ON COLUMN dlq.jobs.version IS 'The version of the aggregate that ordering_key names.';
COMMENT ON COLUMN dlq.jobs.worker IS 'The pull worker that claimed it last.';
COMMENT ON COLUMN dlq.jobs.replay_id IS 'Its latest replay.';
COMMENT ON COLUMN dlq.jobs.enqueued_at IS 'When it was enqueued.';
COMMENT ON COLUMN dlq.jobs.finished_at IS 'When it was done or cancelled.';


CREATE VIEW dlq.effects WITH (security_barrier) AS
SELECT j.job_id, q.name AS queue, e.step, e.state,
       dlq.mask_json(j.queue_id, j.payload, e.result) AS result
FROM (
    SELECT job_id, queue_id, payload, progress,
           CASE WHEN track >> 2 & 3 IN (1, 2) AND track & 3 = 0 THEN track >> 4 END AS started
    FROM dlq.outbox
    UNION ALL
    SELECT job_id, queue_id, payload, progress, NULL FROM dlq.completed
    UNION ALL
    SELECT job_id, queue_id, payload, progress, NULL FROM dlq.quarantine WHERE state <> 'replaying'
) j
JOIN dlq.queue q ON q.queue_id = j.queue_id
LEFT JOIN dlq.step s ON s.step_id = j.started
CROSS JOIN LATERAL (
    -- Sending again does not clear a doubt, so an unknown effect is not shown as started.
    SELECT p.step, CASE WHEN p.step = s.name AND p.state <> 'unknown' THEN 'started' ELSE p.state END,
           p.result
    FROM pg_catalog.jsonb_array_elements(j.progress) AS packed,
         LATERAL (SELECT coalesce(packed ->> 'step', packed #>> '{}'),
                         coalesce(packed ->> 'state', 'done'),
                         nullif(packed -> 'result', 'null')) AS p (step, state, result)
    UNION ALL
    SELECT s.name, 'started', NULL
    WHERE s.name IS NOT NULL
      AND NOT coalesce(j.progress @> pg_catalog.jsonb_build_array(
              pg_catalog.jsonb_build_object('step', s.name)), false)
) e (step, state, result)
WHERE dlq.may_read(q.queue_id);
COMMENT ON VIEW dlq.effects IS 'The effect journal: one row for each step that a job has reached.';
COMMENT ON COLUMN dlq.effects.job_id IS 'The job.';
COMMENT ON COLUMN dlq.effects.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.effects.step IS 'The step.';
COMMENT ON COLUMN dlq.effects.state IS 'started, done, absent, unknown or compensated.';
COMMENT ON COLUMN dlq.effects.result IS 'What the step returned, masked.';

CREATE VIEW dlq.attempts WITH (security_barrier) AS
SELECT a.job_id, q.name AS queue, a.step, a.action, a.attempt, a.error_class, a.error_code,
       dlq.mask_text(a.queue_id, j.payload, a.error) AS error,
       dlq.mask_text(a.queue_id, j.payload, a.detail) AS detail,
       dlq.mask_text(a.queue_id, j.payload, a.context) AS context,
       a.destination, a.handler_version, a.worker, a.replay_id, a.started_at, a.ended_at
FROM dlq.attempt a
JOIN dlq.queue q USING (queue_id)
-- The texts were masked when stored, but a redact path may have been added since.
CROSS JOIN LATERAL (
    SELECT CASE WHEN q.redact IS NOT NULL THEN coalesce(
        (SELECT payload FROM dlq.quarantine WHERE job_id = a.job_id),
        (SELECT payload FROM dlq.outbox WHERE job_id = a.job_id),
        (SELECT payload FROM dlq.completed WHERE job_id = a.job_id)) END AS payload) j
WHERE dlq.may_read(q.queue_id);
COMMENT ON VIEW dlq.attempts IS 'One row for each failed attempt, and each attempt of a replay.';
COMMENT ON COLUMN dlq.attempts.job_id IS 'The job.';
COMMENT ON COLUMN dlq.attempts.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.attempts.step IS 'The step.';
COMMENT ON COLUMN dlq.attempts.action IS 'run, probe or compensate.';
COMMENT ON COLUMN dlq.attempts.attempt IS 'Its number at this step, from 1 in each replay.';
COMMENT ON COLUMN dlq.attempts.error_class IS 'The class of the failure; NULL for a success.';
COMMENT ON COLUMN dlq.attempts.error_code IS 'A SQLSTATE, an HTTP status, or the destination''s own code.';
COMMENT ON COLUMN dlq.attempts.error IS 'The message, masked.';
COMMENT ON COLUMN dlq.attempts.detail IS 'Its detail and hint, or the reply, masked.';
COMMENT ON COLUMN dlq.attempts.context IS 'Where in the handler it was raised, masked.';
COMMENT ON COLUMN dlq.attempts.destination IS 'The function, or the origin of the URL.';
COMMENT ON COLUMN dlq.attempts.handler_version IS 'A hash of the handler''s source.';
COMMENT ON COLUMN dlq.attempts.worker IS 'The name that a pull worker gave.';
COMMENT ON COLUMN dlq.attempts.replay_id IS 'The replay that made the attempt.';
COMMENT ON COLUMN dlq.attempts.started_at IS 'When it began.';
COMMENT ON COLUMN dlq.attempts.ended_at IS 'When it ended.';
