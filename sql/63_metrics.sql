-- Every metric is a gauge read from the tables, so it survives restarts and is right on a standby.

CREATE FUNCTION dlq.metrics_of(queues integer[])
    RETURNS TABLE (metric text, labels jsonb, value float8, help text)
LANGUAGE sql SET jit = off AS $$
    SELECT 'dlq_' || metric, '{}', value, help
    FROM dlq.worker_status(), LATERAL (VALUES
        ('measured_timestamp_seconds', date_part('epoch', clock_timestamp()), 'When these figures were read.'),
        ('enabled', enabled::integer, '1 if dlq.enabled is on.'),
        ('standby', pg_is_in_recovery()::integer, '1 on a standby, where no job runs.'),
        ('launcher_up', launcher_up::integer, '1 if the launcher is running.'),
        ('runners', runners, 'Workers for SQL steps in this database.'),
        ('worker_starved_seconds', coalesce(date_part('epoch', clock_timestamp() - starved_since), 0),
         'How long no worker slot has been free.'),
        ('vacuum_held_back', EXISTS (SELECT FROM dlq.vacuum_holders() WHERE harmful)::integer,
         '1 if an old transaction or slot keeps dead rows from being removed.'))
        m (metric, value, help)
    UNION ALL
    SELECT 'dlq_' || metric, jsonb_build_object('queue', queue) || coalesce(jsonb_object(label), '{}'),
           value, help
    FROM dlq.queue_stats s
    JOIN dlq.queue q ON q.name = s.queue
    JOIN dlq.queue_status() status USING (queue_id), LATERAL (VALUES
        ('queue_paused', NULL::text[], status.paused::integer::float8, '1 if the queue is paused.'),
        ('jobs', '{state, ready}', ready, 'Live jobs.'),
        ('jobs', '{state, scheduled}', scheduled, NULL),
        ('jobs', '{state, running}', running, NULL),
        ('jobs', '{state, retrying}', retrying, NULL),
        ('jobs', '{state, blocked}', blocked, NULL),
        ('lag_seconds', NULL, date_part('epoch', lag), 'How long the oldest ready job has been due.'),
        ('completed_last_hour', NULL, completed_last_hour, 'Jobs done in the last hour, and still kept.'),
        ('failed_attempts_last_hour', NULL, failed_attempts_last_hour, 'Attempts that failed in the last hour.'),
        ('quarantined_last_hour', NULL, quarantined_last_hour, 'Cases opened in the last hour.'),
        ('cases', '{state, open}', dead_letters - held - replaying - unverified - divergent,
         'Cases that are not closed.'),
        ('cases', '{state, held}', held, NULL),
        ('cases', '{state, replaying}', replaying, NULL),
        ('cases', '{state, unverified}', unverified, NULL),
        ('cases', '{state, divergent}', divergent, NULL),
        ('overdue_cases', NULL, overdue, 'Open cases older than escalate_after, and not on hold.'),
        ('unknown_effects', NULL, unknown_effects, 'Effects of open cases that may or may not have happened.'),
        ('blocked_keys', NULL, blocked_keys, 'Ordering keys that an open case holds up.'),
        ('oldest_case_age_seconds', NULL, coalesce(date_part('epoch', clock_timestamp() - oldest_case), 0),
         'The age of the oldest open case.'),
        ('weighted_age_seconds', NULL, weighted_age_seconds,
         'The sum of the ages of open cases, times criticality.'),
        ('recurrences', NULL, recurrences, 'How often a failure came back after it was marked fixed.'),
        ('replayed_jobs', '{outcome, succeeded}', replays_succeeded, 'Jobs sent by the replays on record.'),
        ('replayed_jobs', '{outcome, failed}', replays_failed, NULL),
        ('replay_yield_ratio', NULL, replay_yield, 'The share of replayed jobs that succeeded.'),
        ('effects_avoided', NULL, effects_avoided, 'Done steps that the replays on record did not repeat.'),
        ('unreviewed_emergencies', NULL, unreviewed_emergencies, 'Emergency approvals that await review.'),
        ('case_stage_seconds', '{stage, total}', date_part('epoch', time_to_close),
         'The mean time of each stage, for the cases closed in the last day.'),
        ('case_stage_seconds', '{stage, plan}', date_part('epoch', time_to_plan), NULL),
        ('case_stage_seconds', '{stage, approve}', date_part('epoch', time_to_approve), NULL),
        ('case_stage_seconds', '{stage, start}', date_part('epoch', time_to_start), NULL),
        ('case_stage_seconds', '{stage, finish}', date_part('epoch', time_to_finish), NULL))
        m (metric, label, value, help)
    WHERE queue_id = ANY (queues) AND value IS NOT NULL
$$;
COMMENT ON FUNCTION dlq.metrics_of IS 'Internal: every sample. One of each metric carries its help text.';

CREATE FUNCTION dlq.metrics_text_of(queues integer[]) RETURNS text
LANGUAGE sql AS $$
    SELECT string_agg(family, '' ORDER BY metric COLLATE "C")
    FROM (SELECT metric,
                 format(E'# HELP %1$s %2$s\n# TYPE %1$s gauge\n', metric, max(help))
                     || string_agg(format(E'%s%s %s\n', metric, '{' || pairs || '}', value), ''
                                   ORDER BY pairs COLLATE "C")
          FROM dlq.metrics_of(queues), LATERAL (
              SELECT string_agg(format('%s="%s"', label,
                                       replace(regexp_replace(content, E'["\\\\]', E'\\\\\\&', 'g'), E'\n', E'\\n')),
                                ',' ORDER BY label COLLATE "C")
              FROM jsonb_each_text(labels) l (label, content)) p (pairs)
          GROUP BY metric) f (metric, family)
$$ SET extra_float_digits = 1;
COMMENT ON FUNCTION dlq.metrics_text_of IS 'Internal: the samples in the text format of Prometheus.';

REVOKE ALL ON FUNCTION dlq.metrics_of, dlq.metrics_text_of FROM PUBLIC;

CREATE FUNCTION dlq_metrics() RETURNS text AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_metrics IS 'The metrics of the queues that the caller may read, in the text format of Prometheus.';

CREATE FUNCTION dlq_metric_rows() RETURNS TABLE (metric text, labels jsonb, value float8)
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_metric_rows IS 'The samples of dlq_metrics() as rows, for exporters that run SQL.';
