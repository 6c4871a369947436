-- Definitions, grants and the audit log, as their readers see them.

CREATE VIEW dlq.queues WITH (security_barrier) AS
SELECT
    q.name AS queue,
    pg_catalog.pg_get_userbyid(q.owner)::text AS owner,
    q.contact,
    q.paused OR away IS NOT NULL AS paused,
    coalesce(away, q.pause_reason) AS pause_reason,
    ARRAY(SELECT s.name FROM dlq.step s
          WHERE s.queue_id = q.queue_id AND NOT s.dropped ORDER BY s.position) AS steps,
    q.max_attempts,
    q.backoff,
    q.backoff_factor,
    q.max_backoff,
    q.jitter,
    q.timeout,
    q.retry_window,
    q.concurrency,
    q.rate,
    q.expires_after,
    q.keep_completed,
    q.keep_keys,
    q.keep_cases,
    q.redact,
    q.criticality,
    q.value_path,
    q.second_approver,
    q.replay_rate,
    q.alert_queue,
    q.escalate_after,
    ARRAY(SELECT s.name FROM dlq.secret s WHERE s.queue_id = q.queue_id ORDER BY s.name) AS secrets
FROM dlq.queue q, dlq.why_away(q.queue_id) away
WHERE dlq.may_read(q.queue_id);
COMMENT ON VIEW dlq.queues IS 'One row for each queue.';
COMMENT ON COLUMN dlq.queues.queue IS 'Its name.';
COMMENT ON COLUMN dlq.queues.owner IS 'The role that its SQL steps run as, and that has every power on it.';
COMMENT ON COLUMN dlq.queues.contact IS 'The team that its alerts name.';
COMMENT ON COLUMN dlq.queues.paused IS 'Whether it is kept from starting steps.';
COMMENT ON COLUMN dlq.queues.pause_reason IS 'What dlq_pause was told, masked; or why a copied or promoted database holds it back.';
COMMENT ON COLUMN dlq.queues.steps IS 'The names of its steps, in order.';
COMMENT ON COLUMN dlq.queues.max_attempts IS 'Attempts at each step before quarantine.';
COMMENT ON COLUMN dlq.queues.backoff IS 'The delay before the first retry.';
COMMENT ON COLUMN dlq.queues.backoff_factor IS 'What each further retry multiplies the delay by.';
COMMENT ON COLUMN dlq.queues.max_backoff IS 'The longest delay.';
COMMENT ON COLUMN dlq.queues.jitter IS 'The share of a delay that is random.';
COMMENT ON COLUMN dlq.queues.timeout IS 'The time limit of an attempt, unless its step has its own.';
COMMENT ON COLUMN dlq.queues.retry_window IS 'How long a step is retried for.';
COMMENT ON COLUMN dlq.queues.concurrency IS 'The most steps that run at once; NULL for no limit.';
COMMENT ON COLUMN dlq.queues.rate IS 'The most attempts that each step starts in a second; NULL for no limit.';
COMMENT ON COLUMN dlq.queues.expires_after IS 'The age past which a job is not run; NULL for never.';
COMMENT ON COLUMN dlq.queues.keep_completed IS 'How long a completed job is kept.';
COMMENT ON COLUMN dlq.queues.keep_keys IS 'How long a key is kept after its job has ended.';
COMMENT ON COLUMN dlq.queues.keep_cases IS 'How long a closed case is kept.';
COMMENT ON COLUMN dlq.queues.redact IS 'The jsonpaths of payload values to mask.';
COMMENT ON COLUMN dlq.queues.criticality IS 'The weight of its cases'' age.';
COMMENT ON COLUMN dlq.queues.value_path IS 'The jsonpath of the amount at stake.';
COMMENT ON COLUMN dlq.queues.second_approver IS 'Whether replays need approval by a second login role.';
COMMENT ON COLUMN dlq.queues.replay_rate IS 'The most jobs that a replay sends in a second.';
COMMENT ON COLUMN dlq.queues.alert_queue IS 'The queue that gets its alerts as jobs.';
COMMENT ON COLUMN dlq.queues.escalate_after IS 'The age at which an open case is alerted again.';
COMMENT ON COLUMN dlq.queues.secrets IS 'The names of its secrets.';

CREATE FUNCTION dlq.step_templates(step_id integer) RETURNS jsonb
    AS 'MODULE_PATHNAME', 'dlq_step_templates' LANGUAGE c STABLE PARALLEL RESTRICTED COST 100;
COMMENT ON FUNCTION dlq.step_templates IS
    'Internal: the URLs, bodies and header names of a step that the caller may read, masked.';

CREATE VIEW dlq.steps WITH (security_barrier) AS
SELECT
    q.name AS queue,
    s.name AS step,
    row_number() OVER (PARTITION BY q.name ORDER BY s.position) AS position,
    CASE WHEN s.handler IS NOT NULL THEN 'sql'
         WHEN s.url IS NOT NULL THEN 'http' ELSE 'pull' END AS kind,
    s.revision,
    s.handler,
    shown ->> 'url' AS url,
    coalesce(s.timeout, q.timeout) AS timeout,
    s.idempotent,
    s.idempotent_for,
    s.external OR s.handler IS NULL AS external,
    s.trust_ack,
    s.method,
    shown -> 'headers' AS headers,
    shown -> 'body' AS body,
    s.encoding,
    s.error_code_path,
    s.sign_with,
    s.probe,
    shown ->> 'probe_url' AS probe_url,
    s.probe_path,
    s.probe_404,
    s.match,
    s.probe_delay,
    s.compensate,
    shown ->> 'compensate_url' AS compensate_url,
    shown -> 'compensate_body' AS compensate_body
FROM dlq.step s
JOIN dlq.queue q USING (queue_id), dlq.step_templates(s.step_id) shown
WHERE NOT s.dropped AND dlq.may_read(q.queue_id);
COMMENT ON VIEW dlq.steps IS 'One row for each step. URLs and bodies are masked, and header values are hidden.';
COMMENT ON COLUMN dlq.steps.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.steps.step IS 'Its name.';
COMMENT ON COLUMN dlq.steps.position IS 'Its place in the queue, from 1.';
COMMENT ON COLUMN dlq.steps.kind IS 'sql, http or pull.';
COMMENT ON COLUMN dlq.steps.revision IS 'Grows with each change of the step.';
COMMENT ON COLUMN dlq.steps.handler IS 'The function of a SQL step.';
COMMENT ON COLUMN dlq.steps.url IS 'The URL template of an HTTP step.';
COMMENT ON COLUMN dlq.steps.timeout IS 'The time limit of an attempt.';
COMMENT ON COLUMN dlq.steps.idempotent IS 'Whether the destination ignores a repeated effect_key.';
COMMENT ON COLUMN dlq.steps.idempotent_for IS 'How long the destination remembers one.';
COMMENT ON COLUMN dlq.steps.external IS 'Whether its effect lies outside dlq''s transaction.';
COMMENT ON COLUMN dlq.steps.trust_ack IS 'Whether its acknowledgement closes a case without a probe.';
COMMENT ON COLUMN dlq.steps.method IS 'The HTTP method.';
COMMENT ON COLUMN dlq.steps.headers IS 'The names of its HTTP headers.';
COMMENT ON COLUMN dlq.steps.body IS 'The body template; NULL sends the payload.';
COMMENT ON COLUMN dlq.steps.encoding IS 'json or form.';
COMMENT ON COLUMN dlq.steps.error_code_path IS 'The jsonpath of the error code in a reply.';
COMMENT ON COLUMN dlq.steps.sign_with IS 'The names of the secrets that sign its requests.';
COMMENT ON COLUMN dlq.steps.probe IS 'The function that lists the destination''s records.';
COMMENT ON COLUMN dlq.steps.probe_url IS 'The URL template that lists them.';
COMMENT ON COLUMN dlq.steps.probe_path IS 'The jsonpath of the records in a probe''s reply.';
COMMENT ON COLUMN dlq.steps.probe_404 IS 'Whether 404 from the probe means no record.';
COMMENT ON COLUMN dlq.steps.match IS 'A record''s fields, and the jsonpaths on the payload that they must equal.';
COMMENT ON COLUMN dlq.steps.probe_delay IS 'How long a record may take to appear.';
COMMENT ON COLUMN dlq.steps.compensate IS 'The function that undoes it.';
COMMENT ON COLUMN dlq.steps.compensate_url IS 'The URL template that undoes it.';
COMMENT ON COLUMN dlq.steps.compensate_body IS 'The body template for compensate_url.';

CREATE VIEW dlq.error_rules WITH (security_barrier) AS
SELECT
    q.name AS queue,
    r.code,
    r.error_class,
    r.max_attempts,
    r.contact,
    r.remedy,
    r.is_success
FROM dlq.error_rule r
JOIN dlq.queue q USING (queue_id)
WHERE dlq.may_read(q.queue_id);
COMMENT ON VIEW dlq.error_rules IS 'One row for each rule of dlq_define_error.';
COMMENT ON COLUMN dlq.error_rules.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.error_rules.code IS 'The error code; NULL in a rule for a whole class.';
COMMENT ON COLUMN dlq.error_rules.error_class IS 'The class that the code is given, or that the rule is for.';
COMMENT ON COLUMN dlq.error_rules.max_attempts IS 'The attempt budget of this code or class.';
COMMENT ON COLUMN dlq.error_rules.contact IS 'The team that its cases name.';
COMMENT ON COLUMN dlq.error_rules.remedy IS 'What to do about it.';
COMMENT ON COLUMN dlq.error_rules.is_success IS 'Whether the code counts as success.';

CREATE VIEW dlq.grants WITH (security_barrier) AS
SELECT
    coalesce(r.rolname::text, 'PUBLIC') COLLATE "default" AS role,
    q.name AS queue,
    array_agg(p.power ORDER BY p.power) AS powers
FROM dlq.power p
LEFT JOIN dlq.queue q USING (queue_id)
LEFT JOIN pg_catalog.pg_roles r ON r.oid = p.role
WHERE (p.role = 0 OR r.oid IS NOT NULL) AND dlq.may_read(p.queue_id)
GROUP BY r.rolname, q.name;
COMMENT ON VIEW dlq.grants IS 'One row for each role and queue that dlq_grant has named. Owners are in dlq.queues.';
COMMENT ON COLUMN dlq.grants.role IS 'The role, or PUBLIC.';
COMMENT ON COLUMN dlq.grants.queue IS 'The queue; NULL for all of them.';
COMMENT ON COLUMN dlq.grants.powers IS 'What it was granted.';

CREATE VIEW dlq.audit_log WITH (security_barrier) AS
SELECT
    a.at,
    a.actor,
    a.on_behalf_of,
    a.action,
    a.queue,
    a.job_id,
    a.replay_id,
    a.reason,
    a.detail
FROM dlq.audit a
WHERE dlq.may_read(a.queue_id);
COMMENT ON VIEW dlq.audit_log IS 'One row for each definition, grant or decision. None is ever changed or removed.';
COMMENT ON COLUMN dlq.audit_log.at IS 'When it happened.';
COMMENT ON COLUMN dlq.audit_log.actor IS 'The login role.';
COMMENT ON COLUMN dlq.audit_log.on_behalf_of IS 'The setting dlq.actor, which the session chose itself.';
COMMENT ON COLUMN dlq.audit_log.action IS 'What was done.';
COMMENT ON COLUMN dlq.audit_log.queue IS 'The queue, if it concerned one.';
COMMENT ON COLUMN dlq.audit_log.job_id IS 'The job, if it concerned one.';
COMMENT ON COLUMN dlq.audit_log.replay_id IS 'The replay, if it concerned one.';
COMMENT ON COLUMN dlq.audit_log.reason IS 'The reason given, masked.';
COMMENT ON COLUMN dlq.audit_log.detail IS 'The particulars, masked.';
