-- The views of cases. Errors are masked when stored, and again here for redact paths added since.

CREATE VIEW dlq.cases WITH (security_barrier) AS
SELECT c.job_id,
       q.name AS queue,
       c.step,
       dlq.mask_text(c.queue_id, c.payload, c.key) AS key,
       CASE WHEN c.state <> 'held' OR hold.stands THEN c.state
            WHEN c.verdict = 'divergent' THEN 'divergent'
            WHEN c.verdict = 'acknowledged' THEN 'unverified'
            ELSE 'open' END AS state,
       c.error_class,
       c.error_code,
       dlq.mask_text(c.queue_id, c.payload, c.error) AS error,
       dlq.mask_text(c.queue_id, c.payload, coalesce(
           (SELECT a.error FROM dlq.attempt a
            WHERE a.job_id = c.job_id AND a.error_class IS NOT NULL ORDER BY a.ended_at LIMIT 1),
           c.error)) AS first_error,
       c.signature,
       (SELECT count(*) FROM dlq.attempt a
        WHERE a.job_id = c.job_id AND a.error_class IS NOT NULL AND a.action <> 'probe'
          AND a.attempt > 0) AS attempts,
       c.unknown_effects::bigint,
       -- Amounts often travel as strings, such as "12.50".
       CASE WHEN q.value_path IS NOT NULL THEN
           substring(jsonb_path_query_first(shown.payload, q.value_path::jsonpath, silent => true)
                     #>> '{}', '^-?[0-9]{1,40}(?:\.[0-9]{1,40})?$')::numeric END AS value,
       left(shown.payload::text, 200) AS summary,
       coalesce(CASE WHEN hold.stands THEN c.contact END,
                (SELECT r.contact FROM dlq.error_rule r
                 WHERE r.queue_id = c.queue_id AND r.contact IS NOT NULL
                   AND coalesce(lower(r.code) = lower(c.error_code),
                                r.code IS NULL AND r.error_class = c.error_class)
                 ORDER BY r.code NULLS LAST LIMIT 1),
                q.contact) AS contact,
       (SELECT r.remedy FROM dlq.error_rule r
        WHERE r.queue_id = c.queue_id AND r.remedy IS NOT NULL
          AND coalesce(lower(r.code) = lower(c.error_code),
                       r.code IS NULL AND r.error_class = c.error_class)
        ORDER BY r.code NULLS LAST LIMIT 1) AS remedy,
       c.quarantined_at,
       c.failed_at,
       CASE WHEN hold.stands THEN c.held_until END AS held_until,
       c.replay_id,
       c.enqueued_at,
       dlq.mask_text(c.queue_id, c.payload, c.ordering_key) AS ordering_key,
       shown.payload,
       dlq.mask_json(c.queue_id, c.payload, c.headers) AS headers,
       coalesce(c.payload_version, 0) AS payload_version,
       c.verdict,
       dlq.mask_json(c.queue_id, c.payload, c.evidence) AS evidence,
       c.closed_at,
       c.reissued_as,
       coalesce(c.erased, false) AS erased
FROM dlq.quarantine c
JOIN dlq.queue q USING (queue_id)
CROSS JOIN LATERAL (
    SELECT c.state = 'held' AND coalesce(c.held_until > statement_timestamp(), true) AS stands) hold
CROSS JOIN LATERAL (
    SELECT CASE WHEN c.erased THEN NULL
                WHEN c.payload_version IS NULL THEN dlq.mask_json(c.queue_id, NULL, c.payload)
                ELSE (SELECT dlq.mask_json(c.queue_id, c.payload, v.payload) FROM dlq.correction v
                      WHERE v.job_id = c.job_id AND v.version = c.payload_version)
           END AS payload) shown
WHERE dlq.may_read(c.queue_id);
COMMENT ON VIEW dlq.cases IS 'One row for each job that has been in quarantine, open or closed.';
COMMENT ON COLUMN dlq.cases.job_id IS 'The job.';
COMMENT ON COLUMN dlq.cases.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.cases.step IS 'The step at which it stopped.';
COMMENT ON COLUMN dlq.cases.key IS 'Its idempotency key, masked.';
COMMENT ON COLUMN dlq.cases.state IS 'open, held, replaying, unverified (all done, but not proved), divergent or closed.';
COMMENT ON COLUMN dlq.cases.error_class IS 'The class of the latest failure.';
COMMENT ON COLUMN dlq.cases.error_code IS 'Its SQLSTATE, HTTP status or destination''s code.';
COMMENT ON COLUMN dlq.cases.error IS 'Its message, masked.';
COMMENT ON COLUMN dlq.cases.first_error IS 'The message of the job''s first failure, masked.';
COMMENT ON COLUMN dlq.cases.signature IS 'The cause: see dlq.signatures.';
COMMENT ON COLUMN dlq.cases.attempts IS 'Failed attempts at all steps, in replays too.';
COMMENT ON COLUMN dlq.cases.unknown_effects IS 'External steps that may or may not have had their effect.';
COMMENT ON COLUMN dlq.cases.value IS 'The amount at stake: the number at the queue''s value_path.';
COMMENT ON COLUMN dlq.cases.summary IS 'The first 200 characters of the payload in force, masked.';
COMMENT ON COLUMN dlq.cases.contact IS 'Whom to ask: from the hold, else the error rule, else the queue.';
COMMENT ON COLUMN dlq.cases.remedy IS 'What to do, from the error rule.';
COMMENT ON COLUMN dlq.cases.quarantined_at IS 'When the case was opened.';
COMMENT ON COLUMN dlq.cases.failed_at IS 'When the job last failed.';
COMMENT ON COLUMN dlq.cases.held_until IS 'When the hold lapses, if it has an end.';
COMMENT ON COLUMN dlq.cases.replay_id IS 'The latest replay that ran the job.';
COMMENT ON COLUMN dlq.cases.enqueued_at IS 'When the job was enqueued.';
COMMENT ON COLUMN dlq.cases.ordering_key IS 'Its ordering key, masked.';
COMMENT ON COLUMN dlq.cases.payload IS 'The payload in force, masked. NULL once erased.';
COMMENT ON COLUMN dlq.cases.headers IS 'Its headers, masked.';
COMMENT ON COLUMN dlq.cases.payload_version IS 'The correction in force, or 0 for the original.';
COMMENT ON COLUMN dlq.cases.verdict IS 'converged, acknowledged, compensated, no_effect, resolved, divergent or incomplete.';
COMMENT ON COLUMN dlq.cases.evidence IS 'What the verdict rests on, step by step.';
COMMENT ON COLUMN dlq.cases.closed_at IS 'When the case closed.';
COMMENT ON COLUMN dlq.cases.reissued_as IS 'The job that dlq_reissue made in its place.';
COMMENT ON COLUMN dlq.cases.erased IS 'Whether dlq_erase has wiped its data.';

CREATE VIEW dlq.dead_letters WITH (security_barrier) AS
SELECT job_id, queue, step, key, state, error_class, error_code, error, first_error, signature,
       attempts, unknown_effects, value, summary, contact, remedy, quarantined_at, failed_at,
       held_until, replay_id
FROM dlq.cases
WHERE closed_at IS NULL;
COMMENT ON VIEW dlq.dead_letters IS 'One row for each open case. dlq_inspect shows one in full.';
COMMENT ON COLUMN dlq.dead_letters.job_id IS 'The job.';
COMMENT ON COLUMN dlq.dead_letters.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.dead_letters.step IS 'The step at which it stopped.';
COMMENT ON COLUMN dlq.dead_letters.key IS 'Its idempotency key, masked.';
COMMENT ON COLUMN dlq.dead_letters.state IS 'open, held, replaying, unverified (all done, but not proved) or divergent.';
COMMENT ON COLUMN dlq.dead_letters.error_class IS 'The class of the latest failure.';
COMMENT ON COLUMN dlq.dead_letters.error_code IS 'Its SQLSTATE, HTTP status or destination''s code.';
COMMENT ON COLUMN dlq.dead_letters.error IS 'Its message, masked.';
COMMENT ON COLUMN dlq.dead_letters.first_error IS 'The message of the job''s first failure, masked.';
COMMENT ON COLUMN dlq.dead_letters.signature IS 'The cause: see dlq.signatures.';
COMMENT ON COLUMN dlq.dead_letters.attempts IS 'Failed attempts at all steps, in replays too.';
COMMENT ON COLUMN dlq.dead_letters.unknown_effects IS 'External steps that may or may not have had their effect.';
COMMENT ON COLUMN dlq.dead_letters.value IS 'The amount at stake: the number at the queue''s value_path.';
COMMENT ON COLUMN dlq.dead_letters.summary IS 'The first 200 characters of the payload in force, masked.';
COMMENT ON COLUMN dlq.dead_letters.contact IS 'Whom to ask: from the hold, else the error rule, else the queue.';
COMMENT ON COLUMN dlq.dead_letters.remedy IS 'What to do, from the error rule.';
COMMENT ON COLUMN dlq.dead_letters.quarantined_at IS 'When the case was opened.';
COMMENT ON COLUMN dlq.dead_letters.failed_at IS 'When the job last failed.';
COMMENT ON COLUMN dlq.dead_letters.held_until IS 'When the hold lapses, if it has an end.';
COMMENT ON COLUMN dlq.dead_letters.replay_id IS 'The latest replay that ran the job.';

CREATE VIEW dlq.signatures WITH (security_barrier) AS
SELECT s.signature,
       q.name AS queue,
       s.step,
       s.error_class,
       s.error_code,
       -- dlq_erase wipes the pattern, in case it repeats the job's data.
       coalesce((SELECT dlq.mask_text(c.queue_id, c.payload, coalesce(s.error, c.error))
                 FROM dlq.quarantine c WHERE c.signature = s.signature AND c.closed_at IS NULL
                 ORDER BY c.quarantined_at LIMIT 1),
                s.error) AS error,
       open.cases AS open,
       coalesce(open.unknown_effects, 0) AS unknown_effects,
       open.oldest,
       -- An interval ends at about 9.2e12 seconds.
       least(coalesce(open.seconds, 0) * q.criticality, 9e12) * interval '1 second' AS weighted_age,
       CASE WHEN q.value_path IS NOT NULL THEN
           (SELECT sum(d.value) FROM dlq.dead_letters d WHERE d.signature = s.signature)
       END AS value,
       s.first_seen,
       s.fixed_at,
       s.fixed_version,
       coalesce(s.recurrences, 0)::bigint AS recurrences
FROM dlq.cause s
JOIN dlq.queue q USING (queue_id)
CROSS JOIN LATERAL (
    SELECT count(*) AS cases, sum(c.unknown_effects) AS unknown_effects,
           min(c.quarantined_at) AS oldest,
           sum(date_part('epoch', statement_timestamp() - c.quarantined_at)) AS seconds
    FROM dlq.quarantine c WHERE c.signature = s.signature AND c.closed_at IS NULL) open
WHERE dlq.may_read(s.queue_id);
COMMENT ON VIEW dlq.signatures IS 'One row for each cause of failure, with totals of its open cases.';
COMMENT ON COLUMN dlq.signatures.signature IS 'A hash of queue, step, class, code, handler version and the message''s pattern.';
COMMENT ON COLUMN dlq.signatures.queue IS 'The queue.';
COMMENT ON COLUMN dlq.signatures.step IS 'The step that fails.';
COMMENT ON COLUMN dlq.signatures.error_class IS 'The class of the failure.';
COMMENT ON COLUMN dlq.signatures.error_code IS 'Its SQLSTATE, HTTP status or destination''s code.';
COMMENT ON COLUMN dlq.signatures.error IS 'Its message, with ids, numbers and quoted values taken out.';
COMMENT ON COLUMN dlq.signatures.open IS 'Open cases.';
COMMENT ON COLUMN dlq.signatures.unknown_effects IS 'Their unknown effects.';
COMMENT ON COLUMN dlq.signatures.oldest IS 'When the oldest of them was opened.';
COMMENT ON COLUMN dlq.signatures.weighted_age IS 'The sum of their ages, times the queue''s criticality.';
COMMENT ON COLUMN dlq.signatures.value IS 'The sum of their amounts at stake.';
COMMENT ON COLUMN dlq.signatures.first_seen IS 'When this cause first put a job in quarantine.';
COMMENT ON COLUMN dlq.signatures.fixed_at IS 'When its fix took effect, from dlq_mark_fixed.';
COMMENT ON COLUMN dlq.signatures.fixed_version IS 'The version that has the fix.';
COMMENT ON COLUMN dlq.signatures.recurrences IS 'How often it has come back after a fix.';

CREATE VIEW dlq.corrections WITH (security_barrier) AS
SELECT v.job_id,
       q.name AS queue,
       v.version,
       v.version IS NOT DISTINCT FROM c.payload_version AS in_force,
       v.at,
       v.actor,
       dlq.mask_text(v.queue_id, v.payload, v.reason) AS reason,
       dlq.mask_json(v.queue_id, c.payload, dlq.mask_json(v.queue_id, v.payload, v.diff)) AS diff,
       dlq.mask_json(v.queue_id, c.payload, v.payload) AS payload,
       v.withdrawn_at
FROM dlq.correction v
JOIN dlq.quarantine c USING (job_id)
JOIN dlq.queue q ON q.queue_id = v.queue_id
WHERE dlq.may_read(v.queue_id);
COMMENT ON VIEW dlq.corrections IS 'One row for each new version of a case''s payload.';
COMMENT ON COLUMN dlq.corrections.job_id IS 'The job.';
COMMENT ON COLUMN dlq.corrections.queue IS 'Its queue.';
COMMENT ON COLUMN dlq.corrections.version IS 'From 1. The original is version 0.';
COMMENT ON COLUMN dlq.corrections.in_force IS 'Whether a replay would use this version.';
COMMENT ON COLUMN dlq.corrections.at IS 'When it was made.';
COMMENT ON COLUMN dlq.corrections.actor IS 'The login role that made it.';
COMMENT ON COLUMN dlq.corrections.reason IS 'Why.';
COMMENT ON COLUMN dlq.corrections.diff IS 'The fields that it changed, as path, old and new, masked.';
COMMENT ON COLUMN dlq.corrections.payload IS 'The whole new payload, masked.';
COMMENT ON COLUMN dlq.corrections.withdrawn_at IS 'When it was withdrawn.';
