CREATE VIEW dlq.replays WITH (security_barrier) AS
SELECT r.replay_id,
    q.name AS queue,
    r.state,
    r.stop_reason,
    r.jobs,
    r.succeeded,
    r.failed,
    r.left_out,
    p.remaining,
    round(1 - p.remaining::numeric / nullif(r.jobs - r.to_investigate, 0), 3) AS progress,
    CASE WHEN r.state IN ('scheduled', 'running') THEN
        date_trunc('second', greatest(r.start_at - clock_timestamp(), '0') + interval '1 second' * least(1e9, p.remaining * greatest(
            1 / p.rate,
            -- The first waves are slow on purpose, and say little about the rest.
            CASE WHEN r.fed >= 100 THEN extract(epoch FROM r.fed_at - r.started_at) / r.fed END)))
    END AS time_left,
    CASE WHEN r.state = 'running' AND q.paused THEN 'paused queue' ELSE r.waiting_for END AS waiting_for,
    r.effects_avoided,
    r.action,
    r.reason,
    r.to_replay,
    r.to_compensate,
    r.to_close,
    r.to_investigate,
    p.rate,
    r.wave,
    r.planned_by,
    r.approved_by,
    r.emergency,
    r.emergency IS NOT NULL AND r.reviewed_at IS NULL AS needs_review,
    r.reviewed_by,
    r.created_at,
    r.approved_at,
    r.start_at,
    r.started_at,
    r.finished_at,
    r.reviewed_at,
    CASE WHEN r.state = 'planned' THEN r.report ->> 'next' END AS next,
    r.report - 'next' AS report
FROM dlq.replay r
JOIN dlq.queue q USING (queue_id)
CROSS JOIN LATERAL (
    SELECT r.jobs - r.to_investigate - r.succeeded - r.failed - r.left_out AS remaining,
        least(nullif((r.options ->> 'rate')::float8, 0), q.replay_rate) AS rate) p
WHERE dlq.may_read(r.queue_id);
COMMENT ON VIEW dlq.replays IS 'One row for each replay, from its plan to its end.';
COMMENT ON COLUMN dlq.replays.replay_id IS 'The replay.';
COMMENT ON COLUMN dlq.replays.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.replays.state IS 'planned, scheduled, running, stopped or finished.';
COMMENT ON COLUMN dlq.replays.stop_reason IS 'Why it stopped.';
COMMENT ON COLUMN dlq.replays.jobs IS 'The cases in its plan.';
COMMENT ON COLUMN dlq.replays.succeeded IS 'Jobs that ran to their end, or were closed.';
COMMENT ON COLUMN dlq.replays.failed IS 'Jobs that failed again, diverged or could not be verified.';
COMMENT ON COLUMN dlq.replays.left_out IS 'Jobs that changed after the plan, or stood behind another of their ordering key.';
COMMENT ON COLUMN dlq.replays.remaining IS 'Jobs in flight or still to send; after a stop, those left in quarantine.';
COMMENT ON COLUMN dlq.replays.progress IS 'The share of its work that is over, from 0 to 1.';
COMMENT ON COLUMN dlq.replays.time_left IS 'An estimate, from its rate and its speed so far.';
COMMENT ON COLUMN dlq.replays.waiting_for IS 'What is holding it back: canaries, paused queue, live jobs, locked case or ordering key.';
COMMENT ON COLUMN dlq.replays.effects_avoided IS 'Done steps that a plain retry would have run again.';
COMMENT ON COLUMN dlq.replays.action IS 'replay or compensate.';
COMMENT ON COLUMN dlq.replays.reason IS 'Why it was planned.';
COMMENT ON COLUMN dlq.replays.to_replay IS 'Jobs whose missing steps it runs.';
COMMENT ON COLUMN dlq.replays.to_compensate IS 'Jobs whose done steps it undoes.';
COMMENT ON COLUMN dlq.replays.to_close IS 'Jobs that it only verifies or closes.';
COMMENT ON COLUMN dlq.replays.to_investigate IS 'Jobs that it leaves alone; dlq.replay_items says why.';
COMMENT ON COLUMN dlq.replays.rate IS 'The most jobs that it sends in a second.';
COMMENT ON COLUMN dlq.replays.wave IS 'The most jobs that it may have in flight now.';
COMMENT ON COLUMN dlq.replays.planned_by IS 'The login role that planned it.';
COMMENT ON COLUMN dlq.replays.approved_by IS 'The login role that approved it.';
COMMENT ON COLUMN dlq.replays.emergency IS 'Why it was approved as an emergency.';
COMMENT ON COLUMN dlq.replays.needs_review IS 'True for an emergency until dlq_review.';
COMMENT ON COLUMN dlq.replays.reviewed_by IS 'The login role that reviewed the emergency.';
COMMENT ON COLUMN dlq.replays.created_at IS 'When it was planned. The plan lapses a day later.';
COMMENT ON COLUMN dlq.replays.approved_at IS 'When it was approved.';
COMMENT ON COLUMN dlq.replays.start_at IS 'When it is to start.';
COMMENT ON COLUMN dlq.replays.started_at IS 'When it started.';
COMMENT ON COLUMN dlq.replays.finished_at IS 'When its last job ended, or it stopped.';
COMMENT ON COLUMN dlq.replays.reviewed_at IS 'When the emergency was reviewed.';
COMMENT ON COLUMN dlq.replays.next IS 'For a plan, the statement to type next.';
COMMENT ON COLUMN dlq.replays.report IS 'The plan: jobs for each step, and its largest groups of like cases with their dry runs.';

CREATE VIEW dlq.replay_items WITH (security_barrier) AS
SELECT i.replay_id,
    i.job_id,
    i.decision,
    i.why,
    CASE
        WHEN i.outcome IS NOT NULL OR i.position IS NULL THEN i.outcome
        WHEN i.position <= r.fed THEN 'running'
        WHEN r.state = 'stopped' THEN 'not sent'
    END AS outcome,
    i.signature,
    i.canary,
    i.position,
    i.ended_at
FROM dlq.replay_item i
JOIN dlq.replay r USING (replay_id)
WHERE dlq.may_read(r.queue_id);
COMMENT ON VIEW dlq.replay_items IS 'One row for each job in a replay.';
COMMENT ON COLUMN dlq.replay_items.replay_id IS 'The replay.';
COMMENT ON COLUMN dlq.replay_items.job_id IS 'The job.';
COMMENT ON COLUMN dlq.replay_items.decision IS 'replay, close, compensate or investigate.';
COMMENT ON COLUMN dlq.replay_items.why IS 'The grounds for the decision.';
COMMENT ON COLUMN dlq.replay_items.outcome IS 'Its verdict; or running, failed, conflict, not sent, or why it was left out. NULL before it is sent.';
COMMENT ON COLUMN dlq.replay_items.signature IS 'The cause of its case, when planned.';
COMMENT ON COLUMN dlq.replay_items.canary IS 'Is it sent first, to test the fix?';
COMMENT ON COLUMN dlq.replay_items.position IS 'Its place in the order of sending.';
COMMENT ON COLUMN dlq.replay_items.ended_at IS 'When it got its outcome.';
