-- Dead letters and their history. As in the hot tables, C code writes them directly.

-- One row for each case, open or closed. The first columns are the job, as in dlq.outbox.
-- Every case is updated, often with all its neighbours at once, so half of each page is kept free.
CREATE TABLE dlq.quarantine (
    job_id uuid PRIMARY KEY,
    enqueued_at timestamptz NOT NULL,
    quarantined_at timestamptz NOT NULL, -- the first time
    failed_at timestamptz NOT NULL,      -- the latest time
    queue_id integer NOT NULL,
    track integer NOT NULL,
    priority integer NOT NULL,
    attempt integer NOT NULL,
    revision integer NOT NULL,           -- grows with each change; replay plans pin it
    unknown_effects integer NOT NULL,
    payload_version integer,             -- the correction in force; payload stays the original
    fence bigint,
    finished_at timestamptz,             -- when every step was first done
    version bigint,
    lane_seq bigint,                     -- set while the case blocks its ordering key
    replay_id bigint,                    -- the latest replay
    held_until timestamptz,
    closed_at timestamptz,
    erased boolean,
    reissued_as uuid,
    reissue_digest uuid,                 -- of the payload and key that await a second approver
    reissue_by text,
    state text NOT NULL,                 -- open held replaying unverified divergent closed
    step text NOT NULL,
    signature text NOT NULL,
    error_class text NOT NULL,
    error_code text,
    error text,                          -- masked, like every stored error text
    contact text,                        -- set by dlq_hold
    verdict text,
    evidence jsonb,
    progress jsonb,
    key text,
    ordering_key text,
    headers jsonb,
    payload jsonb NOT NULL
) USING heap WITH (fillfactor = 50);
CREATE INDEX quarantine_open ON dlq.quarantine (signature, quarantined_at) WHERE closed_at IS NULL;

-- Failed attempts, and every attempt of a replay.
CREATE TABLE dlq.attempt (
    job_id uuid,
    ended_at timestamptz,
    started_at timestamptz NOT NULL,
    replay_id bigint,
    queue_id integer NOT NULL,
    attempt integer NOT NULL,
    step text NOT NULL,
    action text NOT NULL,                -- run probe compensate
    error_class text,                    -- NULL for a success
    error_code text,
    error text,
    detail text,
    context text,
    destination text,
    handler_version text,
    worker text,
    PRIMARY KEY (job_id, ended_at)
) USING heap;

-- New versions of a case's payload. The original is version 0.
CREATE TABLE dlq.correction (
    job_id uuid,
    version integer,
    at timestamptz NOT NULL,
    withdrawn_at timestamptz,
    queue_id integer NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    diff jsonb NOT NULL,
    payload jsonb NOT NULL,
    PRIMARY KEY (job_id, version)
) USING heap;

-- One row for each signature ever seen.
CREATE TABLE dlq.cause (
    signature text PRIMARY KEY,
    first_seen timestamptz NOT NULL,
    queue_id integer NOT NULL,
    step text NOT NULL,
    error_class text NOT NULL,
    error_code text,
    error text,                          -- the pattern, with ids and values taken out
    fixed_at timestamptz,
    fixed_version text,
    recurred_at timestamptz,             -- the first failure since fixed_at
    recurrences integer,
    alerted_at timestamptz,
    escalated_at timestamptz,
    alert_jobs bytea                     -- the ids of the alerts that quote error, for dlq_erase
) USING heap;
