-- Replays and their frozen plans. C code writes them directly; see src/store/replays.h.

-- One row for each replay. It covers one queue.
CREATE SEQUENCE dlq.replay_seq;
CREATE TABLE dlq.replay (
    replay_id bigint PRIMARY KEY,
    created_at timestamptz NOT NULL,
    approved_at timestamptz,
    start_at timestamptz,
    started_at timestamptz,
    finished_at timestamptz,          -- finished or stopped, with no job left in the outbox
    reviewed_at timestamptz,
    queue_id integer NOT NULL,
    active boolean NOT NULL,          -- the dispatcher still has work to do for it
    alerted boolean NOT NULL,         -- about its stop
    state text NOT NULL,              -- planned scheduled running stopped finished
    action text NOT NULL,             -- replay compensate
    reason text NOT NULL,
    planned_by text NOT NULL,
    approved_by text,
    emergency text,
    reviewed_by text,
    stop_reason text,

    -- The plan.
    jobs bigint NOT NULL,
    to_replay bigint NOT NULL,
    to_compensate bigint NOT NULL,
    to_close bigint NOT NULL,
    to_investigate bigint NOT NULL,
    step_revisions text NOT NULL,
    options jsonb NOT NULL,           -- rate, canary, max_error_rate, steps, accept
    report jsonb NOT NULL,

    -- Progress. Only the holder of this row's lock counts, so jobs never wait for each other.
    fed bigint NOT NULL,              -- the last position dealt with
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    left_out bigint NOT NULL,
    effects_avoided bigint NOT NULL,
    in_flight bytea,                  -- ids of the jobs sent and not yet counted
    untried jsonb,                    -- signatures that lost a canary, and are owed another

    -- Pace.
    wave integer NOT NULL,            -- how many jobs may be in flight
    recent_ended integer NOT NULL,
    recent_failed integer NOT NULL,
    usual_latency bigint,             -- microseconds
    fed_at timestamptz,
    next_at timestamptz,              -- the next job is not sent before this
    waiting_for text
) USING heap;
ALTER TABLE dlq.replay ALTER in_flight SET STORAGE EXTERNAL;
CREATE INDEX replay_active ON dlq.replay (replay_id) WHERE active;
CREATE INDEX replay_planned ON dlq.replay (created_at) WHERE state = 'planned';

-- One row for each job of a plan. The spare room lets an outcome be added with no index entry.
CREATE TABLE dlq.replay_item (
    replay_id bigint,
    job_id uuid,
    ended_at timestamptz,
    position integer,                 -- in the order of sending, from 1; NULL to investigate
    revision integer NOT NULL,        -- of the case, when planned
    canary boolean NOT NULL,
    failed boolean NOT NULL,
    decision text NOT NULL,           -- replay close compensate investigate
    signature text NOT NULL,
    why text NOT NULL,                -- may end in an error's pattern, until dlq_erase
    outcome text,
    PRIMARY KEY (job_id, replay_id)
) USING heap WITH (fillfactor = 45);
CREATE INDEX replay_item_order ON dlq.replay_item (replay_id, position);
CREATE INDEX replay_item_held_back ON dlq.replay_item (replay_id, signature) WHERE position IS NULL;
