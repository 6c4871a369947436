-- Definitions, powers and the audit log. An option has the name of its argument, and its default
-- here is the one that reset => restores.

-- Its start value tells this installation from any other. As part of the catalogue, it survives
-- pg_upgrade, and is in no dump and no publication. Nothing draws from it.
DO $$
BEGIN
    EXECUTE format('CREATE SEQUENCE dlq.installation START %s',
                   1 + ('x' || right(gen_random_uuid()::text, 12))::bit(48)::bigint);
END $$;

CREATE TABLE dlq.queue (
    queue_id serial PRIMARY KEY,
    name text NOT NULL CONSTRAINT queue_name UNIQUE,
    owner regrole NOT NULL,
    contact text,
    max_attempts integer NOT NULL DEFAULT 5,
    backoff interval NOT NULL DEFAULT '15s',
    backoff_factor float8 NOT NULL DEFAULT 2,
    max_backoff interval NOT NULL DEFAULT '1h',
    jitter float8 NOT NULL DEFAULT 0.25,
    timeout interval NOT NULL DEFAULT '30s',
    retry_window interval NOT NULL DEFAULT '1h',
    concurrency integer,
    rate float8,
    expires_after interval,
    keep_completed interval NOT NULL DEFAULT '1 day',
    keep_keys interval NOT NULL DEFAULT '30 days',
    keep_cases interval NOT NULL DEFAULT '90 days',
    redact text[],
    criticality float8 NOT NULL DEFAULT 1,
    value_path text,
    second_approver boolean NOT NULL DEFAULT false,
    replay_rate float8 NOT NULL DEFAULT 100,
    alert_queue text,
    escalate_after interval NOT NULL DEFAULT '1 day',
    paused boolean NOT NULL DEFAULT false,
    pause_reason text,
    home jsonb,                              -- see src/store/home.h
    switch_off_by regrole,                   -- the login role that asked to end second_approver
    switch_off_at timestamptz
) USING heap;
CREATE UNIQUE INDEX queue_folded_name ON dlq.queue (lower(name COLLATE "C"));

-- A track holds a step's id in 27 bits.
CREATE SEQUENCE dlq.step_id AS integer MAXVALUE 134217727;

-- Every queue has a live step. A dropped one keeps its place, and gives up its name when a new
-- step wants it.
CREATE TABLE dlq.step (
    step_id integer PRIMARY KEY DEFAULT nextval('dlq.step_id'),
    queue_id integer NOT NULL,
    name text NOT NULL,
    position integer NOT NULL,
    dropped boolean NOT NULL DEFAULT false,
    implicit boolean NOT NULL DEFAULT false, -- 'main', while no step has been defined
    revision integer NOT NULL DEFAULT 1,
    handler text,                            -- a schema-qualified signature, like probe and compensate
    url text,
    timeout interval,
    idempotent boolean NOT NULL DEFAULT false,
    idempotent_for interval NOT NULL DEFAULT '23h',
    external boolean NOT NULL DEFAULT false,
    trust_ack boolean NOT NULL DEFAULT false,
    method text NOT NULL DEFAULT 'POST',
    headers jsonb,
    body jsonb,
    encoding text NOT NULL DEFAULT 'json',
    error_code_path text,
    sign_with text[],
    probe text,
    probe_url text,
    probe_path text,
    probe_404 boolean NOT NULL DEFAULT false,
    match jsonb,
    probe_delay interval NOT NULL DEFAULT '1 min',
    compensate text,
    compensate_url text,
    compensate_body jsonb,
    CONSTRAINT step_name UNIQUE (queue_id, name)
) USING heap;

-- A rule is for a code, in any letter case, or with no code for a whole class.
CREATE TABLE dlq.error_rule (
    queue_id integer,
    rule_id serial,
    code text,
    error_class text,
    max_attempts integer,
    contact text,
    remedy text,
    is_success boolean NOT NULL DEFAULT false,
    PRIMARY KEY (queue_id, rule_id)
) USING heap;

CREATE TABLE dlq.secret (
    queue_id integer,
    name text,
    value text NOT NULL,
    origins text[] NOT NULL,                 -- where it may be sent
    awaited_by regrole,                      -- the login role that set it, until a step uses it
    PRIMARY KEY (queue_id, name)
) USING heap;

CREATE TABLE dlq.power (
    queue_id integer,                        -- 0 for all queues
    role regrole,                            -- 0 for PUBLIC
    power text,
    PRIMARY KEY (queue_id, role, power)
) USING heap;

-- C code writes it directly. Its rows outlive their queue, so they keep its name.
CREATE TABLE dlq.audit (
    audit_id uuid PRIMARY KEY,
    at timestamptz NOT NULL,
    replay_id bigint,
    job_id uuid,
    queue_id integer,
    queue text,
    actor text NOT NULL,
    on_behalf_of text,
    action text NOT NULL,
    reason text,
    detail jsonb
) USING heap;
CREATE INDEX audit_job ON dlq.audit (job_id) WHERE job_id IS NOT NULL;
