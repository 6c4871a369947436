-- Each table is scanned once.
CREATE VIEW dlq.queue_stats WITH (security_barrier) AS
WITH clock AS MATERIALIZED (SELECT clock_timestamp() AS now),
live AS (
    -- Holder 1 is a lease, 2 an HTTP call and 3 an ordering key: see src/base/job.h.
    SELECT queue_id,
           count(*) AS depth,
           count(*) FILTER (WHERE holder = 0 AND NOT early) AS ready,
           count(*) FILTER (WHERE holder IN (0, 3) AND early AND attempt = 0) AS scheduled,
           count(*) FILTER (WHERE holder IN (1, 2)) AS running,
           count(*) FILTER (WHERE holder = 0 AND early AND attempt > 0) AS retrying,
           min(due_at) FILTER (WHERE holder = 0 AND NOT early AND replay_id IS NULL) AS oldest_due
    FROM (SELECT queue_id, attempt, due_at, replay_id, track >> 2 & 3 AS holder,
                 due_at > (SELECT now FROM clock) AS early
          FROM dlq.outbox) o
    GROUP BY queue_id
),
done AS (
    SELECT queue_id, count(*) AS jobs FROM dlq.completed
    WHERE finished_at > (SELECT now - interval '1 hour' FROM clock) AND NOT cancelled
    GROUP BY queue_id
),
failed AS (
    SELECT queue_id, count(*) AS attempts FROM dlq.attempt
    WHERE ended_at > (SELECT now - interval '1 hour' FROM clock) AND error_class IS NOT NULL
    GROUP BY queue_id
),
replays AS MATERIALIZED (
    SELECT replay_id, queue_id, created_at, approved_at, started_at, succeeded, failed,
           effects_avoided, emergency IS NOT NULL AND reviewed_at IS NULL AS unreviewed
    FROM dlq.replay
),
replayed AS (
    SELECT queue_id, sum(succeeded)::bigint AS succeeded, sum(failed)::bigint AS failed,
           sum(effects_avoided)::bigint AS effects_avoided,
           count(*) FILTER (WHERE unreviewed) AS unreviewed
    FROM replays GROUP BY queue_id
),
-- Cases are summed up first, so that few rows are left to join. Moments are in seconds from now.
case_groups AS (
    SELECT c.queue_id,
           CASE WHEN c.state <> 'held' OR c.held_until > (SELECT now FROM clock) IS NOT FALSE
                    THEN c.state
                WHEN c.verdict = 'divergent' THEN 'divergent'
                WHEN c.verdict = 'acknowledged' THEN 'unverified'
                ELSE 'open' END AS state,
           CASE WHEN c.closed_at IS NOT NULL THEN c.replay_id END AS replay_id,
           count(*) AS cases,
           sum(c.unknown_effects) AS unknown_effects,
           count(*) FILTER (WHERE c.quarantined_at > (SELECT now - interval '1 hour' FROM clock))
               AS entered,
           count(*) FILTER (WHERE c.quarantined_at <= q.overdue_at) AS overdue,
           count(c.lane_seq) AS blocked_keys,
           min(c.quarantined_at) AS oldest,
           sum(date_part('epoch', coalesce(c.closed_at, (SELECT now FROM clock)) - c.quarantined_at))
               AS seconds_open,
           sum(date_part('epoch', c.closed_at - (SELECT now FROM clock))) AS seconds_closed
    FROM dlq.quarantine c
    JOIN (SELECT queue_id, now - escalate_after AS overdue_at FROM dlq.queue, clock OFFSET 0) q
        USING (queue_id)
    WHERE c.closed_at IS NULL OR c.closed_at > (SELECT now - interval '1 day' FROM clock)
    GROUP BY 1, 2, 3
),
cases AS (
    SELECT g.queue_id,
           sum(cases) FILTER (WHERE is_open)::bigint AS open_cases,
           sum(cases) FILTER (WHERE state = 'held')::bigint AS held,
           sum(cases) FILTER (WHERE state = 'replaying')::bigint AS replaying,
           sum(cases) FILTER (WHERE state = 'unverified')::bigint AS unverified,
           sum(cases) FILTER (WHERE state = 'divergent')::bigint AS divergent,
           sum(overdue) FILTER (WHERE is_open AND state <> 'held')::bigint AS overdue,
           sum(unknown_effects) FILTER (WHERE is_open)::bigint AS unknown_effects,
           sum(blocked_keys) FILTER (WHERE is_open)::bigint AS blocked_keys,
           sum(entered)::bigint AS entered,
           min(oldest) FILTER (WHERE is_open) AS oldest,
           sum(seconds_open) FILTER (WHERE is_open) AS age,
           sum(seconds_open) FILTER (WHERE NOT is_open) / sum(cases) FILTER (WHERE NOT is_open)
               AS to_close,
           sum(cases * planned - (seconds_closed - seconds_open)) / sum(cases) FILTER (WHERE has_run)
               AS to_plan,
           sum(cases * (approved - planned)) / sum(cases) FILTER (WHERE has_run) AS to_approve,
           sum(cases * (started - approved)) / sum(cases) FILTER (WHERE has_run) AS to_start,
           sum(seconds_closed - cases * started) / sum(cases) FILTER (WHERE has_run) AS to_finish
    FROM (SELECT *, state <> 'closed' AS is_open FROM case_groups) g
    LEFT JOIN (SELECT replay_id, true AS has_run,
                      date_part('epoch', created_at - now) AS planned,
                      date_part('epoch', coalesce(approved_at, created_at) - now) AS approved,
                      date_part('epoch', started_at - now) AS started
               FROM replays, clock WHERE started_at IS NOT NULL) r USING (replay_id)
    GROUP BY g.queue_id
),
causes AS (
    SELECT queue_id, sum(recurrences) AS recurrences FROM dlq.cause GROUP BY queue_id
)
SELECT q.name AS queue,
       coalesce(live.depth, 0) AS depth,
       coalesce(live.ready, 0) AS ready,
       coalesce(live.scheduled, 0) AS scheduled,
       coalesce(live.running, 0) AS running,
       coalesce(live.retrying, 0) AS retrying,
       coalesce(live.depth - live.ready - live.scheduled - live.running - live.retrying, 0)
           AS blocked,
       coalesce(clock.now - live.oldest_due, '0') AS lag,
       coalesce(done.jobs, 0) AS completed_last_hour,
       coalesce(failed.attempts, 0) AS failed_attempts_last_hour,
       coalesce(cases.entered, 0) AS quarantined_last_hour,
       coalesce(cases.open_cases, 0) AS dead_letters,
       coalesce(cases.held, 0) AS held,
       coalesce(cases.replaying, 0) AS replaying,
       coalesce(cases.unverified, 0) AS unverified,
       coalesce(cases.divergent, 0) AS divergent,
       coalesce(cases.overdue, 0) AS overdue,
       coalesce(cases.unknown_effects, 0) AS unknown_effects,
       coalesce(cases.blocked_keys, 0) AS blocked_keys,
       cases.oldest AS oldest_case,
       q.criticality * coalesce(cases.age, 0) AS weighted_age_seconds,
       coalesce(causes.recurrences, 0) AS recurrences,
       coalesce(replayed.succeeded, 0) AS replays_succeeded,
       coalesce(replayed.failed, 0) AS replays_failed,
       replayed.succeeded::float8 / nullif(replayed.succeeded + replayed.failed, 0) AS replay_yield,
       coalesce(replayed.effects_avoided, 0) AS effects_avoided,
       coalesce(replayed.unreviewed, 0) AS unreviewed_emergencies,
       make_interval(secs => cases.to_plan) AS time_to_plan,
       make_interval(secs => cases.to_approve) AS time_to_approve,
       make_interval(secs => cases.to_start) AS time_to_start,
       make_interval(secs => cases.to_finish) AS time_to_finish,
       make_interval(secs => cases.to_close) AS time_to_close
FROM dlq.queue q
CROSS JOIN clock
LEFT JOIN live USING (queue_id)
LEFT JOIN done USING (queue_id)
LEFT JOIN failed USING (queue_id)
LEFT JOIN cases USING (queue_id)
LEFT JOIN causes USING (queue_id)
LEFT JOIN replayed USING (queue_id)
WHERE dlq.may_read(q.queue_id);

COMMENT ON VIEW dlq.queue_stats IS 'One row of figures for each queue.';
COMMENT ON COLUMN dlq.queue_stats.queue IS 'The queue.';
COMMENT ON COLUMN dlq.queue_stats.depth IS 'Live jobs: the sum of the next five columns.';
COMMENT ON COLUMN dlq.queue_stats.ready IS 'Jobs that are due, and wait for a worker.';
COMMENT ON COLUMN dlq.queue_stats.scheduled IS 'Jobs whose time has not come.';
COMMENT ON COLUMN dlq.queue_stats.running IS 'Jobs under a lease or in an HTTP call. A SQL step shows as ready until it commits.';
COMMENT ON COLUMN dlq.queue_stats.retrying IS 'Jobs that wait for their next attempt.';
COMMENT ON COLUMN dlq.queue_stats.blocked IS 'Jobs behind another with the same ordering key.';
COMMENT ON COLUMN dlq.queue_stats.lag IS 'How long the oldest ready job has been due, replays aside.';
COMMENT ON COLUMN dlq.queue_stats.completed_last_hour IS 'Jobs done in the last hour, as far as keep_completed keeps them.';
COMMENT ON COLUMN dlq.queue_stats.failed_attempts_last_hour IS 'Attempts that failed in the last hour.';
COMMENT ON COLUMN dlq.queue_stats.quarantined_last_hour IS 'Cases opened in the last hour.';
COMMENT ON COLUMN dlq.queue_stats.dead_letters IS 'Cases that are not closed.';
COMMENT ON COLUMN dlq.queue_stats.held IS 'Of those, the ones on hold.';
COMMENT ON COLUMN dlq.queue_stats.replaying IS 'Of those, the ones being replayed.';
COMMENT ON COLUMN dlq.queue_stats.unverified IS 'Of those, the ones that are done but not proved.';
COMMENT ON COLUMN dlq.queue_stats.divergent IS 'Of those, the ones that a destination disagrees with.';
COMMENT ON COLUMN dlq.queue_stats.overdue IS 'Of those, the ones older than escalate_after and not on hold.';
COMMENT ON COLUMN dlq.queue_stats.unknown_effects IS 'Effects of open cases that may or may not have happened.';
COMMENT ON COLUMN dlq.queue_stats.blocked_keys IS 'Ordering keys that an open case holds up.';
COMMENT ON COLUMN dlq.queue_stats.oldest_case IS 'When the oldest open case was opened.';
COMMENT ON COLUMN dlq.queue_stats.weighted_age_seconds IS 'The sum of the ages of open cases, times the queue''s criticality.';
COMMENT ON COLUMN dlq.queue_stats.recurrences IS 'How often a failure came back after dlq_mark_fixed.';
COMMENT ON COLUMN dlq.queue_stats.replays_succeeded IS 'Jobs that succeeded in the replays on record.';
COMMENT ON COLUMN dlq.queue_stats.replays_failed IS 'Jobs that failed in them.';
COMMENT ON COLUMN dlq.queue_stats.replay_yield IS 'The share that succeeded, from 0 to 1.';
COMMENT ON COLUMN dlq.queue_stats.effects_avoided IS 'Done steps that those replays did not repeat.';
COMMENT ON COLUMN dlq.queue_stats.unreviewed_emergencies IS 'Emergency approvals that await dlq_review.';
COMMENT ON COLUMN dlq.queue_stats.time_to_plan IS 'For replayed cases closed in the last day, the mean time from quarantine to the plan.';
COMMENT ON COLUMN dlq.queue_stats.time_to_approve IS 'For the same cases, from the plan to its approval.';
COMMENT ON COLUMN dlq.queue_stats.time_to_start IS 'For the same cases, from the approval to the start of the replay.';
COMMENT ON COLUMN dlq.queue_stats.time_to_finish IS 'For the same cases, from the start of the replay to closing.';
COMMENT ON COLUMN dlq.queue_stats.time_to_close IS 'For all cases closed in the last day, the mean time from quarantine to closing.';
