-- Definitions and grants. In dlq_define_*, an optional argument is stored in the column of the
-- same name, and NULL keeps what is there: see src/api/define_options.c.

CREATE FUNCTION dlq_define_queue(
    queue text,
    handler text DEFAULT NULL,
    url text DEFAULT NULL,
    idempotent boolean DEFAULT NULL,
    owner text DEFAULT NULL,
    contact text DEFAULT NULL,
    max_attempts bigint DEFAULT NULL,
    backoff interval DEFAULT NULL,
    backoff_factor float8 DEFAULT NULL,
    max_backoff interval DEFAULT NULL,
    jitter float8 DEFAULT NULL,
    timeout interval DEFAULT NULL,
    retry_window interval DEFAULT NULL,
    concurrency bigint DEFAULT NULL,
    rate float8 DEFAULT NULL,
    expires_after interval DEFAULT NULL,
    keep_completed interval DEFAULT NULL,
    keep_keys interval DEFAULT NULL,
    keep_cases interval DEFAULT NULL,
    redact text[] DEFAULT NULL,
    criticality float8 DEFAULT NULL,
    value_path text DEFAULT NULL,
    second_approver boolean DEFAULT NULL,
    replay_rate float8 DEFAULT NULL,
    alert_queue text DEFAULT NULL,
    escalate_after interval DEFAULT NULL,
    reset text[] DEFAULT NULL
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_define_queue IS
    'Create or change a queue. An omitted option keeps its value; reset lists those to put back to their defaults.';

CREATE FUNCTION dlq_define_step(
    queue text,
    step text,
    handler text DEFAULT NULL,
    url text DEFAULT NULL,
    after text DEFAULT NULL,
    timeout interval DEFAULT NULL,
    idempotent boolean DEFAULT NULL,
    idempotent_for interval DEFAULT NULL,
    external boolean DEFAULT NULL,
    trust_ack boolean DEFAULT NULL,
    method text DEFAULT NULL,
    headers jsonb DEFAULT NULL,
    body jsonb DEFAULT NULL,
    encoding text DEFAULT NULL,
    error_code_path text DEFAULT NULL,
    sign_with text[] DEFAULT NULL,
    probe text DEFAULT NULL,
    probe_url text DEFAULT NULL,
    probe_path text DEFAULT NULL,
    probe_404 boolean DEFAULT NULL,
    match jsonb DEFAULT NULL,
    probe_delay interval DEFAULT NULL,
    compensate text DEFAULT NULL,
    compensate_url text DEFAULT NULL,
    compensate_body jsonb DEFAULT NULL,
    reset text[] DEFAULT NULL
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_define_step IS
    'Add or change a step: SQL with handler, HTTP with url, or pulled with neither.';

CREATE FUNCTION dlq_define_error(
    queue text,
    code text DEFAULT NULL,
    error_class text DEFAULT NULL,
    max_attempts bigint DEFAULT NULL,
    contact text DEFAULT NULL,
    remedy text DEFAULT NULL,
    is_success boolean DEFAULT NULL,
    reset text[] DEFAULT NULL
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_define_error IS
    'Reclassify an error code, give a code or class its own budget, contact and remedy, or count a code as success.';

CREATE FUNCTION dlq_set_secret(
    queue text,
    name text,
    value text
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_set_secret IS
    'Store a credential for {secret.name} and sign_with. It is never shown or logged.';

CREATE FUNCTION dlq_drop_secret(
    queue text,
    name text
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_drop_secret IS
    'Remove a secret that no step uses.';

CREATE FUNCTION dlq_drop_step(
    queue text,
    step text
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_drop_step IS
    'Remove a step. Refused while a live job or an open case is at it.';

CREATE FUNCTION dlq_drop_queue(
    queue text
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_drop_queue IS
    'Remove a queue and its history, except the audit log. Refused while it has live jobs or open cases.';

CREATE FUNCTION dlq_pause(
    queue text,
    reason text DEFAULT NULL
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_pause IS
    'Start no more steps of a queue. It still takes new jobs.';

CREATE FUNCTION dlq_resume(
    queue text,
    lossless boolean DEFAULT false
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_resume IS
    'Let a paused queue run. In a copied database, lossless says that the original has sent nothing since the copy.';

CREATE FUNCTION dlq_grant(
    role text,
    powers text[],
    queue text DEFAULT NULL
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_grant IS
    'Give a role powers on one queue or, with no queue, on all.';

CREATE FUNCTION dlq_revoke(
    role text,
    powers text[],
    queue text DEFAULT NULL
) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_revoke IS
    'Take powers from a role on one queue or, with no queue, everywhere.';
