-- The hot tables. C code writes them directly, so defaults and checks would never apply.
-- A nullable number or time is NULL where the C struct holds zero.
-- Trailing NULLs are not stored, so the columns that are set least often come last.

-- Live jobs. A track is step_id * 16 + holder * 4 + action: see src/base/job.h.
CREATE TABLE dlq.outbox (
    job_id uuid PRIMARY KEY,
    enqueued_at timestamptz NOT NULL, -- unique in practice, so it breaks ties in due_at
    due_at timestamptz,               -- delay, backoff, probe delay or lease end; NULL if blocked
    queue_id integer NOT NULL,
    track integer NOT NULL,
    priority integer NOT NULL,
    attempt integer NOT NULL,         -- spent on this step
    payload jsonb NOT NULL,
    key text,
    headers jsonb,
    progress jsonb,                   -- an array of effects: see src/base/job.c
    fence bigint,                     -- of the latest lease; kept after it runs out
    step_since timestamptz,           -- the first attempt at this step
    started_at timestamptz,           -- the latest one
    worker text,
    ordering_key text,
    lane_seq bigint,
    version bigint,
    run_at timestamptz,               -- of a blocked job, the due time to come
    replay_id bigint,
    has_history boolean,              -- has rows in dlq.attempt
    suspect boolean,                  -- was running when a worker died
    exhausted boolean,                -- no retry is left, whatever a probe says
    mode integer,                     -- in a replay: verifying or compensating
    probes integer,                   -- unanswered in a row
    sound_in bigint,                  -- enqueued in this copy, so no other server has sent it
    payload_version integer,          -- the correction that payload holds
    finished_at timestamptz,
    budgets jsonb                     -- attempts charged to error rules
) USING heap;
CREATE INDEX outbox_due ON dlq.outbox (track, priority DESC, due_at, enqueued_at)
    WITH (deduplicate_items = off) WHERE due_at IS NOT NULL;

-- Jobs that finished, or were cancelled, without ever becoming a case.
CREATE TABLE dlq.completed (
    job_id uuid PRIMARY KEY,
    enqueued_at timestamptz NOT NULL,
    finished_at timestamptz NOT NULL,
    queue_id integer NOT NULL,
    track integer NOT NULL,
    attempt integer NOT NULL,
    payload jsonb NOT NULL,
    cancelled boolean NOT NULL,
    progress jsonb,
    key text,
    headers jsonb,
    ordering_key text,
    version bigint,
    erased boolean
) USING heap;

-- Idempotency keys of dlq_enqueue, and of dlq_once (queue_id 0). Only digests are kept.
CREATE TABLE dlq.key (
    hash uuid PRIMARY KEY,
    at timestamptz NOT NULL,          -- a job's key: about when it ended; dlq_once: when it lapses
    queue_id integer NOT NULL,
    fingerprint uuid,
    job_id uuid,
    result jsonb
) USING heap;

-- One entry for each open job with an ordering key, whether live or in quarantine.
CREATE SEQUENCE dlq.lane_seq;
CREATE TABLE dlq.lane (
    lane uuid,                        -- a digest of queue and ordering key
    seq bigint,
    job_id uuid NOT NULL,
    PRIMARY KEY (lane, seq)
) USING heap;

-- The newest aggregate version that each lane has applied.
CREATE TABLE dlq.lane_version (
    lane uuid PRIMARY KEY,
    version bigint NOT NULL,
    at timestamptz NOT NULL,
    queue_id integer NOT NULL
) USING heap;

-- A lane whose next job could not be told yet, as an open transaction was in the way.
CREATE TABLE dlq.bell (
    bell_id uuid PRIMARY KEY,
    lane uuid NOT NULL
) USING heap;
