-- Schedules, and the indexes that let the chores look at little.

CREATE TABLE dlq.schedule (
    name text PRIMARY KEY,
    queue_id integer NOT NULL,
    next_run_at timestamptz NOT NULL, -- infinity once it has stopped
    next_job_id uuid NOT NULL,        -- chosen ahead, so that a copy gives the run the same effect keys
    last_run_at timestamptz,
    last_job_id uuid,
    cron text NOT NULL,
    timezone text NOT NULL,
    payload jsonb NOT NULL
) USING heap;
CREATE UNIQUE INDEX schedule_folded_name ON dlq.schedule (lower(name COLLATE "C"));
CREATE INDEX schedule_due ON dlq.schedule (next_run_at);

CREATE INDEX cause_unannounced ON dlq.cause (first_seen)
    WHERE alerted_at IS NULL OR alerted_at < recurred_at;
CREATE INDEX quarantine_held ON dlq.quarantine (held_until)
    WHERE closed_at IS NULL AND held_until IS NOT NULL;
