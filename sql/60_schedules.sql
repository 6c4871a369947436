CREATE FUNCTION dlq_schedule(name text, cron text, queue text, payload jsonb DEFAULT '{}',
                             timezone text DEFAULT 'UTC')
    RETURNS timestamptz AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_schedule IS
    'Creates or changes a schedule that enqueues the payload, and returns its next run. cron is five fields, a word such as @daily, or an interval such as ''10 seconds''.';

CREATE FUNCTION dlq_unschedule(name text) RETURNS boolean AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_unschedule IS
    'Removes a schedule; false if there was none. Jobs that it has enqueued stay.';

CREATE VIEW dlq.schedules WITH (security_barrier) AS
SELECT s.name, s.cron, q.name AS queue, dlq.mask_json(q.queue_id, s.payload, s.payload) AS payload,
       s.timezone, nullif(s.next_run_at, 'infinity') AS next_run_at, s.last_run_at, s.last_job_id
FROM dlq.schedule s
JOIN dlq.queue q USING (queue_id)
WHERE dlq.may_read(q.queue_id);
COMMENT ON VIEW dlq.schedules IS 'One row for each schedule.';
COMMENT ON COLUMN dlq.schedules.name IS 'The name given to dlq_schedule.';
COMMENT ON COLUMN dlq.schedules.cron IS 'When it runs.';
COMMENT ON COLUMN dlq.schedules.queue IS 'Where its jobs go.';
COMMENT ON COLUMN dlq.schedules.payload IS 'The payload of its jobs, masked.';
COMMENT ON COLUMN dlq.schedules.timezone IS 'The zone that cron is read in.';
COMMENT ON COLUMN dlq.schedules.next_run_at IS 'The next run. NULL if the schedule has stopped: see dlq_health().';
COMMENT ON COLUMN dlq.schedules.last_run_at IS 'When it last enqueued a job.';
COMMENT ON COLUMN dlq.schedules.last_job_id IS 'That job.';
